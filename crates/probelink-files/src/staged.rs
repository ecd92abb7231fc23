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

/// A file that is written and does not have its name yet. Dropping it leaves nothing.
#[derive(Debug)]
pub struct Staged<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    /// None for a device or a pipe.
    file: Option<NamedTempFile>,
}

impl<'a> Staged<'a> {
    /// Writes `bytes` beside `path`. A file that they will replace passes on its permissions.
    pub fn new(path: &'a Path, bytes: &'a [u8]) -> Result<Self, FileError> {
        let write = || -> io::Result<_> {
            let mut builder = tempfile::Builder::new();
            builder.prefix(".probelink-");
            let options = File::options().write(true).create_new(true).clone();
            let mut file = builder.make_in(folder_of(path), |name| options.open(name))?;
            file.as_file_mut().write_all(bytes)?;
            if let Ok(old) = fs::metadata(path) {
                file.as_file().set_permissions(old.permissions())?;
            }
            Ok(file)
        };
        Ok(Self { path, bytes, file: (!is_special(path)).then(write).transpose().at(path)? })
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<(), FileError> {
        match self.file {
            Some(file) => put_in_place(file.path(), self.path),
            None => File::options().append(true).open(self.path).and_then(|mut file| file.write_all(self.bytes)),
        }
        .at(self.path)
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
