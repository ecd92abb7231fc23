//! The numbers and parts of a shader, with their bounds checked.

use crate::bytes::slice;
use crate::error::{FormatError, Result};

pub(super) fn damaged(what: &str) -> FormatError {
    FormatError::new(format!("cut or damaged shader: {what}"))
}

/// The little-endian number at `offset`.
pub(super) fn word(bytes: &[u8], offset: usize) -> Result<usize> {
    let field = bytes.get(offset..).and_then(|rest| rest.first_chunk()).ok_or_else(|| damaged("a header is cut"))?;
    Ok(u32::from_le_bytes(*field) as usize)
}

pub(super) fn part_of<'a>(bytes: &'a [u8], offset: usize, size: usize, what: &str) -> Result<&'a [u8]> {
    slice(bytes, offset as u64, size as u64, what)
}
