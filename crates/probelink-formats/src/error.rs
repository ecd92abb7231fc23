//! What is wrong with a file.

/// Bytes that do not follow their format, or an edit that the format does not allow.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(String);

impl FormatError {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl From<object::Error> for FormatError {
    fn from(error: object::Error) -> Self {
        Self(format!("cut or damaged file: {error}"))
    }
}

impl From<scroll::Error> for FormatError {
    fn from(error: scroll::Error) -> Self {
        Self(format!("cut or damaged file: {error}"))
    }
}

impl From<goblin::error::Error> for FormatError {
    fn from(error: goblin::error::Error) -> Self {
        Self(format!("cut or damaged file: {error}"))
    }
}

pub(crate) type Result<T> = std::result::Result<T, FormatError>;

pub(crate) fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(FormatError(message.into()))
}
