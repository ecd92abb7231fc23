//! The folder in which an image is made before it appears under its name.
//!
//! It is beside the output, so that a rename finishes the link. Its name depends only on the output's, because the
//! paths of LTO objects reach the image, and a lock keeps two links of one output apart.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use probelink_files::{At, FileError, folder_of, is_special};
use probelink_formats::macho::Edits;

pub(crate) struct Scratch {
    folder: PathBuf,
    /// It has the output's file name, which linkers put into the signature and the UUID.
    image: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new(output: &Path) -> Result<Self, FileError> {
        let name = output.file_name().ok_or_else(|| io::Error::other("not a file name")).at(output)?;
        let folder = match is_special(output) {
            true => tempfile::tempdir().at(&std::env::temp_dir())?.keep(),
            false => folder_of(output)
                .join(format!(".probelink-{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes()))),
        };
        let scratch = Self { _lock: lock(&folder).at(output)?, image: folder.join("image").join(name), folder };
        // A link that was killed may have left its files.
        for entry in scratch.folder.read_dir().at(&scratch.folder)?.flatten() {
            remove(&entry.path());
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

    /// Gives the finished image its name.
    pub fn publish(&self, output: &Path) -> Result<(), FileError> {
        match is_special(output) {
            true => probelink_files::write_whole(output, &fs::read(&self.image).at(&self.image)?),
            false if exchange(&self.image, output) => Ok(()),
            false => fs::rename(&self.image, output).at(output),
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.folder);
    }
}

/// Swaps two files if the system can. ext4 writes a file to the disk before it renames it over another.
fn exchange(new: &Path, old: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if old.symlink_metadata().is_ok_and(|found| found.is_file()) {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        return renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok();
    }
    _ = (new, old);
    false
}

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) {
    _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
}

fn lock(folder: &Path) -> io::Result<File> {
    loop {
        match fs::create_dir(folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let handle = match File::open(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !folder.is_symlink() => continue,
            opened => opened?,
        };
        // Where a file system has no locks, links of different outputs still do not collide.
        _ = handle.lock();
        // The link that held the lock has removed its folder.
        if fs::metadata(folder).is_ok_and(|now| handle.metadata().is_ok_and(|held| held.ino() == now.ino())) {
            return Ok(handle);
        }
    }
}

pub(crate) fn write_edits(path: &Path, edits: &Edits) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    edits.writes.iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, offset.0))?;
    file.set_len(edits.size)
}
