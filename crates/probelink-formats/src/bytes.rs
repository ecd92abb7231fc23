//! Parts of a file, with their bounds checked.

use crate::error::{FormatError, Result};

/// `size` bytes of a file from `offset`. `what` names them if they are not there.
pub(crate) fn slice<'a>(file: &'a [u8], offset: u64, size: u64, what: &str) -> Result<&'a [u8]> {
    let bytes = || file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?);
    match size {
        0 => Ok(&[]),
        _ => bytes()
            .ok_or_else(|| FormatError::new(format!("cut or damaged file: {what} ends past the end of the file"))),
    }
}

/// The bytes before the first NUL.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
