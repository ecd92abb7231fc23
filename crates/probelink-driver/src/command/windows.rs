//! The syntax of Microsoft's linker. Every option is one word, `/name:value` or `-name:value`, in any case.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::{os, path_of, read_text, without_mark};

use crate::command::arguments::{Arguments, Quoting};
use crate::command::elf_or_pe::CommandLine;
use crate::command::invocation::{InputName, Invocation};

/// An option, or an input, which has no name.
pub(crate) struct Argument<'w> {
    /// In lower case.
    pub name: String,
    pub value: &'w Path,
}

impl<'w> Argument<'w> {
    /// An absolute path is no option.
    pub fn of(word: &'w OsStr) -> Self {
        let input = Self { name: String::new(), value: word.as_ref() };
        let [b'/' | b'-', rest @ ..] = word.as_encoded_bytes() else { return input };
        let (name, value) = match memchr::memchr(b':', rest) {
            Some(colon) => (&rest[..colon], &rest[colon + 1..]),
            None => (rest, &[][..]),
        };
        if name.contains(&b'/') || name.contains(&b'.') {
            return input;
        }
        Self { name: String::from_utf8_lossy(name).to_ascii_lowercase(), value: path_of(value) }
    }
}

/// The arguments of a command, in order.
pub(crate) struct Read<'w>(Vec<Argument<'w>>);

impl<'w> Read<'w> {
    pub fn new(words: impl IntoIterator<Item = &'w OsString>) -> Self {
        Self(words.into_iter().map(|word| Argument::of(word)).collect())
    }

    pub fn values(&self, name: &str) -> impl DoubleEndedIterator<Item = &'w Path> {
        self.0.iter().filter(move |argument| argument.name == name).map(|argument| argument.value)
    }

    /// The value that counts, which is the last. It is empty if the option has none.
    pub fn value(&self, name: &str) -> Option<&'w Path> {
        self.values(name).next_back()
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    fn files(&self) -> impl Iterator<Item = &'w Path> {
        let is_file = |argument: &&Argument| matches!(&*argument.name, "" | "wholearchive") && argument.value != "";
        self.0.iter().filter(is_file).map(|argument| argument.value)
    }

    /// The libraries of `/defaultlib`, which objects name in their directives too.
    pub fn default_libraries(&self) -> impl Iterator<Item = InputName> {
        self.values("defaultlib").map(|name| InputName::File(name.into()))
    }

    fn output(&self) -> Option<PathBuf> {
        if let Some(named) = self.value("out") {
            return Some(named.into());
        }
        if let Some(defined) = self.value("def").and_then(output_in_definitions) {
            return Some(defined);
        }
        let ending = match () {
            () if self.has("dll") => "dll",
            () if self.has("driver") => "sys",
            () => "exe",
        };
        Some(Path::new(self.files().next()?.file_name()?).with_extension(ending))
    }
}

/// The name after `NAME` or `LIBRARY` in a module-definition file, with the ending that each implies.
fn output_in_definitions(path: &Path) -> Option<PathBuf> {
    if os::is_pipe(path) {
        return None;
    }
    // If the file cannot be read, the linker fails too.
    let text = read_text(path).ok()?;
    without_mark(&text).split(|&byte| byte == b'\n').find_map(|line| {
        let words = Quoting::Windows.split(line.split(|&byte| byte == b';').next()?);
        let (ending, name) = match &words[..] {
            [keyword, name, ..] if keyword == "NAME" => ("exe", Path::new(name)),
            [keyword, name, ..] if keyword == "LIBRARY" => ("dll", Path::new(name)),
            _ => return None,
        };
        Some(if name.extension().is_some() { name.to_owned() } else { name.with_extension(ending) })
    })
}

/// What the linker takes from its environment.
#[derive(Default)]
pub(crate) struct Environment {
    /// The arguments in `LINK`, which come before the others.
    pub before: Vec<OsString>,
    /// Those in `_LINK_`, which come after them.
    pub after: Vec<OsString>,
    /// The directories in `LIB`.
    pub library_directories: Vec<PathBuf>,
}

impl Environment {
    pub fn read(quoting: Quoting, variable: &mut dyn FnMut(&str) -> Option<OsString>) -> Self {
        let mut bytes_of = |name| variable(name).map_or(Vec::new(), OsString::into_encoded_bytes);
        let library_path = bytes_of("LIB");
        let directories = library_path.split(|&byte| byte == b';').filter(|directory| !directory.is_empty());
        Self {
            before: quoting.split(&bytes_of("LINK")),
            after: quoting.split(&bytes_of("_LINK_")),
            library_directories: directories.map(|directory| path_of(directory).into()).collect(),
        }
    }

    /// All arguments of the link, without those that only choose the linker.
    pub fn around<'w>(&'w self, arguments: &'w Arguments) -> Read<'w> {
        Read::new(self.before.iter().chain(&arguments.words[arguments.style.leading_words..]).chain(&self.after))
    }
}

pub(crate) fn command_line(options: &Read, arguments: &Arguments, environment: &Environment) -> CommandLine {
    let files = options.files().map(|path| InputName::File(path.into()));
    let directories = options.values("libpath").map(PathBuf::from).chain(environment.library_directories.clone());
    let is_read = |argument: &&Argument| !matches!(&*argument.name, "" | "out" | "map" | "lldmap");
    let mut invocation = Invocation {
        names_output: true,
        inputs: files.chain(options.default_libraries()).collect(),
        library_directories: directories.collect(),
        reads_pipe: options.0.iter().filter(is_read).any(|argument| os::is_pipe(argument.value)),
        ..Invocation::new(arguments)
    };
    // With `/lib` the program makes an archive.
    if let Some(output) = options.output().filter(|_| !options.has("lib")) {
        invocation.output = output;
        invocation.makes_image = true;
    }
    CommandLine {
        invocation,
        words: arguments.for_linker(),
        is_pe: true,
        // `/opt:ref` is the default.
        collects_garbage: true,
        allows_duplicates: options.values("force").any(|what| !what.as_os_str().eq_ignore_ascii_case("unresolved")),
        ..CommandLine::default()
    }
}
