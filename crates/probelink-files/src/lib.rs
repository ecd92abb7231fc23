//! Mapped inputs and whole-or-nothing outputs.
//!
//! This crate serves the other probelink crates. To embed the pass in a linker, use `probelink`.

mod members;
mod staged;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use members::Member;
use memmap2::{Mmap, MmapMut, MmapOptions, UncheckedAdvice};
use probelink_formats::FormatError;
pub use staged::{Draft, Staged, is_special, put_in_place, write_whole};

/// The limit of a provider file, a response file or a file list.
const MAX_TEXT_SIZE: u64 = 64 << 20;

/// A file that cannot be read, understood or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: io::Error,
}

/// Names the file in an error.
pub trait At<T> {
    /// The error, as one of `path`.
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError { path: path.to_owned(), cause })
    }
}

impl<T> At<T> for Result<T, FormatError> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause)).at(path)
    }
}

/// A path made of any bytes.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Keeps files mapped for as long as their bytes are borrowed.
#[derive(Default)]
pub struct Files {
    maps: elsa::sync::FrozenVec<Box<Mmap>>,
    buffers: elsa::sync::FrozenVec<Vec<u8>>,
}

impl Files {
    /// Maps a file for reading.
    #[allow(unsafe_code)]
    pub fn map(&self, path: &Path) -> Result<&[u8], FileError> {
        // Opening a pipe would wait for its writer.
        if !fs::metadata(path).at(path)?.is_file() {
            return Err(io::Error::other("not a regular file")).at(path);
        }
        // SAFETY: sound unless another process changes the file meanwhile, which every linker assumes too.
        let map = unsafe { Mmap::map(&File::open(path).at(path)?) }.at(path)?;
        Ok(self.maps.push_get(Box::new(map)))
    }

    /// Keeps bytes that were made from a file, such as a decompressed section, for as long as the files.
    pub fn keep<'f>(&'f self, bytes: Cow<'f, [u8]>) -> &'f [u8] {
        match bytes {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.buffers.push_get(bytes),
        }
    }

    /// Gives back the memory under `part` of a mapped file. It comes back from the file if it is read again.
    #[allow(unsafe_code)]
    pub fn page_out(&self, part: &[u8]) {
        for map in self.maps.iter() {
            let start = part.as_ptr().addr().wrapping_sub(map.as_ptr().addr());
            if start < map.len() && part.len() <= map.len() - start {
                // SAFETY: the mapping is a read-only view of a file, so no byte of it changes.
                _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, part.len()) };
            }
        }
    }
}

/// Maps a file so that writes stay in memory, and a full disk cannot turn one into a signal.
#[allow(unsafe_code)]
pub fn map_private(path: &Path) -> Result<MmapMut, FileError> {
    // SAFETY: as for `Files::map`.
    unsafe { MmapOptions::new().map_copy(&File::open(path).at(path)?) }.at(path)
}

/// Takes the page faults of writing to part of a private mapping now, where the system can.
pub fn prepare_for_writing(map: &MmapMut, range: Range<usize>) {
    #[cfg(target_os = "linux")]
    if range.start < range.end && range.end <= map.len() {
        _ = map.advise_range(memmap2::Advice::PopulateWrite, range.start, range.len());
    }
    _ = (map, range);
}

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

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is the running program, under any of its names.
pub fn is_self(path: &Path) -> bool {
    std::env::current_exe().and_then(|own| same_file::is_same_file(own, path)).is_ok_and(|same| same)
}
