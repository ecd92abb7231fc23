//! Outputs that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{At, FileError, folder_of};

/// Whether `path` is a device or a pipe, which must be written to and not replaced.
pub fn is_special(path: &Path) -> bool {
    path.starts_with("/dev/stdout")
        || path.starts_with("/dev/fd")
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// An empty file beside the one that it will replace, for the caller to fill. Dropping it leaves nothing.
#[derive(Debug)]
pub struct Draft<'a> {
    destination: &'a Path,
    file: NamedTempFile,
}

impl<'a> Draft<'a> {
    /// A file that is at `destination` passes on its permissions.
    pub fn new(destination: &'a Path) -> Result<Self, FileError> {
        let create = |name: &Path| File::options().write(true).create_new(true).open(name);
        let file = tempfile::Builder::new().prefix(".probelink-").make_in(folder_of(destination), create);
        let file = file.at(destination)?;
        if let Ok(old) = fs::metadata(destination) {
            file.as_file().set_permissions(old.permissions()).at(destination)?;
        }
        Ok(Self { destination, file })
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

/// A file that is written and does not have its name yet. Dropping it leaves nothing.
#[derive(Debug)]
pub struct Staged<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    /// None for a device or a pipe.
    draft: Option<Draft<'a>>,
}

impl<'a> Staged<'a> {
    /// Writes `bytes` beside `path`. A file that they will replace passes on its permissions.
    pub fn new(path: &'a Path, bytes: &'a [u8]) -> Result<Self, FileError> {
        let mut draft = None;
        if !is_special(path) {
            draft.insert(Draft::new(path)?).file().write_all(bytes).at(path)?;
        }
        Ok(Self { path, bytes, draft })
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<(), FileError> {
        match self.draft {
            Some(draft) => draft.publish(),
            None => {
                let write = |mut file: File| file.write_all(self.bytes);
                File::options().append(true).open(self.path).and_then(write).at(self.path)
            }
        }
    }
}

/// Writes a file that appears whole or not at all.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    Staged::new(path, bytes)?.publish()
}

/// Gives the finished file `new` the name `path`, in one step. The file that had that name may be left as `new`.
pub fn put_in_place(new: &Path, path: &Path) -> io::Result<()> {
    if is_special(path) {
        return io::copy(&mut File::open(new)?, &mut File::options().append(true).open(path)?).map(drop);
    }
    // ext4 writes a file to the disk before it renames it over another, and not before it swaps the two.
    #[cfg(target_os = "linux")]
    if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, path, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    fs::rename(new, path)
}
