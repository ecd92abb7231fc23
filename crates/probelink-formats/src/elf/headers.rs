//! The file header and the section headers, in a form that can be changed and written back.

use goblin::container::Ctx;
use goblin::elf::header::Header;
use goblin::elf::section_header::{SHN_XINDEX, SHT_NOBITS, SectionHeader};
use scroll::Pread;

use crate::bytes::{slice, until_nul};
use crate::error::{Result, fail};

/// Those of a file of either width and byte order.
#[derive(Debug, Clone)]
pub(crate) struct Headers<'a> {
    pub bytes: &'a [u8],
    pub file: Header,
    pub context: Ctx,
    pub sections: Vec<SectionHeader>,
    /// The section that holds the names of sections.
    pub names_index: usize,
    pub names: &'a [u8],
}

impl<'a> Headers<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file: Header = bytes.pread(0)?;
        let context = Ctx::new(file.container()?, file.endianness()?);
        let mut headers = Self { bytes, file, context, sections: Vec::new(), names_index: 0, names: &[] };
        if file.e_shoff == 0 {
            return Ok(headers);
        }
        // Counts that outgrow their 16 bits are kept in the first section header.
        let stride = SectionHeader::size(context);
        let first: SectionHeader =
            slice(bytes, file.e_shoff, stride as u64, "the section table")?.pread_with(0, context)?;
        let count = if file.e_shnum == 0 { first.sh_size } else { file.e_shnum.into() };
        let table = slice(bytes, file.e_shoff, count.saturating_mul(stride as u64), "the section table")?;
        for entry in table.chunks(stride) {
            headers.sections.push(entry.pread_with(0, context)?);
        }
        headers.names_index =
            if u32::from(file.e_shstrndx) == SHN_XINDEX { first.sh_link as usize } else { file.e_shstrndx.into() };
        headers.names = headers.strings(headers.names_index)?;
        Ok(headers)
    }

    pub fn name(&self, section: &SectionHeader) -> &'a [u8] {
        until_nul(self.names.get(section.sh_name..).unwrap_or(&[]))
    }

    /// The bytes of a section; none for a zero-filled one.
    pub fn contents(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        let size = if section.sh_type == SHT_NOBITS { 0 } else { section.sh_size };
        slice(self.bytes, section.sh_offset, size, "a section")
    }

    /// The string table that is section `index`.
    pub fn strings(&self, index: usize) -> Result<&'a [u8]> {
        match self.sections.get(index) {
            Some(section) => self.contents(section),
            None => fail("cut or damaged file: a string table's index is out of range"),
        }
    }
}
