//! A linker's arguments with their response files expanded, and response files for commands that are too long.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use probelink_files::os::{MAX_COMMAND_SIZE, os_string_of};
use probelink_files::{At, FileError, check_text, path_of, without_mark};

const MAX_NESTING: usize = 32;
const MAX_WORDS: usize = 2_000_000;
const MAX_EXPANDED_SIZE: usize = 256 << 20;

/// How a response file quotes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Quoting {
    /// Both quotes group, and a backslash escapes any byte.
    #[default]
    Gnu,
    /// Double quotes group, and backslashes are special only before one.
    Windows,
}

impl Quoting {
    /// As in the linkers, a quote that is never closed ends with the text.
    pub fn split(self, text: &[u8]) -> Vec<OsString> {
        self.split_at_most(text, usize::MAX)
    }

    fn split_at_most(self, text: &[u8], limit: usize) -> Vec<OsString> {
        let mut words = Vec::new();
        let mut word = None::<Vec<u8>>;
        let mut quote = None;
        let mut bytes = text.iter().copied().peekable();
        while let Some(byte) = bytes.next().filter(|_| words.len() < limit) {
            if quote.is_none() && byte.is_ascii_whitespace() {
                words.extend(word.take().map(os_string_of));
                continue;
            }
            let word = word.get_or_insert_default();
            match (byte, self) {
                (b'\\', Self::Gnu) => word.push(bytes.next().unwrap_or(byte)),
                (b'\\', Self::Windows) => {
                    let count = 1 + std::iter::from_fn(|| bytes.next_if_eq(&b'\\')).count();
                    let before_quote = bytes.peek() == Some(&b'"');
                    word.extend(std::iter::repeat_n(b'\\', if before_quote { count / 2 } else { count }));
                    word.extend(bytes.next_if(|_| before_quote && count % 2 == 1));
                }
                (b'"', Self::Windows) if quote.is_some() && bytes.next_if_eq(&b'"').is_some() => word.push(byte),
                _ if quote == Some(byte) => quote = None,
                (b'"', _) | (b'\'', Self::Gnu) if quote.is_none() => quote = Some(byte),
                _ => word.push(byte),
            }
        }
        words.extend(word.map(os_string_of));
        words
    }

    pub fn join(self, words: &[OsString]) -> Vec<u8> {
        let mut text = Vec::new();
        for word in words {
            text.push(b'"');
            let mut backslashes = 0;
            for &byte in word.as_encoded_bytes() {
                let escapes = match (byte, self) {
                    (b'"' | b'\\', Self::Gnu) => 1,
                    (b'"', Self::Windows) => backslashes + 1,
                    _ => 0,
                };
                backslashes = if byte == b'\\' && self == Self::Windows { backslashes + 1 } else { 0 };
                text.extend(std::iter::repeat_n(b'\\', escapes).chain([byte]));
            }
            text.extend(std::iter::repeat_n(b'\\', backslashes).chain(*b"\"\n"));
        }
        text
    }
}

pub(crate) fn fit_a_command(words: &[OsString]) -> bool {
    words.iter().map(|word| word.len() + 1 + size_of::<usize>()).sum::<usize>() < MAX_COMMAND_SIZE
}

/// How a linker reads response files.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ResponseFiles {
    pub quoting: Quoting,
    pub may_be_utf16: bool,
    /// How many of the first arguments choose the linker within its program. They cannot be in a response file.
    pub leading_words: usize,
    /// The flag by which the user has chosen the quoting. It cannot be in a response file either.
    pub quoting_flag: Option<&'static str>,
}

#[derive(Clone)]
pub(crate) struct Arguments {
    given: Vec<OsString>,
    /// With the response files expanded.
    pub words: Vec<OsString>,
    /// Whether a file was saved in a way that some linker misreads, so that it must get `words` and not the file.
    pub tidied: bool,
    pub style: ResponseFiles,
    /// Set if they are for a script around `zig cc`, which adds that subcommand and has this target.
    pub target_of_script: Option<String>,
}

/// Response files being expanded.
struct Expansion {
    arguments: Arguments,
    bytes_left: usize,
}

