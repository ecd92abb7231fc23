//! What a linker script says about inputs and the output. Everything else in it is passed over.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use probelink_files::{Files, path_of};
use probelink_formats::FileKind;

use super::Invocation;
use super::search::Request;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Script {
    pub(super) requests: Vec<Request>,
    pub(super) folders: Vec<PathBuf>,
    output: Option<PathBuf>,
}

fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
    std::iter::from_fn(move || {
        loop {
            text = &text[text.iter().position(|byte| !is_separator(byte))?..];
            let Some(comment) = text.strip_prefix(b"/*") else { break };
            text = &comment[memchr::memmem::find(comment, b"*/")? + 2..];
        }
        if let Some(quoted) = text.strip_prefix(b"\"") {
            let end = memchr::memchr(b'"', quoted)?;
            text = &quoted[end + 1..];
            return Some(&quoted[..end]);
        }
        let end = text.iter().position(|byte| is_separator(byte) || b"()".contains(byte)).unwrap_or(text.len());
        text.split_off(..end.max(1))
    })
}

impl Script {
    /// Whether a linker would take an input with these bytes for a script.
    pub(super) fn is_one(bytes: &[u8]) -> bool {
        FileKind::of(bytes) == FileKind::Other && !bytes[..bytes.len().min(1024)].contains(&0)
    }

    pub fn parse(text: &[u8]) -> Self {
        let mut script = Self::default();
        // The keyword before each parenthesis that is open.
        let mut commands: Vec<&[u8]> = Vec::new();
        let mut last: &[u8] = b"";
        for token in tokens(text) {
            let path = || path_of(token).to_owned();
            match (token, commands.last().copied()) {
                (b"(", _) => commands.push(last),
                (b")", _) => _ = commands.pop(),
                (b"AS_NEEDED", _) => {}
                (_, Some(b"INPUT" | b"GROUP" | b"AS_NEEDED" | b"STARTUP")) => script.requests.push(match token {
                    [b'-', b'l', name @ ..] => Request::Library { name: path_of(name).into(), is_static: false },
                    _ => Request::File(path()),
                }),
                (_, Some(b"SEARCH_DIR")) => script.folders.push(path()),
                (_, Some(b"OUTPUT")) => script.output = Some(path()),
                _ if last == b"INCLUDE" => script.requests.push(Request::File(path())),
                _ => {}
            }
            last = token;
        }
        script
    }

    /// The output that `request` names, if it is a script. A file that cannot be read fails the link by itself.
    pub(super) fn output_of(request: &Request, invocation: &Invocation) -> Option<PathBuf> {
        let Request::File(path) = request else { return None };
        let is_object = |path: &Path| path.extension().is_some_and(|ending| matches!(ending.as_bytes(), b"o" | b"a"));
        let path = request.resolve(&invocation.folders, invocation).filter(|_| !is_object(path))?;
        let files = Files::default();
        files.map(&path).ok().filter(|bytes| Self::is_one(bytes)).and_then(|text| Self::parse(text).output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_inputs_folders_and_the_output() {
        let text = b"/* INPUT(no.o) */ OUTPUT_FORMAT(elf64-x86-64)\r\nGROUP ( a.o, \"b c.a\" AS_NEEDED ( -lm ) )\n\
            SEARCH_DIR(\"lib\"); OUTPUT(image) SECTIONS { .text : { *(.text) } } INCLUDE more.ld";
        let file = |name: &str| Request::File(name.into());
        let requests =
            vec![file("a.o"), file("b c.a"), Request::Library { name: "m".into(), is_static: false }, file("more.ld")];
        assert_eq!(Script::parse(text), Script { requests, folders: vec!["lib".into()], output: Some("image".into()) });
    }
}
