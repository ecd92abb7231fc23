//! Text files as people save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{At, FileError};

/// The limit of a provider file, a response file or a file list.
const MAX_TEXT_SIZE: u64 = 64 << 20;

/// Reads a text file whose lines may hold any bytes but NUL. A byte-order mark is left in.
pub fn read_text(path: &Path) -> Result<Vec<u8>, FileError> {
    read_text_from(File::open(path).at(path)?).at(path)
}

/// Like [`read_text`], from a stream.
pub fn read_text_from(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    source.take(MAX_TEXT_SIZE + 1).read_to_end(&mut text)?;
    check_text(&text)?;
    Ok(text)
}

/// Refuses what [`read_text`] refuses, for text that arrives in pieces.
pub fn check_text(text: &[u8]) -> io::Result<()> {
    match text.contains(&0) {
        true => Err(io::Error::other("it has NUL bytes, so it is UTF-16 or not text; save it as UTF-8")),
        false if text.len() as u64 > MAX_TEXT_SIZE => Err(io::Error::other("it is larger than the limit of 64 MiB")),
        false => Ok(()),
    }
}

/// `text` without a UTF-8 byte-order mark.
pub fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