impl Arguments {
    pub fn expand(given: &[OsString], style: ResponseFiles) -> Result<Self, FileError> {
        let arguments = Self { given: given.to_vec(), words: Vec::new(), tidied: false, style, target_of_script: None };
        let mut expansion = Expansion { arguments, bytes_left: MAX_EXPANDED_SIZE };
        for word in given {
            expansion.push(word.clone(), 0)?;
        }
        Ok(expansion.arguments)
    }

    /// The same arguments, with some words changed or added.
    pub fn with_words(&self, words: Vec<OsString>) -> Self {
        Self {
            given: Vec::new(),
            words,
            tidied: true,
            style: self.style,
            target_of_script: self.target_of_script.clone(),
        }
    }

    /// The arguments as the user gave them, unless the linker would misread one of their files.
    pub fn for_linker(&self) -> Vec<OsString> {
        if self.tidied { self.words.clone() } else { self.given.clone() }
    }
}

impl Expansion {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        File::open(path)?.take(MAX_EXPANDED_SIZE as u64).read_to_end(&mut text)?;
        // Microsoft's build tools write UTF-16.
        if let Some(units) = text.strip_prefix(b"\xff\xfe").filter(|_| self.arguments.style.may_be_utf16) {
            let units: Vec<u16> = units.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)).collect();
            text = String::from_utf16_lossy(&units).into_bytes();
        }
        check_text(&text)?;
        Ok(text)
    }

    fn push(&mut self, word: OsString, depth: usize) -> Result<(), FileError> {
        // `@rpath/libx.dylib` and its kind name no file.
        let file =
            word.as_encoded_bytes().strip_prefix(b"@").map(path_of).filter(|path| path.exists() && !path.is_dir());
        let Some(path) = file else {
            self.arguments.words.push(word);
            return Ok(());
        };
        let refuse = |reason: &str| Err(io::Error::other(reason)).at(path);
        if depth == MAX_NESTING {
            return refuse("response files are nested more than 32 deep");
        }
        let text = self.read(path).at(path)?;
        // Each file counts as 4 KiB more than it holds, so that the limit also stops an endless list of empty files.
        let Some(bytes_left) = self.bytes_left.checked_sub(text.len() + 4096) else {
            return refuse("response files expand to more than 256 MiB");
        };
        self.bytes_left = bytes_left;
        // A pipe cannot be read twice.
        self.arguments.tidied |= without_mark(&text).len() < text.len() || text.contains(&b'\r') || !path.is_file();
        let words_left = MAX_WORDS.saturating_sub(self.arguments.words.len());
        let words = self.arguments.style.quoting.split_at_most(without_mark(&text), words_left + 1);
        if words.len() > words_left {
            return refuse("response files hold more than 2,000,000 arguments");
        }
        words.into_iter().try_for_each(|word| self.push(word, depth + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(texts: &[&str]) -> Vec<OsString> {
        texts.iter().map(OsString::from).collect()
    }

    #[test]
    fn splits_as_gnu_tools_do() {
        let text = b"-o 'a b'\r\n\"c 'd'\" e\\ f g\\\\h \"\"";
        assert_eq!(Quoting::Gnu.split(text), words(&["-o", "a b", "c 'd'", "e f", "g\\h", ""]));
        assert_eq!(Quoting::Gnu.split(b"'never closed"), words(&["never closed"]));
    }

    /// The table of Microsoft's "Parsing C command-line arguments".
    #[test]
    fn splits_as_windows_does() {
        let text = br#"a\\\b d"e f"g h a\\\"b a\\\\"b c" it's"#;
        assert_eq!(Quoting::Windows.split(text), words(&[r"a\\\b", "de fg", "h", r#"a\"b"#, r"a\\b c", "it's"]));
    }

    #[test]
    fn any_word_stays_one_word() {
        let awkward = words(&["a b", "", "\"", "\\", "x\\\"y\\\\", "it's", "line\nbreak", "$(x)"]);
        for quoting in [Quoting::Gnu, Quoting::Windows] {
            assert_eq!(quoting.split(&quoting.join(&awkward)), awkward);
        }
    }
}
