//! Notices the image of a linker that writes to the real output, and removes it unless it is wanted.
//!
//! Such an image has its name before anyone has looked at its probes. If the link then fails, it must not stay.

use std::fs;
use std::path::{Path, PathBuf};

use probelink_files::os::{FileStamp, was_killed};
use probelink_files::{At, FileError, put_in_place};

use crate::error::Error;

/// The paths that a linker may write for this output. For Windows, some add `.exe`.
pub(crate) fn possible_images(output: &Path) -> [PathBuf; 2] {
    [output.to_owned(), output.with_added_extension("exe")]
}

/// None unless there is a regular file.
fn stamp_of(path: &Path) -> Option<FileStamp> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    FileStamp::of(path, &file).ok()
}

struct WatchedFile {
    path: PathBuf,
    before: Option<FileStamp>,
}

/// Made before the linker runs. Dropping it removes what the linker has written.
#[derive(Default)]
pub(crate) struct OutputWatch(Vec<WatchedFile>);

impl OutputWatch {
    pub fn new(output: &Path) -> Self {
        let mut watch = Self::default();
        watch.add(output);
        watch
    }

    pub fn add(&mut self, output: &Path) {
        if self.0.iter().all(|file| file.path != output) {
            self.0.extend(possible_images(output).map(|path| WatchedFile { before: stamp_of(&path), path }));
        }
    }

    /// Leaves the image where it is, and watches nothing from now on.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    fn written(&self) -> impl Iterator<Item = &Path> {
        let is_written = |file: &&WatchedFile| stamp_of(&file.path).is_some_and(|now| Some(now) != file.before);
        self.0.iter().filter(is_written).map(|file| &*file.path)
    }

    /// None if the linker has written nothing, or too soon after the last link for the file system to show it.
    pub fn new_image(&self) -> Option<&Path> {
        self.written().next()
    }

    /// Leaves the image where it is.
    pub fn keep(mut self) {
        self.forget();
    }

    /// Passes on the result of a link that seems to have no probes. What the linker leaves when it reports a failure
    /// stays, as it would without us. What it leaves when it is killed does not.
    pub fn after_users_run<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        if matches!(result, Err(Error::LinkerFailed(status)) if !was_killed(status)) {
            self.forget();
        }
        result
    }

    /// Moves the image into `directory`, under the same name.
    pub fn move_to(self, directory: &Path) -> Result<(), FileError> {
        for path in self.written() {
            let to = directory.join(path.file_name().unwrap_or(path.as_os_str()));
            // A linker that has written through a symbolic link has left the image somewhere else.
            if path.is_symlink() { fs::copy(path, to).map(drop) } else { put_in_place(path, &to) }.at(path)?;
        }
        self.keep();
        Ok(())
    }
}

impl Drop for OutputWatch {
    fn drop(&mut self) {
        for path in self.written() {
            // The link is failing already, with a better reason than this could give.
            _ = fs::remove_file(path);
        }
    }
}
