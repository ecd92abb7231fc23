//! The command line of lld-link. Every option is one word, `/name:value` or `-name:value`, in any case.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::os::os_string_of;
use probelink_files::{path_of, read_text, without_mark};

use crate::arguments::{Arguments, Quoting};
use crate::elf_pe::command_line::{CommandLine, LinkerKind, Syntax, UserMap};
use crate::invocation::InputName;

/// What is known only while the words are read.
#[derive(Default)]
struct Parser {
    line: CommandLine,
    output: Option<PathBuf>,
    /// It may give the output its name.
    first_input: Option<PathBuf>,
    definition_file: Option<PathBuf>,
    ending: Option<&'static str>,
    is_library_tool: bool,
    has_debug: bool,
    names_pdb: bool,
    has_default_map: bool,
    has_default_lld_map: bool,
}

/// The lower-case name and the value of an option. An absolute path is no option.
fn option(word: &OsStr) -> Option<(String, &[u8])> {
    let [b'/' | b'-', rest @ ..] = word.as_encoded_bytes() else { return None };
    let mut parts = rest.splitn(2, |&byte| byte == b':');
    let name = parts.next().filter(|name| !name.contains(&b'/') && !name.contains(&b'.'))?;
    Some((String::from_utf8_lossy(name).to_ascii_lowercase(), parts.next().unwrap_or(b"")))
}

/// The libraries that the directives of an object name.
pub(super) fn default_libraries(words: &[OsString]) -> Vec<InputName> {
    let libraries = words.iter().filter_map(|word| option(word)).filter(|(name, _)| name == "defaultlib");
    libraries.map(|(_, value)| InputName::File(path_of(value).into())).collect()
}

/// The name after `NAME` or `LIBRARY` in a module-definition file, with the ending that each implies.
fn output_in_definitions(path: &Path) -> Option<PathBuf> {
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

fn asks_for_reproducer(word: &OsStr) -> bool {
    option(word).is_some_and(|(name, _)| name == "reproduce" || name == "linkrepro")
}

/// `variable` reads the linker's environment.
pub(crate) fn parse(arguments: &Arguments, mut variable: impl FnMut(&str) -> Option<OsString>) -> CommandLine {
    let ignores_environment =
        arguments.words.iter().any(|word| option(word).is_some_and(|(name, _)| name == "lldignoreenv"));
    let mut read =
        |name| variable(name).filter(|_| !ignores_environment).map_or(Vec::new(), OsString::into_encoded_bytes);
    // lld-link takes more arguments from the environment, before and after the others.
    let before = arguments.quoting.split(&read("LINK"));
    let after = arguments.quoting.split(&read("_LINK_"));
    let library_path = read("LIB");
    let library_path = library_path.split(|&byte| byte == b';').filter(|directory| !directory.is_empty()).map(path_of);

    let (flavor, words) =
        arguments.words.split_at(if arguments.words.first().is_some_and(|first| first == "-flavor") {
            arguments.words.len().min(2)
        } else {
            0
        });
    let mut parser = Parser::default();
    for word in before.iter().chain(words).chain(&after) {
        match option(word) {
            Some((name, value)) => parser.take(&name, value),
            None => parser.take("", word.as_encoded_bytes()),
        }
    }
    let mut line = parser.finish();
    line.invocation.library_directories.extend(library_path.clone().map(PathBuf::from));
    line.words = arguments.for_linker();
    // Our arguments must come last. So those of the environment are spelled out, and the linker does not read it.
    if !after.is_empty() {
        line.words = [flavor, &before, words, &after, &["/lldignoreenv".into()]].concat();
        line.words
            .extend(library_path.map(|directory| OsString::from_iter(["/libpath:".as_ref(), directory.as_os_str()])));
    }
    if words.iter().any(|word| asks_for_reproducer(word)) {
        let all = if after.is_empty() { arguments.words.clone() } else { line.words.clone() };
        line.words = all.iter().filter(|word| !asks_for_reproducer(word)).cloned().collect();
        line.words_with_reproducer = Some(all);
    }
    line
}

impl Parser {
    fn take(&mut self, name: &str, value: &[u8]) {
        let path = path_of(value).to_owned();
        let invocation = &mut self.line.invocation;
        match name {
            "" | "wholearchive" if !value.is_empty() => {
                invocation.inputs.push(InputName::File(path.clone()));
                self.first_input.get_or_insert(path);
            }
            "defaultlib" => invocation.inputs.push(InputName::File(path)),
            "libpath" => invocation.library_directories.push(path),
            "out" => self.output = Some(path),
            "def" => self.definition_file = Some(path),
            "lib" => self.is_library_tool = true,
            "dll" => self.ending = Some("dll"),
            "driver" => self.ending = self.ending.or(Some("sys")),
            "debug" => self.has_debug = true,
            "pdb" => self.names_pdb = true,
            "map" => self.has_default_map = value.is_empty(),
            "lldmap" => {
                self.has_default_lld_map = value.is_empty();
                self.line.map = Some(UserMap::File(path));
            }
            "force" => self.line.allows_duplicates |= !value.eq_ignore_ascii_case(b"unresolved"),
            _ => {}
        }
    }

    fn finish(self) -> CommandLine {
        let mut line = CommandLine { syntax: Syntax::LldLink, linker: Some(LinkerKind::Lld), is_pe: true, ..self.line };
        let of_input =
            || Some(Path::new(self.first_input.as_ref()?.file_name()?).with_extension(self.ending.unwrap_or("exe")));
        let output =
            self.output.clone().or_else(|| output_in_definitions(self.definition_file.as_ref()?)).or_else(of_input);
        let Some(output) = output.filter(|_| !self.is_library_tool) else { return line };
        // For a map, the linker cuts the path at its last dot, even if that is in a directory's name.
        let bytes = output.as_os_str().as_encoded_bytes();
        let default_map = [&bytes[..memchr::memrchr(b'.', bytes).unwrap_or(bytes.len())], b".map"].concat();
        if self.has_default_lld_map {
            line.map = Some(UserMap::File(path_of(&default_map).into()));
        }
        if self.has_default_map {
            line.default_names.push(os_string_of([&b"/map:"[..], &default_map].concat()));
        }
        if self.has_debug && !self.names_pdb {
            line.default_names.push(OsString::from_iter(["/pdb:".as_ref(), output.with_extension("pdb").as_os_str()]));
        }
        line.invocation.makes_image = true;
        line.invocation.output = output;
        line
    }
}
