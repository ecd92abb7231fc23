//! What ld64's command line says about inputs and outputs. Every other flag only needs its operands counted.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use probelink_files::{path_of, read_text, without_mark};
use probelink_formats::macho::Cpu;

use crate::Error;
use crate::arguments::Arguments;

/// Flags with 4, 3, 2 and 1 operands, beyond those that `Invocation::take` names.
const OPERANDS: [(usize, &str); 4] = [
    (4, "-rename_section"),
    (3, "-sectcreate -segcreate -sectorder -sectalign -segprot -platform_version"),
    (
        2,
        "-add_empty_section -sectobjectsymbols -move_to_ro_segment -move_to_rw_segment -rename_segment -section_order \
         -seg_page_size -segaddr -alias",
    ),
    (
        1,
        "-o -arch -map -filelist -syslibroot -L -F -l -object_path_lto -dependency_info -headerpad -final_output -flavor \
         -dtrace -bundle_loader -compatibility_version -current_version -dylib_compatibility_version \
         -dylib_current_version -dylib_install_name -dylinker_install_name -install_name -objc_abi_version -why_live \
         -pagezero_size -stack_size -stack_addr -lto_library -multiply_defined -image_base -order_file -e -init -u -U \
         -allowable_client -cache_path_lto -client_name -dirty_data_list -dot -dyld_env -dylib_file -interposable_list \
         -mcpu -mllvm -read_only_relocs -segalign -segment_order -sub_library -sub_umbrella -umbrella -alias_list \
         -commons -exported_symbols_list -exported_symbol -reexported_symbols_list -rpath -undefined -add_ast_path \
         -unexported_symbols_list -unexported_symbol -oso_prefix -sdk_version -prune_after_lto -prune_interval_lto \
         -max_relative_cache_size_lto -exported_symbols_order -non_global_symbols_strip_list \
         -non_global_symbols_no_strip_list -force_symbols_weak_list -force_symbols_not_weak_list --reproduce",
    ),
];
const FILE_FLAGS: [&str; 8] = [
    "-force_load",
    "-load_hidden",
    "-weak_library",
    "-needed_library",
    "-reexport_library",
    "-upward_library",
    "-lazy_library",
    "-merge_library",
];
const LIBRARY_PREFIXES: [&str; 8] =
    ["-l", "-weak-l", "-needed-l", "-reexport-l", "-hidden-l", "-upward-l", "-lazy-l", "-merge-l"];

/// An input as the command line names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    File(PathBuf),
    Library(OsString),
    Framework(OsString),
}

#[derive(Debug, Default)]
pub(crate) struct Invocation {
    /// The arguments to pass on: all but those that name the image, the map and the dependency file.
    pub words: Vec<OsString>,
    pub output: PathBuf,
    /// False for `-r`, whose sites wait for the final link.
    pub makes_image: bool,
    pub cpu: Option<Cpu>,
    pub requests: Vec<Request>,
    pub library_folders: Vec<PathBuf>,
    pub framework_folders: Vec<PathBuf>,
    pub roots: Vec<PathBuf>,
    pub map: Option<PathBuf>,
    pub dependency_info: Option<PathBuf>,
    pub no_dof: bool,
    /// Each flag that starts with `-`, with its first operand.
    flags: Vec<(String, OsString)>,
}

fn operand_count(flag: &str) -> usize {
    if FILE_FLAGS.contains(&flag) || flag.ends_with("framework") || flag.ends_with("_version_min") {
        return 1;
    }
    OPERANDS.iter().find(|entry| entry.1.split(' ').any(|known| known == flag)).map_or(0, |entry| entry.0)
}

impl Invocation {
    /// Replaces each `-filelist` in `arguments` by its files.
    pub fn parse(arguments: &mut Arguments) -> Result<Self, Error> {
        let mut invocation = Self { output: "a.out".into(), makes_image: true, ..Self::default() };
        let given = std::mem::take(&mut arguments.words);
        for group in groups(&given) {
            match group {
                [flag, list] if flag == "-filelist" => {
                    for file in read_file_list(list, &mut arguments.tidied)? {
                        invocation.take(std::slice::from_ref(&file));
                        arguments.words.push(file);
                    }
                }
                _ => {
                    invocation.take(group);
                    arguments.words.extend_from_slice(group);
                }
            }
        }
        Ok(invocation)
    }

