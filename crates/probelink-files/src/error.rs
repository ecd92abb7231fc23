//! Errors that name their file.

use std::io;
use std::path::{Path, PathBuf};

use probelink_formats::FormatError;

/// A file that cannot be read, understood or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: io::Error,
}

/// Names the file in an error.
pub trait At<T> {
    /// The error, as one of `path`.
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError { path: path.to_owned(), cause })
    }
}

impl<T> At<T> for Result<T, FormatError> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause)).at(path)
    }
}
