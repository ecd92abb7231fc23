//! The headers of a Windows image.

use object::pe::{ImageDosHeader, ImageFileHeader};
use object::read::coff::{CoffHeader, SectionTable, SymbolTable};

use crate::error::Result;

/// A PE image of either width.
#[cfg_attr(not(feature = "images"), expect(dead_code, reason = "only rewriting reads most fields"))]
pub struct Pe<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) header: &'a ImageFileHeader,
    pub(super) sections: SectionTable<'a>,
    pub(super) symbols: SymbolTable<'a>,
}

/// Where the file header starts, after the signature.
pub(super) fn header_offset(bytes: &[u8]) -> Result<usize> {
    Ok(ImageDosHeader::parse(bytes)?.nt_headers_offset() as usize + 4)
}

impl<'a> Pe<'a> {
    /// Parses the headers.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut offset = header_offset(bytes)? as u64;
        let header = ImageFileHeader::parse(bytes, &mut offset)?;
        Ok(Self { bytes, header, sections: header.sections(bytes, offset)?, symbols: header.symbols(bytes)? })
    }

    /// Its machine type.
    pub fn machine(&self) -> u16 {
        self.header.machine().0
    }
}
