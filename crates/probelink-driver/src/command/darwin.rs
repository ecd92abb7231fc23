//! What arguments in the syntax of Apple's ld64 say about inputs and outputs. Other flags only have their operands counted.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use probelink_files::os::{self, os_string_of};
use probelink_files::{path_of, read_text, without_mark};
use probelink_formats::macho::Cpu;

use crate::command::arguments::Arguments;
use crate::command::compiler::CompilerCommand;
use crate::command::invocation::{InputName, Invocation, can_be_a_file};
use crate::command::platform::Platform;
use crate::error::Error;

/// Flags that take the same number of operands, with blanks between them.
pub(crate) struct FlagList {
    pub operands: usize,
    pub names: &'static str,
}

/// How many operands each flag of a linker takes.
pub(crate) struct FlagTable(HashMap<&'static str, usize>);

/// `-weak_library`, `-force_load` and their like.
fn names_file(flag: &str) -> bool {
    matches!(flag, "-force_load" | "-load_hidden")
        || flag.ends_with("_library") && !matches!(flag, "-sub_library" | "-lto_library")
}

/// `-framework`, `-weak_framework` and their like.
fn names_framework(flag: &str) -> bool {
    flag == "-framework" || flag.ends_with("_framework")
}

const LIBRARY_PREFIXES: [&str; 8] =
    ["-l", "-weak-l", "-needed-l", "-reexport-l", "-hidden-l", "-upward-l", "-lazy-l", "-merge-l"];

impl FlagTable {
    pub fn new(lists: &[&[FlagList]]) -> Self {
        let mut counts = HashMap::default();
        for list in lists.iter().copied().flatten() {
            counts.extend(list.names.split(' ').map(|name| (name, list.operands)));
        }
        Self(counts)
    }

    pub fn operand_count(&self, flag: &str) -> usize {
        match self.0.get(flag) {
            Some(&count) => count,
            None => usize::from(names_file(flag) || names_framework(flag) || flag.ends_with("_version_min")),
        }
    }

    /// Cuts words into files, and flags with their operands.
    fn groups<'w>(&self, mut words: &'w [OsString]) -> impl Iterator<Item = &'w [OsString]> {
        std::iter::from_fn(move || {
            let flag = words.first()?.to_str().filter(|word| word.starts_with('-'));
            words.split_off(..words.len().min(1 + flag.map_or(0, |flag| self.operand_count(flag))))
        })
    }

    /// The libraries and frameworks that the words of an `LC_LINKER_OPTION` name.
    pub fn inputs_in(&self, words: &[OsString]) -> Vec<InputName> {
        let mut line = CommandLine::default();
        for group in self.groups(words) {
            line.take(group);
        }
        line.invocation.inputs
    }
}

#[derive(Default)]
pub(crate) struct CommandLine {
    pub invocation: Invocation,
    /// The arguments of a run that is asked for evidence. They lack `-o`, `-map` and `-dependency_info`, which that run
    /// gets with paths of ours.
    pub words: Vec<OsString>,
    /// Set if the linker's arguments are a compiler's.
    pub compiler: Option<CompilerCommand>,
    pub cpu: Option<Cpu>,
    pub framework_directories: Vec<PathBuf>,
    /// The operands of `-syslibroot`.
    pub roots: Vec<PathBuf>,
    pub map: Option<PathBuf>,
    pub dependency_info: Option<PathBuf>,
    /// Whether the user asks for identical functions to be folded.
    pub folds: bool,
    is_inside_library: bool,
    flags: Vec<Flag>,
}

/// A word that starts with `-`.
#[derive(Debug)]
struct Flag {
    name: String,
    operands: Vec<OsString>,
}

impl CommandLine {
    /// Each `-filelist` counts as its files.
    pub fn parse(mut arguments: Arguments, table: &FlagTable) -> Result<Self, Error> {
        let mut line = Self::default();
        let mut is_cut = false;
        let given = std::mem::take(&mut arguments.words);
        for group in table.groups(&given) {
            if let [flag, list] = group
                && flag == "-filelist"
                && let Some(files) = read_file_list(list, &mut arguments.tidied)?
            {
                for file in files {
                    line.take(std::slice::from_ref(&file));
                    arguments.words.push(file);
                }
                continue;
            }
            is_cut =
                group[0].to_str().is_some_and(|flag| flag.starts_with('-') && group.len() <= table.operand_count(flag));
            line.take(group);
            arguments.words.extend_from_slice(group);
        }
        line.finish(&arguments);
        // A command that is cut fails, and must not take one of our arguments for its last operand.
        line.invocation.makes_image &= !is_cut;
        Ok(line)
    }

