//! Paths, the identity of files, and renaming.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use same_file::Handle;
use xattr::FileExt;

/// Where temporary files go when the environment may not be read.
pub fn temporary_directory() -> PathBuf {
    "/tmp".into()
}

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
    /// That of the file with this path and metadata.
    pub fn of(_path: &Path, file: &Metadata) -> io::Result<Self> {
        Ok(Self { device: file.dev(), inode: file.ino() })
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
    /// That of the file with this path and metadata.
    pub fn of(path: &Path, file: &Metadata) -> io::Result<Self> {
        Ok(Self {
            identity: FileIdentity::of(path, file)?,
            size: file.size(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        })
    }
}

/// Keeps other processes from using a directory, until it is dropped or this process ends.
#[derive(Debug)]
pub struct DirectoryLock {
    _handle: Handle,
}

impl DirectoryLock {
    /// None if another process has the directory, or has just removed it.
    pub fn try_new(directory: &Path) -> io::Result<Option<Self>> {
        let handle = match Handle::from_path(directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        // Any other error means a file system without locks, on which links of different outputs still do not collide.
        if let Err(TryLockError::WouldBlock) = handle.as_file().try_lock() {
            return Ok(None);
        }
        let is_still_there = Handle::from_path(directory).is_ok_and(|now| now == handle);
        Ok(is_still_there.then_some(Self { _handle: handle }))
    }
}

/// Whether `path` is a device or a pipe, which must be written to and not replaced.
pub fn is_special(path: &Path) -> bool {
    path.starts_with("/dev/stdout")
        || path.starts_with("/dev/fd")
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Whether `path` is a pipe, whose bytes can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo() || found.file_type().is_socket())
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

fn copy_extended_attributes(original: &File, new: &File) -> io::Result<()> {
    let names = match original.list_xattr() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(()),
        names => names?,
    };
    for name in names {
        if let Some(value) = original.get_xattr(&name)? {
            new.set_xattr(&name, &value)?;
        }
    }
    Ok(())
}

/// Gives `new` the mode of `original`. If it `replaces_it`, it also gets the owner and the extended attributes, which hold a
/// program's capabilities.
pub fn copy_attributes(original: &Path, new: &File, replaces_it: bool) -> io::Result<()> {
    const SETS_USER_OR_GROUP: u32 = 0o6000;
    let old = original.metadata()?;
    let owner_of = |file: &Metadata| (file.uid(), file.gid());
    // Only root can give a file away. Any other user gets a file of their own, as from every tool that renames.
    let has_same_owner = owner_of(&new.metadata()?) == owner_of(&old)
        || replaces_it && fchown(new, Some(old.uid()), Some(old.gid())).is_ok();
    let mode = if has_same_owner { old.mode() } else { old.mode() & !SETS_USER_OR_GROUP };
    if replaces_it && mode != old.mode() {
        return Err(io::Error::other("it runs as its owner or group, which a new file could not have"));
    }
    if replaces_it {
        copy_extended_attributes(&File::open(original)?, new)?;
    }
    new.set_permissions(fs::Permissions::from_mode(mode))
}

/// Gives `program` the second name `name`.
pub fn link_program(program: &Path, name: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(program, name)
}

/// Whether both are names of one program, as [`link_program`] makes them.
pub fn is_same_program(one: &Path, other: &Path) -> bool {
    same_file::is_same_file(one, other).is_ok_and(|same| same)
}

/// What a program is known by: the last component of its path.
pub fn program_name(program: &Path) -> String {
    program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned()
}

/// Whether `program` is a script. One that cannot be read is none, since no interpreter could read it either.
pub fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| io::Read::read_exact(&mut file, &mut start)).is_ok() && start == *b"#!"
}
