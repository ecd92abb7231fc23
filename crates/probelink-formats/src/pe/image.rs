//! The headers of a Windows image.

use object::pe::{ImageDosHeader, ImageFileHeader, ImageSectionHeader};
use object::read::coff::{CoffHeader, SectionTable, SymbolTable};

use crate::error::Result;

/// A PE image of either width.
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

    fn find(&self, name: &str) -> Option<&'a ImageSectionHeader> {
        self.sections.section_by_name(self.symbols.strings(), name.as_bytes()).map(|(_, header)| header)
    }

    /// The contents of the section called `name`, without the padding of the file.
    pub fn section_named(&self, name: &str) -> Result<Option<&'a [u8]>> {
        Ok(self.find(name).map(|header| header.pe_data(self.bytes)).transpose()?)
    }
}
