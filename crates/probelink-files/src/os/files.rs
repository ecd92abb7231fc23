//! Paths, the identity of files, and renaming.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The standard input as a file.
pub const STANDARD_INPUT: &str = "/dev/stdin";
/// The standard output as a file.
pub const STANDARD_OUTPUT: &str = "/dev/stdout";
/// Where temporary files go when the environment may not be read.
pub const TEMPORARY_DIRECTORY: &str = "/tmp";

/// A path made of any bytes.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// An argument made of any bytes.
pub fn os_string_of(bytes: impl Into<Vec<u8>>) -> OsString {
    OsString::from_vec(bytes.into())
}

/// Which file a path leads to. Unlike `same_file`, it keeps no file open: a link may have more than a process can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// That of the file with this metadata.
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }
}

/// What any write, replacement or new hard link changes of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileStamp {
    identity: FileIdentity,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl FileStamp {
    /// That of the file with this metadata.
    pub fn of(file: &Metadata) -> Self {
        Self {
            identity: FileIdentity::of(file),
            size: file.size(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        }
    }
}

/// Whether `path` is a device or a pipe, which must be written to and not replaced.
pub fn is_special(path: &Path) -> bool {
    path.starts_with(STANDARD_OUTPUT)
        || path.starts_with("/dev/fd")
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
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

/// Gives `program` the second name `name`.
pub fn link_program(program: &Path, name: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(program, name)
}
