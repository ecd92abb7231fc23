//! Released items that probelink no longer uses. They keep working.

#![allow(deprecated)]

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use tempfile::NamedTempFile;

use crate::error::{At, FileError};
use crate::mapped::Files;
use crate::os::put_in_place;
use crate::paths::directory_of;
use crate::staged::temporary_beside;

/// An empty file beside the one that it will replace, for the caller to fill. Dropping it leaves nothing.
#[deprecated = "use `Staged`"]
#[derive(Debug)]
pub struct Draft<'a> {
    destination: &'a Path,
    file: NamedTempFile,
}

impl<'a> Draft<'a> {
    /// A file that is at `destination` passes on its permissions.
    pub fn new(destination: &'a Path) -> Result<Self, FileError> {
        Ok(Self { destination, file: temporary_beside(destination)? })
    }

    /// The open file.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Its name for now.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<(), FileError> {
        put_in_place(self.file.path(), self.destination).at(self.destination)
    }
}

impl Files {
    /// A hint that `part` of a mapped file is not needed soon. It has no effect.
    #[deprecated = "the system pages files out by itself"]
    pub fn page_out(&self, _part: &[u8]) {}
}

/// A hint that part of a private mapping will be written. It has no effect.
#[deprecated = "just write"]
pub fn prepare_for_writing(_map: &MmapMut, _range: Range<usize>) {}

/// The directory that holds `path`.
#[deprecated = "use `directory_of`"]
pub fn folder_of(path: &Path) -> &Path {
    directory_of(path)
}
