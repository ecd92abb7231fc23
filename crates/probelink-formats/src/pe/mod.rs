//! Windows images, and the replacement of their discardable sections.

#[cfg(feature = "images")]
mod rewrite;

use object::pe::{ImageDosHeader, ImageFileHeader, ImageSectionHeader};
use object::read::coff::{CoffHeader, SectionTable, SymbolTable};
#[cfg(feature = "images")]
pub use rewrite::discardable_object;

use crate::Result;

/// A PE image of either width.
pub struct Pe<'a> {
    bytes: &'a [u8],
    header: &'a ImageFileHeader,
    sections: SectionTable<'a>,
    symbols: SymbolTable<'a>,
}

/// Where the file header starts, after the signature.
fn header_offset(bytes: &[u8]) -> Result<usize> {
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

/// The weak function whose own code has the symbol `name`. COFF has no weak definitions, so clang writes an undefined
/// `f` that falls back on `.weak.f.default.SOMETHING`.
pub fn weak_default_of(name: &[u8]) -> Option<&[u8]> {
    let rest = name.strip_prefix(b".weak.")?;
    Some(&rest[..memchr::memmem::find(rest, b".default")?])
}
