//! The command line of lld-link. Every option is one word, `/name:value` or `-name:value`, in any case.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use probelink_files::{path_of, read_text, without_mark};

use super::Invocation;
use super::search::Request;

#[derive(Default)]
pub(crate) struct Options {
    invocation: Invocation,
    output: Option<PathBuf>,
    /// The inputs, of which the first may give the output its name.
    named: Vec<PathBuf>,
    definition_file: Option<PathBuf>,
    ending: Option<&'static str>,
    is_library_tool: bool,
}

/// The lower-case name and the value of an option. An absolute path is no option.
fn option(word: &OsStr) -> Option<(String, &[u8])> {
    let [b'/' | b'-', rest @ ..] = word.as_bytes() else { return None };
    let mut parts = rest.splitn(2, |&byte| byte == b':');
    let name = parts.next().filter(|name| !name.contains(&b'/') && !name.contains(&b'.'))?;
    Some((String::from_utf8_lossy(name).to_ascii_lowercase(), parts.next().unwrap_or(b"")))
}

/// The libraries that the directives of an object name.
pub(super) fn default_libraries(words: &[OsString]) -> Vec<Request> {
    let libraries = words.iter().filter_map(|word| option(word)).filter(|(name, _)| name == "defaultlib");
    libraries.map(|(_, value)| Request::WindowsFile(path_of(value).into())).collect()
}

/// The name after `NAME` or `LIBRARY` in a module-definition file, with the ending that each implies.
fn output_in_definitions(path: &Path) -> Option<PathBuf> {
    // If the file cannot be read, the linker fails too.
    let text = read_text(path).ok()?;
    without_mark(&text).split(|&byte| byte == b'\n').find_map(|line| {
        let words = crate::arguments::Quoting::Windows.split(line.split(|&byte| byte == b';').next()?);
        let (ending, name) = match &words[..] {
            [keyword, name, ..] if keyword == "NAME" => ("exe", Path::new(name)),
            [keyword, name, ..] if keyword == "LIBRARY" => ("dll", Path::new(name)),
            _ => return None,
        };
        Some(if name.extension().is_some() { name.to_owned() } else { name.with_extension(ending) })
    })
}

impl Options {
    pub fn parse(words: &[OsString]) -> Self {
        let mut options = Self::default();
        let flavor = if words.first().is_some_and(|first| first == "-flavor") { 2 } else { 0 };
        for word in words.iter().skip(flavor) {
            match option(word) {
                Some((name, value)) => options.take(&name, value),
                None => options.take("", word.as_bytes()),
            }
        }
        options
    }

    fn take(&mut self, name: &str, value: &[u8]) {
        let path = path_of(value).to_owned();
        match name {
            "" | "wholearchive" if !value.is_empty() => {
                self.invocation.requests.push(Request::WindowsFile(path.clone()));
                self.named.push(path);
            }
            "defaultlib" => self.invocation.requests.push(Request::WindowsFile(path)),
            "out" => self.output = Some(path),
            "libpath" => self.invocation.folders.push(path),
            "def" => self.definition_file = Some(path),
            "lib" => self.is_library_tool = true,
            "dll" => self.ending = Some("dll"),
            "driver" => self.ending = self.ending.or(Some("sys")),
            "force" => self.invocation.allows_duplicates |= !value.eq_ignore_ascii_case(b"unresolved"),
            _ => {}
        }
    }

    /// `library_path` is the variable `LIB`.
    pub fn into_invocation(self, library_path: Option<OsString>) -> Invocation {
        let mut invocation = self.invocation;
        invocation.makes_image = !self.is_library_tool && !invocation.requests.is_empty();
        for folder in library_path.iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b';')) {
            invocation.folders.push(path_of(folder).into());
        }
        invocation.outputs.extend(self.output);
        if invocation.outputs.is_empty() {
            invocation.outputs.extend(self.definition_file.as_deref().and_then(output_in_definitions));
            let first = self.named.first().and_then(|path| path.file_name());
            invocation.outputs.extend(first.map(|name| Path::new(name).with_extension(self.ending.unwrap_or("exe"))));
        }
        invocation
    }
}
