//! The file formats under probelink, with no I/O.
//!
//! This crate serves the other probelink crates. To embed the pass in a linker, use `probelink`.

pub mod archive;
pub mod bitcode;
pub mod dxil;
mod edits;
pub mod elf;
#[cfg(feature = "images")]
mod empty;
pub mod fat;
mod kind;
pub mod macho;
pub mod pe;
pub mod stapsdt;

pub use edits::Edits;
#[cfg(feature = "images")]
pub use empty::empty_input_like;
pub use kind::FileKind;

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

type Result<T> = std::result::Result<T, FormatError>;

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(FormatError(message.into()))
}

/// `size` bytes of a file from `offset`. `what` names them if they are not there.
fn slice<'a>(file: &'a [u8], offset: u64, size: u64, what: &str) -> Result<&'a [u8]> {
    let bytes = || file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?);
    match size {
        0 => Ok(&[]),
        _ => bytes().ok_or_else(|| FormatError(format!("cut or damaged file: {what} ends past the end of the file"))),
    }
}

/// The bytes before the first NUL.
fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
