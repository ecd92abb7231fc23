//! What ld64's command line says about inputs and outputs. Every other flag only needs its operands counted.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use probelink_files::os::os_string_of;
use probelink_files::{path_of, read_text, without_mark};
use probelink_formats::macho::Cpu;

use crate::arguments::Arguments;
use crate::compiler_command::CompilerCommand;
use crate::error::Error;
use crate::invocation::{InputName, Invocation};
use crate::macho::platform::Platform;

/// Flags with 4, 3, 2 and 1 operands, beyond those that `CommandLine::take` names.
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
         -non_global_symbols_no_strip_list -force_symbols_weak_list -force_symbols_not_weak_list --reproduce \
         -A -O -Y -bitcode_process_mode -bitcode_symbol_map -multiply_defined_unused -sect_diff_relocs -seg1addr \
         -seg_addr_table_filename -max_default_common_align -segs_read_only_addr -segs_read_write_addr \
         -unaligned_pointers -weak_reference_mismatches",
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
const FRAMEWORK_FLAGS: [&str; 8] = [
    "-framework",
    "-weak_framework",
    "-needed_framework",
    "-reexport_framework",
    "-upward_framework",
    "-lazy_framework",
    "-merge_framework",
    "-hidden_framework",
];
const LIBRARY_PREFIXES: [&str; 8] =
    ["-l", "-weak-l", "-needed-l", "-reexport-l", "-hidden-l", "-upward-l", "-lazy-l", "-merge-l"];

