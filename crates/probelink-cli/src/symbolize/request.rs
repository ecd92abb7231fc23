//! One line of input: `[CODE|DATA|FRAME] [file] address`.

use std::path::Path;

use probelink_files::path_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Code,
    Data,
    Frame,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Request<'l> {
    pub kind: Kind,
    pub file: Option<&'l Path>,
    /// Empty if the line has none.
    pub address: &'l [u8],
}

/// The first word, which quotes may hold together, and the rest.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (body, end) = match text {
        [quote @ (b'"' | b'\''), rest @ ..] => (rest, rest.iter().position(|byte| byte == quote)),
        _ => (text, text.iter().position(u8::is_ascii_whitespace)),
    };
    end.map_or((body, &[]), |end| (&body[..end], body[end + 1..].trim_ascii_start()))
}

impl<'l> Request<'l> {
    /// With a default image, a line names a file only if an address follows it, or if there is such a file.
    pub fn parse(line: &'l [u8], has_default: bool) -> Self {
        let (kind, line) = match split_word(line.trim_ascii()) {
            (b"CODE", rest) => (Kind::Code, rest),
            (b"DATA", rest) => (Kind::Data, rest),
            (b"FRAME", rest) => (Kind::Frame, rest),
            _ => (Kind::Code, line.trim_ascii()),
        };
        let (first, rest) = split_word(line);
        let is_address = |word: &[u8]| word.first().is_some_and(|byte| byte.is_ascii_digit() || *byte == b'(');
        let is_file = |word: &[u8]| is_address(rest) || path_of(word).exists();
        if rest.is_empty() || has_default && (is_address(first) || !is_file(first)) {
            return Self { kind, file: None, address: first };
        }
        Self { kind, file: Some(path_of(first.strip_prefix(b"FILE:").unwrap_or(first))), address: split_word(rest).0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_line() {
        let request = |kind, file: Option<&'static str>, address: &'static str| Request {
            kind,
            file: file.map(Path::new),
            address: address.as_bytes(),
        };
        assert_eq!(Request::parse(b" 0x10\r\n", true), request(Kind::Code, None, "0x10"));
        assert_eq!(Request::parse(b"DATA \"a b\" 16", false), request(Kind::Data, Some("a b"), "16"));
        assert_eq!(Request::parse(b"CODE 2.out (TEXT)(+1)", false), request(Kind::Code, Some("2.out"), "(TEXT)(+1)"));
        assert_eq!(Request::parse(b"0x10 0x20 is ignored", true), request(Kind::Code, None, "0x10"));
        assert_eq!(Request::parse(b"\n", true), request(Kind::Code, None, ""));
    }
}
