//! The folder in which a Mach-O image is made before it appears under its name.
//!
//! It is beside the output, so that a rename finishes the link. Its name depends only on the output's, so that the next
//! link clears what a killed one left, and a lock keeps two links of one output apart.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use probelink_files::{At, FileError, folder_of, is_special, put_in_place};
use probelink_formats::Edits;
use same_file::Handle;

/// The folder of the image, and of the files that the linker names after it.
pub(crate) const IMAGE_FOLDER: &str = "image";
/// Where LTO leaves its objects, unless the user has named a place.
pub(crate) const LTO_OBJECTS: &str = "lto";
/// What the user's map calls our generated object.
const OWN_OBJECT_LABEL: &[u8] = b"probelink synthesized";

pub(crate) struct Scratch {
    folder: PathBuf,
    /// It has the output's file name, which linkers put into the signature and the UUID.
    image: PathBuf,
    _lock: Handle,
}

impl Scratch {
    pub fn new(output: &Path) -> Result<Self, FileError> {
        let name = output.file_name().ok_or_else(|| io::Error::other("not a file name")).at(output)?;
        let own_name = format!(".probelink-{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes()));
        let folder = if is_special(output) {
            tempfile::Builder::new().prefix(&own_name).tempdir_in("/tmp").at(output)?.keep()
        } else {
            output.with_file_name(own_name)
        };
        let scratch = Self { _lock: lock(&folder).at(output)?, image: folder.join(IMAGE_FOLDER).join(name), folder };
        for entry in scratch.folder.read_dir().at(&scratch.folder)? {
            remove(&entry.at(&scratch.folder)?.path());
        }
        fs::create_dir(folder_of(&scratch.image)).at(output)?;
        Ok(scratch)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn image(&self) -> &Path {
        &self.image
    }

    /// `lto_name` is what the linker calls an LTO object that it does not keep.
    pub fn traces(&self, lto_name: &'static str) -> Traces {
        let bytes = |path: Option<&std::ffi::OsStr>| path.map_or(Vec::new(), |path| path.as_bytes().to_vec());
        Traces { whole_path: bytes(Some(self.folder.as_os_str())), name: bytes(self.folder.file_name()), lto_name }
    }

    /// Gives the finished image its name.
    pub fn publish(&self, output: &Path) -> Result<(), FileError> {
        put_in_place(&self.image, output).at(output)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.folder);
    }
}

/// The paths of the scratch folder in a text.
#[derive(Debug, Clone)]
pub(crate) struct Traces {
    whole_path: Vec<u8>,
    name: Vec<u8>,
    pub lto_name: &'static str,
}

impl Traces {
    pub fn are_in(&self, text: &[u8]) -> bool {
        memmem::find(text, &self.name).is_some()
    }

    /// Like [`remove_from`](Self::remove_from), for messages, in which ld64 names an LTO object without its folder.
    pub fn remove_from_messages(&self, text: &[u8]) -> Vec<u8> {
        let mut clean = Vec::with_capacity(text.len());
        for word in self.remove_from(text).split_inclusive(u8::is_ascii_whitespace) {
            let name = word.trim_ascii_end();
            let is_lto_object = name.first().is_some_and(u8::is_ascii_digit) && name.ends_with(b".thinlto.o");
            clean.extend_from_slice(if is_lto_object { b"lto.o" } else { name });
            clean.extend_from_slice(&word[name.len()..]);
        }
        clean
    }

    /// `text` with the paths that the linker would have written by itself.
    pub fn remove_from(&self, mut text: &[u8]) -> Vec<u8> {
        let parent = &self.whole_path[..self.whole_path.len() - self.name.len()];
        let mut clean = Vec::with_capacity(text.len());
        while let Some(at) = memmem::find(text, &self.name) {
            let (before, inside) = (&text[..at], &text[at + self.name.len()..]);
            if let Some(rest) = inside.strip_prefix(format!("/{IMAGE_FOLDER}/").as_bytes()) {
                clean.extend_from_slice(before);
                text = rest;
                continue;
            }
            clean.extend_from_slice(before.strip_suffix(parent).unwrap_or(before));
            let length =
                inside.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte)).count();
            text = &inside[length..];
            let is_whole_line = clean.last().is_none_or(|&byte| byte == b'\n') && text.starts_with(b"\n");
            if inside.starts_with(format!("/{LTO_OBJECTS}").as_bytes()) {
                clean.extend_from_slice(self.lto_name.as_bytes());
            } else if is_whole_line {
                text = &text[1..];
            } else {
                clean.extend_from_slice(OWN_OBJECT_LABEL);
            }
        }
        clean.extend_from_slice(text);
        clean
    }
}

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) {
    _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
}

fn lock(folder: &Path) -> io::Result<Handle> {
    loop {
        match fs::create_dir(folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let handle = match Handle::from_path(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !folder.is_symlink() => continue,
            opened => opened?,
        };
        // Where a file system has no locks, links of different outputs still do not collide.
        _ = handle.as_file().lock();
        // Otherwise the link that held the lock has removed its folder.
        if Handle::from_path(folder).is_ok_and(|now| now == handle) {
            return Ok(handle);
        }
    }
}

pub(crate) fn write_edits(path: &Path, edits: &Edits) -> io::Result<()> {
    apply_edits(&File::options().write(true).create(true).truncate(false).open(path)?, edits)
}

pub(crate) fn apply_edits(file: &File, edits: &Edits) -> io::Result<()> {
    for (offset, bytes) in &edits.writes {
        file.write_all_at(bytes, offset.0)?;
    }
    file.set_len(edits.size)
}