    /// The libraries and frameworks that the words of an `LC_LINKER_OPTION` name.
    pub fn requests_in(words: &[OsString]) -> Vec<Request> {
        let mut invocation = Self::default();
        groups(words).for_each(|group| invocation.take(group));
        invocation.requests
    }

    /// Takes in one file, or one flag with its operands.
    fn take(&mut self, group: &[OsString]) {
        let (word, operand) = (group[0].as_bytes(), group.get(1).cloned());
        let flag = String::from_utf8_lossy(word);
        let after = |prefix: &str| word.strip_prefix(prefix.as_bytes()).map(|rest| OsStr::from_bytes(rest).to_owned());
        match (&*flag, operand.clone()) {
            ("-o", Some(path)) => return self.output = path.into(),
            ("-map", Some(path)) => return self.map = Some(path.into()),
            ("-dependency_info", Some(path)) => return self.dependency_info = Some(path.into()),
            ("-arch", Some(name)) => self.cpu = name.to_str().and_then(Cpu::from_name),
            ("-syslibroot", Some(path)) => self.roots.push(path.into()),
            ("-L", Some(path)) => self.library_folders.push(path.into()),
            ("-F", Some(path)) => self.framework_folders.push(path.into()),
            ("-l", Some(name)) => self.requests.push(Request::Library(name)),
            (flag, Some(path)) if FILE_FLAGS.contains(&flag) => self.requests.push(Request::File(path.into())),
            (flag, Some(name)) if flag.ends_with("framework") => self.requests.push(Request::Framework(name)),
            (_, Some(_)) => {}
            ("-r", None) => self.makes_image = false,
            ("-no_dtrace_dof", None) => self.no_dof = true,
            _ if let Some(path) = after("-L") => self.library_folders.push(path.into()),
            _ if let Some(path) = after("-F") => self.framework_folders.push(path.into()),
            _ if let Some(name) = LIBRARY_PREFIXES.into_iter().find_map(after) => {
                self.requests.push(Request::Library(name))
            }
            _ if !word.starts_with(b"-") => self.requests.push(Request::File(group[0].clone().into())),
            _ => {}
        }
        if word.starts_with(b"-") {
            self.flags.push((flag.into_owned(), operand.unwrap_or_default()));
        }
        self.words.extend_from_slice(group);
    }

    /// The first operand of the last use of `flag`; empty if it takes none.
    pub fn value(&self, flag: &str) -> Option<&OsStr> {
        self.flags.iter().rfind(|entry| entry.0 == flag).map(|entry| entry.1.as_os_str())
    }

    pub fn has(&self, flag: &str) -> bool {
        self.value(flag).is_some()
    }

    pub fn has_input(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        let is_it =
            |file: &Path| file.file_name() == path.file_name() && file.canonicalize().is_ok_and(|file| file == path);
        self.requests.iter().any(|request| matches!(request, Request::File(file) if is_it(file)))
    }
}

/// Cuts words into files, and flags with their operands.
fn groups(mut words: &[OsString]) -> impl Iterator<Item = &[OsString]> {
    std::iter::from_fn(move || {
        let flag = words.first()?.to_str().filter(|word| word.starts_with('-'));
        words.split_off(..words.len().min(1 + flag.map_or(0, operand_count)))
    })
}

/// `LIST` or `LIST,FOLDER`: a file with a path on each line.
fn read_file_list(operand: &OsStr, tidied: &mut bool) -> Result<Vec<OsString>, Error> {
    let bytes = operand.as_bytes();
    let (list, folder) = match bytes.iter().rposition(|&byte| byte == b',') {
        Some(comma) if !Path::new(operand).exists() => (&bytes[..comma], &bytes[comma + 1..]),
        _ => (bytes, &[][..]),
    };
    let text = read_text(path_of(list))?;
    let lines = without_mark(&text).split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let lines: Vec<&[u8]> = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).collect();
    *tidied |= !folder.is_empty()
        || lines.join(&b'\n') != text.strip_suffix(b"\n").unwrap_or(&text)
        || !path_of(list).is_file();
    let file = |line: &&[u8]| {
        let looks_like_a_flag = folder.is_empty() && matches!(line[0], b'-' | b'@');
        path_of(if looks_like_a_flag { b"." } else { folder }).join(path_of(line)).into_os_string()
    };
    Ok(lines.iter().map(file).collect())
}
