//! The file header, the program headers and the section headers, in a form that can be changed and written back.

use goblin::container::Ctx;
use goblin::elf::header::Header;
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use goblin::elf::section_header::{SHF_TLS, SHN_XINDEX, SHT_NOBITS, SHT_NULL, SectionHeader};
use scroll::Pread;

use crate::bytes::{slice, until_nul};
use crate::error::{Result, fail};

#[derive(Debug, Clone)]
pub(crate) struct Section<'a> {
    pub header: SectionHeader,
    pub name: &'a [u8],
    /// As the original file has them. There are none for zero-filled data.
    pub contents: &'a [u8],
}

impl Section<'_> {
    pub fn is_zero_filled(&self) -> bool {
        self.header.sh_type == SHT_NOBITS
    }

    /// Whether it takes up memory of a segment. Zero-filled thread-local data is only a pattern for other memory.
    pub fn takes_memory(&self) -> bool {
        self.header.is_alloc() && !(self.is_zero_filled() && self.header.sh_flags & u64::from(SHF_TLS) != 0)
    }

    pub fn end_address(&self) -> u64 {
        self.header.sh_addr.saturating_add(self.header.sh_size)
    }
}

/// Those of a file of either width and byte order.
#[derive(Debug, Clone)]
pub(crate) struct Headers<'a> {
    pub file: Header,
    pub context: Ctx,
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<Section<'a>>,
    /// The section that holds the names of sections.
    pub names_index: usize,
}

fn read_segments(bytes: &[u8], file: &Header, context: Ctx) -> Result<Vec<ProgramHeader>> {
    let stride = ProgramHeader::size(context);
    if file.e_phnum > 0 && usize::from(file.e_phentsize) != stride {
        return fail("cut or damaged file: its program headers have an unknown size");
    }
    let table = slice(bytes, file.e_phoff, u64::from(file.e_phnum) * stride as u64, "the table of segments")?;
    table.chunks(stride).map(|entry| Ok(entry.pread_with(0, context)?)).collect()
}

fn read_sections<'a>(bytes: &'a [u8], file: &Header, context: Ctx) -> Result<Vec<Section<'a>>> {
    if file.e_shoff == 0 {
        return Ok(Vec::new());
    }
    let stride = SectionHeader::size(context);
    if usize::from(file.e_shentsize) != stride {
        return fail("cut or damaged file: its section headers have an unknown size");
    }
    // Counts that outgrow their 16 bits are kept in the first section header.
    let first: SectionHeader =
        slice(bytes, file.e_shoff, stride as u64, "the section table")?.pread_with(0, context)?;
    let count = if file.e_shnum == 0 { first.sh_size } else { file.e_shnum.into() };
    let mut sections = Vec::new();
    for entry in slice(bytes, file.e_shoff, count.saturating_mul(stride as u64), "the section table")?.chunks(stride) {
        let header: SectionHeader = entry.pread_with(0, context)?;
        let size = if matches!(header.sh_type, SHT_NOBITS | SHT_NULL) { 0 } else { header.sh_size };
        sections.push(Section { contents: slice(bytes, header.sh_offset, size, "a section")?, name: b"", header });
    }
    Ok(sections)
}

impl<'a> Headers<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file: Header = bytes.pread(0)?;
        let context = Ctx::new(file.container()?, file.endianness()?);
        let segments = read_segments(bytes, &file, context)?;
        let mut sections = read_sections(bytes, &file, context)?;
        let names_index = match sections.first() {
            Some(first) if u32::from(file.e_shstrndx) == SHN_XINDEX => first.header.sh_link as usize,
            _ => file.e_shstrndx.into(),
        };
        if !sections.is_empty() {
            let Some(&Section { contents: names, .. }) = sections.get(names_index) else {
                return fail("cut or damaged file: a string table's index is out of range");
            };
            for section in &mut sections {
                section.name = until_nul(names.get(section.header.sh_name..).unwrap_or(&[]));
            }
        }
        Ok(Self { file, context, segments, sections, names_index })
    }

    pub fn loaded_segments(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(|segment| segment.p_type == PT_LOAD)
    }

    /// The position of the loaded segment whose memory holds `address`.
    pub fn segment_at(&self, address: u64) -> Option<usize> {
        self.segments.iter().position(|it| it.p_type == PT_LOAD && address.wrapping_sub(it.p_vaddr) < it.p_memsz)
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// Where the program headers end in the file.
    pub fn end_of_segment_table(&self) -> u64 {
        let size = (self.segments.len() * ProgramHeader::size(self.context)) as u64;
        if size == 0 { 0 } else { self.file.e_phoff + size }
    }

    /// The same for the section headers.
    pub fn end_of_section_table(&self) -> u64 {
        self.file.e_shoff + (self.sections.len() * SectionHeader::size(self.context)) as u64
    }
}
