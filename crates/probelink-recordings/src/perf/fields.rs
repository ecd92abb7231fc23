//! The fields of perf's structures, in the byte order of the machine that has recorded.

use crate::error::Error;

pub const FORMAT: &str = "perf recording";

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::damaged(FORMAT, cause)
}

/// What is left to read of a structure.
pub struct Fields<'b> {
    pub bytes: &'b [u8],
    pub is_big_endian: bool,
}

impl<'b> Fields<'b> {
    /// The next `count` items of `size` bytes.
    pub fn take(&mut self, count: u64, size: u64) -> Result<&'b [u8], Error> {
        let length = usize::try_from(count.saturating_mul(size)).unwrap_or(usize::MAX);
        self.bytes.split_off(..length).ok_or_else(|| damaged("a count or a size reaches past its record"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(1, N as u64)?);
        if self.is_big_endian {
            array.reverse();
        }
        Ok(array)
    }

    pub fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Error> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_le_bytes)
    }
}
