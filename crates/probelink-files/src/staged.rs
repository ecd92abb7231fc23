//! Outputs that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{At, FileError};
use crate::os::{copy_attributes, is_special, put_in_place};
use crate::paths::directory_of;

/// An empty file beside `destination`. A file that is there passes on its permissions.
fn temporary_beside(destination: &Path) -> Result<NamedTempFile, FileError> {
    let create = |name: &Path| File::options().write(true).create_new(true).open(name);
    let file = tempfile::Builder::new().prefix(".probelink-").make_in(directory_of(destination), create);
    let file = file.at(destination)?;
    if let Ok(old) = fs::metadata(destination) {
        file.as_file().set_permissions(old.permissions()).at(destination)?;
    }
    Ok(file)
}

/// A file that is written and does not have its name yet. Dropping it leaves nothing.
#[derive(Debug)]
pub struct Staged<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    /// None for a device or a pipe.
    temporary: Option<NamedTempFile>,
}

impl<'a> Staged<'a> {
    /// Writes `bytes` beside `path`. A file that they will replace passes on its permissions.
    pub fn new(path: &'a Path, bytes: &'a [u8]) -> Result<Self, FileError> {
        if is_special(path) {
            return Ok(Self { path, bytes, temporary: None });
        }
        let temporary = temporary_beside(path)?;
        temporary.as_file().write_all(bytes).at(path)?;
        Ok(Self { path, bytes, temporary: Some(temporary) })
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<(), FileError> {
        match self.temporary {
            Some(temporary) => put_in_place(temporary.path(), self.path).at(self.path),
            None => File::options().append(true).open(self.path).at(self.path)?.write_all(self.bytes).at(self.path),
        }
    }
}

/// A new version of a file that does not have its name yet. Dropping it leaves nothing.
#[derive(Debug)]
pub struct Replacement<'a> {
    destination: &'a Path,
    temporary: NamedTempFile,
}

impl<'a> Replacement<'a> {
    /// Has `write` fill a file beside `destination`. It gets the permissions of `original`, and if it is to replace that, its
    /// owner and its extended attributes too.
    pub fn of(
        original: &Path,
        destination: &'a Path,
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<Self, FileError> {
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix(".probelink-");
        let temporary =
            if is_special(destination) { builder.tempfile() } else { builder.tempfile_in(directory_of(destination)) };
        let temporary = temporary.at(destination)?;
        write(temporary.as_file()).at(destination)?;
        let is_in_place = same_file::is_same_file(original, destination).is_ok_and(|same| same);
        copy_attributes(original, temporary.as_file(), is_in_place).at(destination)?;
        Ok(Self { destination, temporary })
    }

    /// Where it is until it is published.
    pub fn path(&self) -> &Path {
        self.temporary.path()
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<(), FileError> {
        // A program cannot start while its file is open for writing.
        let temporary = self.temporary.into_temp_path();
        put_in_place(&temporary, self.destination).at(self.destination)
    }
}

/// Writes a file that appears whole or not at all.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    Staged::new(path, bytes)?.publish()
}
