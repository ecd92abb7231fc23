//! Files in memory. None is ever changed through its mapping.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use memmap2::{Mmap, MmapMut, MmapOptions};

use crate::error::{At, FileError};

/// Linux allows a process 65,530 mappings, and aborts an allocation that needs one more.
const MAX_MAPPINGS: usize = 20_000;

/// Keeps files mapped for as long as their bytes are borrowed.
#[derive(Default)]
pub struct Files {
    maps: elsa::sync::FrozenVec<Box<Mmap>>,
    buffers: elsa::sync::FrozenVec<Vec<u8>>,
}

impl Files {
    /// Maps a file for reading. When many are mapped already, it reads the file into memory.
    #[allow(unsafe_code)]
    pub fn map(&self, path: &Path) -> Result<&[u8], FileError> {
        // Opening a pipe would wait for its writer.
        if !fs::metadata(path).at(path)?.is_file() {
            return Err(io::Error::other("not a regular file")).at(path);
        }
        if self.maps.len() >= MAX_MAPPINGS {
            return Ok(self.buffers.push_get(fs::read(path).at(path)?));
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
}

/// Maps a file so that writes stay in memory, and a full disk cannot turn one into a signal.
#[allow(unsafe_code)]
pub fn map_private(path: &Path) -> Result<MmapMut, FileError> {
    // SAFETY: as for `Files::map`.
    unsafe { MmapOptions::new().map_copy(&File::open(path).at(path)?) }.at(path)
}
