//! The directory in which an image is made before it appears under its name.
//!
//! It is beside the output, so that a rename finishes the link. Its name depends only on the output's, so that the next
//! link clears what a killed one left, and a lock keeps two links of one output apart.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use object::{Object, ObjectKind};
use probelink_files::os::DirectoryLock;
use probelink_files::{At, FileError, Files, directory_of, is_special, os};
use probelink_formats::{Edits, FileKind};

use crate::error::Error;
use crate::invocation::Invocation;
use crate::scratch_paths::{IMAGE_DIRECTORY, ScratchPaths};

pub(crate) const MAP: &str = "map";
pub(crate) const DEPENDENCY_FILE: &str = "dependencies";
/// What has a name that starts so stays from one run of the linker to the next.
pub(crate) const CACHE: &str = "cache";
const FINISHED_IMAGE: &str = "finished";
/// Stands for the old output, so that it shows whether the linker would have removed that.
const PLACEHOLDER: &[u8] = b"the old output";
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Scratch {
    directory: PathBuf,
    /// The linker's output. It has the real output's file name, which linkers put into images.
    image: PathBuf,
    output: PathBuf,
    has_placeholder: bool,
    paths: ScratchPaths,
    _lock: DirectoryLock,
}

impl Scratch {
    /// `check_cancelled` is asked first, and then for as long as another link of the same output holds the lock.
    pub fn create(
        invocation: &Invocation,
        mut check_cancelled: impl FnMut() -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let output = &invocation.output;
        if invocation.output_is_an_input() {
            return Err(Error::Unsupported(format!("{} is both an input and the output", output.display())));
        }
        check_cancelled()?;
        let name = output.file_name().ok_or_else(|| io::Error::other("not a file name")).at(output)?;
        let hidden_name = format!(".probelink-{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes()));
        let directory = match is_special(output) {
            true => {
                tempfile::Builder::new().prefix(&hidden_name).tempdir_in(os::temporary_directory()).at(output)?.keep()
            }
            false => output.with_file_name(hidden_name),
        };
        let lock = loop {
            if let Some(lock) = try_lock(&directory).at(output)? {
                break lock;
            }
            std::thread::sleep(LOCK_INTERVAL);
            check_cancelled()?;
        };
        let scratch = Self {
            image: directory.join(IMAGE_DIRECTORY).join(name),
            output: output.clone(),
            has_placeholder: invocation.may_remove_output && output.is_file() && !is_special(output),
            paths: ScratchPaths::new(&directory, invocation.unnamed_lto_object),
            directory,
            _lock: lock,
        };
        scratch.clear(|_| false)?;
        Ok(scratch)
    }

    fn clear(&self, keeps: impl Fn(&[u8]) -> bool) -> Result<(), FileError> {
        for entry in self.directory.read_dir().at(&self.directory)? {
            let entry = entry.at(&self.directory)?;
            let path = entry.path();
            if !keeps(entry.file_name().as_encoded_bytes()) {
                let is_directory = entry.file_type().at(&path)?.is_dir();
                if is_directory { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }.at(&path)?;
            }
        }
        fs::create_dir(directory_of(&self.image)).at(&self.output)
    }

    /// Removes the files of the last run, so that the next writes into none that is mapped.
    pub fn prepare_for_run(&self) -> Result<(), FileError> {
        self.clear(|name| name.starts_with(CACHE.as_bytes()))?;
        if self.has_placeholder {
            fs::write(&self.image, PLACEHOLDER).at(&self.output)?;
        }
        Ok(())
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn paths(&self) -> &ScratchPaths {
        &self.paths
    }

    /// Where the linker is told to write.
    pub fn image(&self) -> &Path {
        &self.image
    }

    /// What the linker has written there. For Windows, some add `.exe`.
    pub fn written_output(&self) -> Option<PathBuf> {
        let is_placeholder = |path: &Path, size| {
            self.has_placeholder
                && size == PLACEHOLDER.len() as u64
                && fs::read(path).is_ok_and(|bytes| bytes == PLACEHOLDER)
        };
        let is_written = |path: &PathBuf| path.metadata().is_ok_and(|file| !is_placeholder(path, file.len()));
        [self.image.clone(), self.image.with_added_extension("exe")].into_iter().find(is_written)
    }

    /// The name that the linker would have given that file.
    pub fn destination(&self) -> PathBuf {
        match self.written_output() {
            Some(written) if written != self.image => self.output.with_added_extension("exe"),
            _ => self.output.clone(),
        }
    }

    pub fn linker_removed_output(&self) -> bool {
        self.has_placeholder && !self.image.exists()
    }

    /// None unless the linker has written a linked image.
    pub fn map_image<'f>(&self, files: &'f Files) -> Result<Option<&'f [u8]>, FileError> {
        let Some(path) = self.written_output() else { return Ok(None) };
        let bytes = files.map(&path)?;
        let is_image = match FileKind::of(bytes) {
            FileKind::MachO | FileKind::Pe => true,
            FileKind::Elf => !object::File::parse(bytes).is_ok_and(|file| file.kind() == ObjectKind::Relocatable),
            _ => false,
        };
        Ok(is_image.then_some(bytes))
    }

    /// The contents of a file that the linker may have written.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, FileError> {
        let path = self.path(name);
        path.exists().then(|| fs::read(&path).at(&path)).transpose()
    }

    /// Makes a new file.
    pub fn write(&self, name: &str, contents: &Edits) -> Result<PathBuf, FileError> {
        let path = self.path(name);
        write_new(&path, contents).at(&self.output)?;
        Ok(path)
    }

    /// The path of the finished image: a new file with these contents, or without any the linker's own.
    ///
    /// The linker's file is never changed. macOS remembers the signature of a file that has been mapped, and would kill
    /// the program.
    pub fn finished_image(&self, contents: Option<&Edits>) -> Result<PathBuf, FileError> {
        let linked = self.written_output().ok_or_else(|| io::Error::other("it has vanished")).at(&self.output)?;
        let Some(contents) = contents else { return Ok(linked) };
        let path = self.write(FINISHED_IMAGE, contents)?;
        fs::set_permissions(&path, linked.metadata().at(&self.output)?.permissions()).at(&self.output)?;
        Ok(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed is cleared by the next link.
        _ = fs::remove_dir_all(&self.directory);
    }
}

/// Makes the directory and locks it. None if another link has it.
fn try_lock(directory: &Path) -> io::Result<Option<DirectoryLock>> {
    match fs::create_dir(directory) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    if directory.is_symlink() || directory.is_file() {
        return Err(io::Error::other(format!("{} is in the way", directory.display())));
    }
    DirectoryLock::try_new(directory)
}

fn write_new(path: &Path, contents: &Edits) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    for (offset, bytes) in &contents.writes {
        file.seek(SeekFrom::Start(offset.0))?;
        file.write_all(bytes)?;
    }
    file.set_len(contents.size)
}
