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

use crate::command::invocation::Invocation;
use crate::error::Error;
use crate::output::scratch_paths::{IMAGE_DIRECTORY, ScratchPaths};
use crate::output::watch::{OutputWatch, possible_images};

pub(crate) const MAP: &str = "map";
pub(crate) const DEPENDENCY_FILE: &str = "dependencies";
/// Files whose names start so are kept from one run of the linker to the next.
pub(crate) const CACHE: &str = "cache";
const FINISHED_IMAGE: &str = "finished";
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Scratch {
    directory: PathBuf,
    /// The linker's image. It has the real output's file name, which linkers put into images.
    image: PathBuf,
    output: PathBuf,
    /// Whether the linker writes to the real output, from where its image is moved here at once.
    is_in_place: bool,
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
        check_cancelled()?;
        let name = output.file_name().ok_or_else(|| io::Error::other("not a file name")).at(output)?;
        let hidden_name = format!(".probelink-{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes()));
        let directory = match is_special(output) {
            true => {
                tempfile::Builder::new().prefix(&hidden_name).tempdir_in(os::temporary_directory()).at(output)?.keep()
            }
            // The linker would look for a relative path in its own working directory.
            false if invocation.working_directory.is_some() => {
                std::path::absolute(output.with_file_name(hidden_name)).at(output)?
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
            is_in_place: false,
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
        self.clear(|name| name.starts_with(CACHE.as_bytes()))
    }

    pub fn have_linker_write_in_place(&mut self) {
        self.is_in_place = !is_special(&self.output);
    }

    pub fn is_in_place(&self) -> bool {
        self.is_in_place
    }

    /// Moves in the image that the linker has written to the real output.
    pub fn take_image(&self, image: OutputWatch) -> Result<(), FileError> {
        image.move_to(directory_of(&self.image))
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
    pub fn linker_output(&self) -> &Path {
        if self.is_in_place { &self.output } else { &self.image }
    }

    /// Where its image is after the run.
    pub fn image(&self) -> &Path {
        &self.image
    }

    /// The place for an image with all of its symbols, if the user's is to have fewer.
    pub fn image_with_symbols(&self) -> PathBuf {
        self.path("symbols").join(self.image.file_name().unwrap_or("image".as_ref()))
    }

    /// The file that the linker has written as its output.
    pub fn written_output(&self) -> Option<PathBuf> {
        possible_images(&self.image).into_iter().find(|path| path.exists())
    }

    /// The name that the linker would have given that file.
    pub fn destination(&self) -> PathBuf {
        match self.written_output() {
            Some(written) if written != self.image => self.output.with_added_extension("exe"),
            _ => self.output.clone(),
        }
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
