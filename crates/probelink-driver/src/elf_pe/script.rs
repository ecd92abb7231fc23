//! What a linker script says about inputs and the output. Everything else in it is passed over.

use std::path::PathBuf;

use probelink_files::path_of;
use probelink_formats::FileKind;

use crate::invocation::InputName;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Script {
    pub(super) inputs: Vec<InputName>,
    pub(super) directories: Vec<PathBuf>,
    pub(super) output: Option<PathBuf>,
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
                (_, Some(b"INPUT" | b"GROUP" | b"AS_NEEDED" | b"STARTUP")) => script.inputs.push(match token {
                    [b'-', b'l', name @ ..] => InputName::Library { name: path_of(name).into(), is_static: false },
                    _ => InputName::File(path()),
                }),
                (_, Some(b"SEARCH_DIR")) => script.directories.push(path()),
                (_, Some(b"OUTPUT")) => script.output = Some(path()),
                _ if last == b"INCLUDE" => script.inputs.push(InputName::File(path())),
                _ => {}
            }
            last = token;
        }
        script
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_inputs_directories_and_the_output() {
        let text = b"/* INPUT(no.o) */ OUTPUT_FORMAT(elf64-x86-64)\r\nGROUP ( a.o, \"b c.a\" AS_NEEDED ( -lm ) )\n\
            SEARCH_DIR(\"lib\"); OUTPUT(image) SECTIONS { .text : { *(.text) } } INCLUDE more.ld";
        let file = |name: &str| InputName::File(name.into());
        let inputs = vec![
            file("a.o"),
            file("b c.a"),
            InputName::Library { name: "m".into(), is_static: false },
            file("more.ld"),
        ];
        assert_eq!(
            Script::parse(text),
            Script { inputs, directories: vec!["lib".into()], output: Some("image".into()) }
        );
    }
}
