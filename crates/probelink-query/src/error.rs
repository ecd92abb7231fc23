//! Why a question has no answer.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A failure to open or query an image.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read.
    #[error(transparent)]
    File(#[from] probelink_files::FileError),
    /// The image or its debug information is damaged, or not of a kind that can answer.
    #[error("{}: {cause}", path.display())]
    Image {
        /// The image.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
}

/// A cause that does not name its image yet.
#[derive(Debug, Clone)]
pub(crate) struct Cause(pub String);

impl Cause {
    pub fn of(self, path: &Path) -> Error {
        Error::Image { path: path.to_owned(), cause: self.0 }
    }

    pub fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}

impl From<gimli::Error> for Cause {
    fn from(error: gimli::Error) -> Self {
        Self(format!("damaged debug information: {error}"))
    }
}

impl From<object::Error> for Cause {
    fn from(error: object::Error) -> Self {
        Self::new(probelink_formats::FormatError::from(error))
    }
}

impl From<probelink_formats::FormatError> for Cause {
    fn from(error: probelink_formats::FormatError) -> Self {
        Self::new(error)
    }
}

impl From<probelink_files::FileError> for Cause {
    fn from(error: probelink_files::FileError) -> Self {
        Self::new(error)
    }
}

pub(crate) type Fallible<T> = Result<T, Cause>;