    /// For a compiler driver that has its linker inside.
    pub fn of_compiler(compiler: CompilerCommand, arguments: &Arguments, table: &FlagTable) -> Self {
        let mut line = Self::default();
        for group in table.groups(&compiler.linker_words) {
            line.take(group);
        }
        line.finish(arguments);
        line.invocation.makes_image = compiler.links && !compiler.is_relocatable();
        line.cpu = compiler.arch().and_then(|arch| Cpu::from_name(&arch));
        line.roots.extend(compiler.sysroot.iter().map(PathBuf::from));
        line.compiler = Some(compiler);
        line
    }

    fn finish(&mut self, arguments: &Arguments) {
        let read = std::mem::take(&mut self.invocation);
        let mut operands = self.flags.iter().flat_map(|flag| &flag.operands);
        self.invocation = Invocation {
            output: if read.names_output { read.output } else { "a.out".into() },
            // No script can change the default.
            names_output: true,
            makes_image: !self.has("-r") && (read.names_output || !read.inputs.is_empty()),
            inputs: read.inputs,
            library_directories: read.library_directories,
            reads_pipe: operands.any(|operand| os::is_pipe(operand.as_ref())),
            ..Invocation::new(arguments)
        };
        // Some linkers fail if they cannot write a side file, and others only warn.
        if ![&self.map, &self.dependency_info].into_iter().flatten().all(|path| can_be_a_file(path)) {
            self.invocation.needs_users_run = true;
            self.map = None;
            self.dependency_info = None;
        }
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
            ("-o", Some(path)) => {
                self.invocation.output = path.into();
                self.invocation.names_output = true;
            }
            ("-map", Some(path)) => self.map = Some(path.into()),
            ("-dependency_info", Some(path)) => self.dependency_info = Some(path.into()),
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
            _ if names_file(flag) => self.invocation.inputs.push(InputName::File(operand.into())),
            _ if names_framework(flag) => self.invocation.inputs.push(InputName::Framework(operand.clone())),
            _ => {}
        }
    }

    fn take_alone(&mut self, word: &OsStr) {
        let after = |prefix: &str| word.as_encoded_bytes().strip_prefix(prefix.as_bytes()).map(os_string_of);
        if word == "--start-lib" || word == "--end-lib" {
            self.is_inside_library = word == "--start-lib";
        } else if let Some(path) = after("-L") {
            self.invocation.library_directories.push(path.into());
        } else if let Some(path) = after("-F") {
            self.framework_directories.push(path.into());
        } else if let Some(name) = LIBRARY_PREFIXES.into_iter().find_map(after) {
            self.invocation.inputs.push(InputName::Library { name, is_static: false });
        }
    }

    /// The first operand of the last use of a flag.
    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.flags.iter().rfind(|flag| flag.name == name)?.operands.first().map(AsRef::as_ref)
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    /// Whether some flag starts so, as `--icf=all` starts with `--icf`.
    pub fn has_prefix(&self, start: &str) -> bool {
        self.flags.iter().any(|flag| flag.name.starts_with(start))
    }

    /// Whether archive members may be loaded although no object asks for them.
    pub fn forces_members(&self) -> bool {
        ["-all_load", "-force_load", "-ObjC", "-exported_symbols_list"].iter().any(|flag| self.has(flag))
    }

    /// The symbols that the link itself asks for.
    pub fn root_symbols(&self) -> impl Iterator<Item = &[u8]> {
        let names_root = |flag: &&Flag| matches!(&*flag.name, "-u" | "-e" | "-init" | "-alias" | "-exported_symbol");
        let named = self.flags.iter().filter(names_root).filter_map(|flag| flag.operands.first());
        named.map(|name| name.as_encoded_bytes()).chain([&b"_main"[..]])
    }

    pub fn platform(&self) -> Option<Platform> {
        self.flags.iter().find_map(|flag| match (&*flag.name, &flag.operands[..]) {
            ("-platform_version", [name, oldest, _]) => Platform::parse(name.to_str()?, oldest.to_str()?),
            ("-macos_version_min" | "-macosx_version_min", [oldest]) => Platform::parse("macos", oldest.to_str()?),
            _ => None,
        })
    }
}

/// `LIST` or `LIST,DIRECTORY`: a file with a path on each line. None if there is no such file, which the linker will report.
fn read_file_list(operand: &OsStr, tidied: &mut bool) -> Result<Option<Vec<OsString>>, Error> {
    let bytes = operand.as_encoded_bytes();
    let (list, directory) = match bytes.iter().rposition(|&byte| byte == b',') {
        Some(comma) if !Path::new(operand).exists() => (&bytes[..comma], &bytes[comma + 1..]),
        _ => (bytes, &[][..]),
    };
    if !path_of(list).exists() || path_of(list).is_dir() {
        return Ok(None);
    }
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
    Ok(Some(lines.iter().map(file).collect()))
}
