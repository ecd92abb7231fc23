//! A linker's arguments with their response files expanded, and response files for commands that are too long.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use probelink_files::{At, FileError, path_of, read_text, without_mark};

const MAX_NESTING: usize = 32;
const MAX_EXPANDED_SIZE: usize = 256 << 20;
/// Well under the smallest limit of a command, which is macOS's.
const MAX_COMMAND_SIZE: usize = 200 << 10;

/// How a response file quotes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    /// Both quotes group, and a backslash escapes any byte.
    Gnu,
    /// Double quotes group, and backslashes are special only before one.
    Windows,
}

impl Quoting {
    pub fn split(self, text: &[u8]) -> Result<Vec<OsString>, &'static str> {
        let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
        let mut bytes = text.iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            if quote.is_none() && byte.is_ascii_whitespace() {
                words.extend(word.take().map(OsString::from_vec));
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
                _ if quote == Some(byte) => quote = None,
                (b'"', _) | (b'\'', Self::Gnu) if quote.is_none() => quote = Some(byte),
                _ => word.push(byte),
            }
        }
        words.extend(word.map(OsString::from_vec));
        if quote.is_some() { Err("a quote is never closed") } else { Ok(words) }
    }

    pub fn join(self, words: &[OsString]) -> Vec<u8> {
        let mut text = Vec::new();
        for word in words {
            text.push(b'"');
            let mut backslashes = 0;
            for &byte in word.as_bytes() {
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

pub(crate) struct Arguments {
    pub words: Vec<OsString>,
    /// Whether a file was saved in a way that some linker misreads, so that it must get `words` and not the file.
    pub tidied: bool,
    pub quoting: Quoting,
}

impl Arguments {
    pub fn expand(given: &[OsString], quoting: Quoting) -> Result<Self, FileError> {
        let (mut arguments, mut budget) = (Self { words: Vec::new(), tidied: false, quoting }, MAX_EXPANDED_SIZE);
        given.iter().try_for_each(|word| arguments.push(word.clone(), 0, &mut budget))?;
        Ok(arguments)
    }

    fn push(&mut self, word: OsString, depth: usize, budget: &mut usize) -> Result<(), FileError> {
        // `@rpath/libx.dylib` and its kind name no file.
        let file = word.as_bytes().strip_prefix(b"@").map(path_of).filter(|path| path.exists() && !path.is_dir());
        let Some(path) = file else {
            self.words.push(word);
            return Ok(());
        };
        let text = read_text(path)?;
        // A pipe cannot be read twice.
        self.tidied |= without_mark(&text).len() < text.len() || text.contains(&b'\r') || !path.is_file();
        let words = match budget.checked_sub(text.len() + 4096) {
            _ if depth == MAX_NESTING => Err("response files are nested more than 32 deep"),
            None => Err("response files expand to more than 256 MiB"),
            Some(left) => {
                *budget = left;
                self.quoting.split(without_mark(&text))
            }
        };
        words.map_err(io::Error::other).at(path)?.into_iter().try_for_each(|word| self.push(word, depth + 1, budget))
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
        assert_eq!(Quoting::Gnu.split(text), Ok(words(&["-o", "a b", "c 'd'", "e f", "g\\h", ""])));
        assert!(Quoting::Gnu.split(b"'open").is_err());
    }

    /// The table of Microsoft's "Parsing C command-line arguments".
    #[test]
    fn splits_as_windows_does() {
        let text = br#"a\\\b d"e f"g h a\\\"b a\\\\"b c" it's"#;
        assert_eq!(Quoting::Windows.split(text), Ok(words(&[r"a\\\b", "de fg", "h", r#"a\"b"#, r"a\\b c", "it's"])));
    }

    #[test]
    fn any_word_stays_one_word() {
        let awkward = words(&["a b", "", "\"", "\\", "x\\\"y\\\\", "it's", "line\nbreak", "$(x)"]);
        for quoting in [Quoting::Gnu, Quoting::Windows] {
            assert_eq!(quoting.split(&quoting.join(&awkward)).as_ref(), Ok(&awkward));
        }
    }
}