const WITHOUT_IMAGE: [&str; 6] =
    ["-r", "--version", "--help", "--help-hidden", "--lto-emit-llvm", "--thinlto-index-only"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MachOLinker {
    #[default]
    Lld,
    /// Apple's, and any other that takes its arguments and writes its map.
    Ld64,
    /// That of Xcode 15 and later. It fails under `-no_dtrace_dof`, so it makes a DOF of its own, which ours replaces.
    LdPrime,
    Zig,
}

#[derive(Default)]
pub(crate) struct CommandLine {
    pub linker: MachOLinker,
    pub invocation: Invocation,
    /// The arguments to pass on: all but those that name the image, the map, the dependency file and the reproducer.
    pub words: Vec<OsString>,
    /// All arguments, if one is lld's `--reproduce`.
    pub words_with_reproducer: Option<Vec<OsString>>,
    /// Set if the linker is zig, whose arguments are a compiler's.
    pub zig: Option<CompilerCommand>,
    pub cpu: Option<Cpu>,
    pub framework_directories: Vec<PathBuf>,
    pub roots: Vec<PathBuf>,
    pub map: Option<PathBuf>,
    pub dependency_info: Option<PathBuf>,
    is_inside_library: bool,
    flags: Vec<Flag>,
}

/// A word that starts with `-`.
#[derive(Debug)]
struct Flag {
    name: String,
    operands: Vec<OsString>,
}

fn operand_count(flag: &str) -> usize {
    static COUNTS: LazyLock<BTreeMap<&str, usize>> = LazyLock::new(|| {
        OPERANDS.iter().flat_map(|&(count, flags)| flags.split(' ').map(move |flag| (flag, count))).collect()
    });
    if FILE_FLAGS.contains(&flag) || FRAMEWORK_FLAGS.contains(&flag) || flag.ends_with("_version_min") {
        return 1;
    }
    COUNTS.get(flag).copied().unwrap_or(0)
}

impl CommandLine {
    pub fn parse(linker: MachOLinker, mut arguments: Arguments) -> Result<Self, Error> {
        let invocation = Invocation {
            output: "a.out".into(),
            makes_image: true,
            quoting: arguments.quoting,
            unnamed_lto_object: if linker == MachOLinker::Lld { "/tmp/lto.tmp" } else { "/tmp/lto.o" },
            ..Invocation::default()
        };
        let mut line = Self { linker, invocation, ..Self::default() };
        if linker == MachOLinker::Zig {
            line.take_zig_command(&arguments.words);
        } else {
            line.take_all(&mut arguments)?;
        }
        line.invocation.bare_arguments = arguments.for_linker();
        // ld64 would stop at the first probe, before it says what is wrong with the output.
        if linker == MachOLinker::Ld64 && line.invocation.makes_image && !line.invocation.can_write_output() {
            line.invocation.bare_arguments.push("-no_dtrace_dof".into());
        }
        Ok(line)
    }

    /// Also replaces each `-filelist` in `arguments` by its files.
    fn take_all(&mut self, arguments: &mut Arguments) -> Result<(), Error> {
        let given = std::mem::take(&mut arguments.words);
        for group in groups(&given) {
            match group {
                [flag, list] if flag == "-filelist" => {
                    for file in read_file_list(list, &mut arguments.tidied)? {
                        self.take(std::slice::from_ref(&file));
                        arguments.words.push(file);
                    }
                }
                _ => {
                    self.take(group);
                    arguments.words.extend_from_slice(group);
                }
            }
        }
        if let Some(words) = &mut self.words_with_reproducer {
            words.clone_from(&arguments.words);
        }
        Ok(())
    }

    fn take_zig_command(&mut self, words: &[OsString]) {
        let compiler = CompilerCommand::of_zig(words);
        for group in groups(&compiler.linker_words) {
            self.take(group);
        }
        self.cpu = compiler.arch().and_then(|arch| Cpu::from_name(&arch));
        self.roots.extend(compiler.sysroot.iter().map(PathBuf::from));
        self.invocation.makes_image &= compiler.links;
        // zig writes neither.
        self.map = None;
        self.dependency_info = None;
        self.words = words.iter().filter(|word| *word != "-Wl,-no_dtrace_dof").cloned().collect();
        self.zig = Some(compiler);
    }

    /// The libraries and frameworks that the words of an `LC_LINKER_OPTION` name.
    pub fn inputs_in(words: &[OsString]) -> Vec<InputName> {
        let mut line = Self::default();
        for group in groups(words) {
            line.take(group);
        }
        line.invocation.inputs
    }

    /// Takes in one file, or one flag with its operands.
    fn take(&mut self, group: &[OsString]) {
        let [word, operands @ ..] = group else { return };
        if !word.as_encoded_bytes().starts_with(b"-") {
            let input = if self.is_inside_library { InputName::LazyFile } else { InputName::File };
            self.invocation.inputs.push(input(word.into()));
            self.words.push(word.clone());
            return;
        }
        let flag = word.to_string_lossy();
        match (&*flag, operands.first()) {
            ("-o", Some(path)) => self.invocation.output = path.into(),
            ("-map", Some(path)) => self.map = Some(path.into()),
            ("-dependency_info", Some(path)) => self.dependency_info = Some(path.into()),
            _ if flag == "--reproduce" || flag.starts_with("--reproduce=") => {
                self.words_with_reproducer = Some(Vec::new())
            }
            (_, operand) => {
                match operand {
                    Some(operand) => self.take_with_operand(&flag, operand),
                    None => self.take_alone(word),
                }
                self.flags.push(Flag { name: flag.into_owned(), operands: operands.to_vec() });
                self.words.extend_from_slice(group);
            }
        }
    }

    fn take_with_operand(&mut self, flag: &str, operand: &OsString) {
        match flag {
            "-arch" => self.cpu = operand.to_str().and_then(Cpu::from_name),
            "-syslibroot" => self.roots.push(operand.into()),
            "-L" => self.invocation.library_directories.push(operand.into()),
            "-F" => self.framework_directories.push(operand.into()),
            "-l" => self.invocation.inputs.push(InputName::Library { name: operand.clone(), is_static: false }),
            _ if FILE_FLAGS.contains(&flag) => self.invocation.inputs.push(InputName::File(operand.into())),
            _ if FRAMEWORK_FLAGS.contains(&flag) => self.invocation.inputs.push(InputName::Framework(operand.clone())),
            _ => {}
        }
    }

    fn take_alone(&mut self, word: &OsStr) {
        let after = |prefix: &str| word.as_encoded_bytes().strip_prefix(prefix.as_bytes()).map(os_string_of);
        if WITHOUT_IMAGE.iter().any(|flag| word == *flag) || after("--thinlto-index-only=").is_some() {
            self.invocation.makes_image = false;
        } else if word == "--start-lib" || word == "--end-lib" {
            self.is_inside_library = word == "--start-lib";
        } else if let Some(path) = after("-L") {
            self.invocation.library_directories.push(path.into());
        } else if let Some(path) = after("-F") {
            self.framework_directories.push(path.into());
        } else if let Some(name) = LIBRARY_PREFIXES.into_iter().find_map(after) {
            self.invocation.inputs.push(InputName::Library { name, is_static: false });
        }
    }

    /// The first operand of the last use of `flag`.
    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.flags.iter().rfind(|flag| flag.name == name)?.operands.first().map(AsRef::as_ref)
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    /// Whether lld is asked to fold identical functions.
    pub fn may_fold(&self) -> bool {
        self.flags.iter().any(|flag| flag.name.starts_with("--icf"))
    }

    /// Whether archive members may be loaded although no object asks for them.
    pub fn forces_members(&self) -> bool {
        ["-all_load", "-force_load", "-ObjC", "-exported_symbols_list"].iter().any(|flag| self.has(flag))
    }

    /// The symbols that the link itself asks for.
    pub fn root_symbols(&self) -> impl Iterator<Item = &[u8]> {
        let flags = self
            .flags
            .iter()
            .filter(|flag| matches!(&*flag.name, "-u" | "-e" | "-init" | "-alias" | "-exported_symbol"));
        flags.filter_map(|flag| flag.operands.first()).map(|name| name.as_encoded_bytes()).chain([&b"_main"[..]])
    }

    pub fn platform(&self) -> Option<Platform> {
        self.flags.iter().find_map(|flag| match (&*flag.name, &flag.operands[..]) {
            ("-platform_version", [name, oldest, _]) => Platform::parse(name.to_str()?, oldest.to_str()?),
            ("-macos_version_min" | "-macosx_version_min", [oldest]) => Platform::parse("macos", oldest.to_str()?),
            _ => None,
        })
    }
}

/// Cuts words into files, and flags with their operands.
fn groups(mut words: &[OsString]) -> impl Iterator<Item = &[OsString]> {
    std::iter::from_fn(move || {
        let flag = words.first()?.to_str().filter(|word| word.starts_with('-'));
        words.split_off(..words.len().min(1 + flag.map_or(0, operand_count)))
    })
}

/// `LIST` or `LIST,DIRECTORY`: a file with a path on each line.
fn read_file_list(operand: &OsStr, tidied: &mut bool) -> Result<Vec<OsString>, Error> {
    let bytes = operand.as_encoded_bytes();
    let (list, directory) = match bytes.iter().rposition(|&byte| byte == b',') {
        Some(comma) if !Path::new(operand).exists() => (&bytes[..comma], &bytes[comma + 1..]),
        _ => (bytes, &[][..]),
    };
    let text = read_text(path_of(list))?;
    let lines = without_mark(&text).split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let lines: Vec<&[u8]> = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).collect();
    *tidied |= !directory.is_empty()
        || lines.join(&b'\n') != text.strip_suffix(b"\n").unwrap_or(&text)
        || !path_of(list).is_file();
    let file = |line: &&[u8]| {
        let looks_like_a_flag = directory.is_empty() && matches!(line[0], b'-' | b'@');
        path_of(if looks_like_a_flag { b"." } else { directory }).join(path_of(line)).into_os_string()
    };
    Ok(lines.iter().map(file).collect())
}
