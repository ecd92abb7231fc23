//! Why a recording cannot be read.

use std::fmt::Display;
use std::io;

use probelink_query::profile::SampleError;

/// It does not name the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading has failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is text, and a line of it is no sample.
    #[error(transparent)]
    Text(#[from] SampleError),
    /// It is cut or damaged.
    #[error("cut or damaged {format}: {cause}")]
    Damaged {
        /// What it claims to be.
        format: &'static str,
        /// What is wrong.
        cause: String,
    },
    /// It is whole, and no profile can be made of it.
    #[error("{0}")]
    Unsuitable(String),
}

impl Error {
    pub(crate) fn damaged(format: &'static str, cause: impl Display) -> Self {
        Self::Damaged { format, cause: cause.to_string() }
    }
}
