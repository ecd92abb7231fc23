//! Paths, the identity of files, and renaming.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use winapi_util::{Handle, file};

const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
const ERROR_SHARING_VIOLATION: i32 = 32;
/// A virus scanner or an indexer may hold a new file for a moment. LLVM's tools wait as long.
const RENAME_TRIES: u32 = 200;
const RENAME_PAUSE: Duration = Duration::from_millis(10);

/// Where temporary files go. Only the environment tells.
pub fn temporary_directory() -> PathBuf {
    std::env::temp_dir()
}

/// A path in UTF-8, as LLVM writes them. Other bytes give one that no file can have.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("<a path that is not UTF-8>"))
}

/// An argument in UTF-8.
pub fn os_string_of(bytes: impl Into<Vec<u8>>) -> OsString {
    String::from_utf8_lossy(&bytes.into()).into_owned().into()
}

/// Which file a path leads to, whatever its case and separators. It keeps no file open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileIdentity(Key);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    HashOfFinalPath(u64),
    /// Windows promises an index only while the file is open, and on ReFS two files may have the same.
    Index {
        volume: u64,
        index: u64,
    },
}

impl FileIdentity {
    /// That of the file with this path and metadata.
    pub fn of(path: &Path, _file: &Metadata) -> io::Result<Self> {
        if let Ok(final_path) = path.canonicalize() {
            return Ok(Self(Key::HashOfFinalPath(BuildHasherDefault::<DefaultHasher>::new().hash_one(final_path))));
        }
        // The drivers of some RAM disks tell no final path.
        let information = file::information(Handle::from_path_any(path)?)?;
        Ok(Self(Key::Index { volume: information.volume_serial_number(), index: information.file_index() }))
    }
}

/// What any write or replacement changes of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileStamp {
    created: u64,
    size: u64,
    written: u64,
}

impl FileStamp {
    /// That of the file with this path and metadata.
    pub fn of(_path: &Path, file: &Metadata) -> io::Result<Self> {
        Ok(Self { created: file.creation_time(), size: file.len(), written: file.last_write_time() })
    }
}

/// Keeps other processes from using a directory, until it is dropped or this process ends.
///
/// A directory cannot be locked, so this is a file beside it, which nobody else can open and which goes when it is closed.
#[derive(Debug)]
pub struct DirectoryLock {
    _file: File,
}

impl DirectoryLock {
    /// None if another process has the directory, or has just removed it.
    pub fn try_new(directory: &Path) -> io::Result<Option<Self>> {
        let mut options = File::options();
        options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        match options.open(directory.with_added_extension("lock")) {
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
            opened => Ok(Some(Self { _file: opened? }).filter(|_| directory.is_dir())),
        }
    }
}

/// Whether `path` is a device or a pipe, which must be written to and not replaced.
pub fn is_special(path: &Path) -> bool {
    path == "/dev/stdout"
        || path.as_os_str().eq_ignore_ascii_case("nul")
        || path.as_os_str().as_encoded_bytes().starts_with(br"\\.\")
}

/// Whether `path` is a pipe, whose bytes can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(br"\\.\pipe\")
}

/// Gives the finished file `new` the name `path`. The file that had that name may be left beside `new`.
pub fn put_in_place(new: &Path, path: &Path) -> io::Result<()> {
    if path == "/dev/stdout" {
        return io::copy(&mut File::open(new)?, &mut io::stdout()).map(drop);
    }
    if is_special(path) {
        return io::copy(&mut File::open(new)?, &mut File::options().write(true).open(path)?).map(drop);
    }
    let is_held = |error: &io::Error| {
        error.kind() == io::ErrorKind::PermissionDenied || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
    };
    for _ in 1..RENAME_TRIES {
        match replace(new, path) {
            Err(error) if is_held(&error) && !path.is_dir() => std::thread::sleep(RENAME_PAUSE),
            result => return result,
        }
    }
    replace(new, path)
}

fn replace(new: &Path, path: &Path) -> io::Result<()> {
    match fs::rename(new, path) {
        // A program that is running cannot be replaced, but it can be moved away.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.is_file() => {
            let aside = tempfile::Builder::new()
                .prefix(".probelink-old-")
                .make_in(path.with_file_name("."), |aside| fs::rename(path, aside))?;
            fs::rename(new, path).inspect_err(|_| _ = fs::rename(aside.path(), path))
        }
        renamed => renamed,
    }
}

/// Gives `new` the permissions of `original`. All else is inherited from the directory.
pub fn copy_attributes(original: &Path, new: &File, _replaces_it: bool) -> io::Result<()> {
    new.set_permissions(original.metadata()?.permissions())
}

/// Gives `program` the second name `name`. A symbolic link would need a privilege, and a hard one needs one volume.
pub fn link_program(program: &Path, name: &Path) -> io::Result<()> {
    let program = name.with_file_name(".").join(program);
    match fs::hard_link(&program, name) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::copy(program, name).map(drop),
        linked => linked,
    }
}

/// Whether both are names of one program, as [`link_program`] makes them.
pub fn is_same_program(one: &Path, other: &Path) -> bool {
    let compare = || {
        let has_same_size = one.metadata()?.len() == other.metadata()?.len();
        io::Result::Ok(has_same_size && (same_file::is_same_file(one, other)? || fs::read(one)? == fs::read(other)?))
    };
    compare().is_ok_and(|same| same)
}

/// What a program is known by: the last component of its path, in lower case and without `.exe`.
pub fn program_name(program: &Path) -> String {
    let name = program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().to_lowercase();
    name.strip_suffix(".exe").unwrap_or(&name).to_owned()
}

/// Whether `program` is a batch file.
pub fn is_script(program: &Path) -> bool {
    program.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("bat") || ending.eq_ignore_ascii_case("cmd"))
}
