//! A copy of an image with new contents for sections that are not loaded.
//!
//! Linkers put those sections last in the file. So they are packed again from the first change on, and no address moves.

use std::borrow::Cow;

use goblin::elf::header::Header;
use goblin::elf::section_header::{
    SHF_ALLOC, SHN_LORESERVE, SHT_NOBITS, SHT_PROGBITS, SHT_REL, SHT_RELA, SectionHeader,
};
use probelink_comdat::{Address, Offset, SectionIndex};
use scroll::Pwrite;

use crate::bytes::slice;
use crate::edits::Edits;
use crate::elf::headers::Headers;
use crate::error::{Result, fail};

/// Collects changes to a linked image, and gives the new file.
#[derive(Debug)]
pub struct ImageEditor<'a> {
    headers: Headers<'a>,
    /// One for each section.
    contents: Vec<Cow<'a, [u8]>>,
    /// The file offset of the first section that has changed.
    first_change: Option<u64>,
    overwrites: Vec<(Offset, Cow<'a, [u8]>)>,
}

impl<'a> ImageEditor<'a> {
    /// Starts editing.
    pub fn new(image: &'a [u8]) -> Result<Self> {
        let headers = Headers::parse(image)?;
        let contents = headers.sections.iter().map(|section| headers.contents(section).map(Cow::Borrowed));
        Ok(Self { contents: contents.collect::<Result<_>>()?, headers, first_change: None, overwrites: Vec::new() })
    }

    /// Whether the new file would differ from the image.
    pub fn is_changed(&self) -> bool {
        self.first_change.is_some() || !self.overwrites.is_empty()
    }

    /// Gives a section new contents, as they are to be stored.
    pub fn replace_section(&mut self, index: SectionIndex, stored: Cow<'a, [u8]>) -> Result<()> {
        let Some(section) = self.headers.sections.get_mut(index.0 as usize) else {
            return fail("there is no such section");
        };
        if self.contents[index.0 as usize] != stored {
            section.sh_size = stored.len() as u64;
            self.first_change = Some(section.sh_offset.min(self.first_change.unwrap_or(u64::MAX)));
            self.contents[index.0 as usize] = stored;
        }
        Ok(())
    }

    /// Adds an empty section that is not loaded.
    pub fn add_section(&mut self, name: &str) -> Result<SectionIndex> {
        let count = self.headers.sections.len();
        if count == 0 || count + 1 >= SHN_LORESERVE as usize {
            return fail("no section can be added");
        }
        let mut names = self.contents[self.headers.names_index].to_vec();
        self.headers.sections.push(SectionHeader {
            sh_name: names.len(),
            sh_type: SHT_PROGBITS,
            sh_offset: self.headers.bytes.len() as u64,
            sh_addralign: 1,
            ..Default::default()
        });
        self.contents.push(Cow::default());
        names.extend(name.bytes().chain([0]));
        self.replace_section(SectionIndex(self.headers.names_index as u32), names.into())?;
        Ok(SectionIndex(count as u32))
    }

    /// Adds an empty section at the image's first code, and gives its address.
    pub fn add_marker(&mut self, name: &str) -> Result<Address> {
        let mut sections = self.headers.sections.iter();
        let Some(code) = sections.find(|section| section.is_executable() && section.sh_size > 0).cloned() else {
            return fail("it has no code");
        };
        let index = self.add_section(name)?;
        let marker = &mut self.headers.sections[index.0 as usize];
        marker.sh_flags = SHF_ALLOC.into();
        marker.sh_addr = code.sh_addr;
        marker.sh_offset = code.sh_offset;
        Ok(Address(code.sh_addr))
    }

    /// The sections that hold relocations for `target`, in any encoding.
    pub fn relocation_sections(&self, target: SectionIndex) -> Vec<SectionIndex> {
        const SHT_CREL: u32 = 0x4000_0014;
        let is_for_target = |section: &SectionHeader| {
            matches!(section.sh_type, SHT_REL | SHT_RELA | SHT_CREL) && section.sh_info == target.0
        };
        let sections = (0..).map(SectionIndex).zip(&self.headers.sections);
        sections.filter(|(_, section)| is_for_target(section)).map(|(index, _)| index).collect()
    }

    /// Changes bytes of a loaded section.
    pub fn overwrite(&mut self, offset: Offset, bytes: Vec<u8>) {
        self.overwrites.push((offset, bytes.into()));
    }

    /// The header before `size` bytes that zlib has compressed, in a section with `SHF_COMPRESSED`.
    pub fn zlib_header(&self, size: u64) -> Vec<u8> {
        zlib_header(&self.headers, size)
    }

    /// What to write into an empty file. Nothing large is copied.
    pub fn finish(self) -> Result<Edits<'a>> {
        let Self { headers, mut contents, first_change, overwrites } = self;
        let Headers { bytes, file, context, mut sections, .. } = headers;
        let Some(start) = first_change else {
            let writes = [(Offset(0), bytes.into())].into_iter().chain(overwrites).collect();
            return Ok(Edits { size: bytes.len() as u64, writes });
        };
        let mut moved: Vec<usize> = (1..sections.len()).filter(|&index| sections[index].sh_offset >= start).collect();
        moved.retain(|&index| sections[index].sh_type != SHT_NOBITS);
        moved.sort_by_key(|&index| sections[index].sh_offset);
        let mut writes = vec![(Offset(0), Cow::Borrowed(slice(bytes, 0, start, "a section")?))];
        let mut end = start;
        for index in moved {
            let section = &mut sections[index];
            if section.is_alloc() && section.sh_size == 0 {
                continue;
            }
            if section.is_alloc() {
                return fail("a section of probes is loaded, or comes before a loaded one, so its size cannot change");
            }
            section.sh_offset = end.next_multiple_of(section.sh_addralign.clamp(1, 1 << 16));
            end = section.sh_offset + section.sh_size;
            writes.push((Offset(section.sh_offset), std::mem::take(&mut contents[index])));
        }

        let e_shoff = end.next_multiple_of(8);
        let e_shnum = if file.e_shnum == 0 { 0 } else { sections.len() as u16 };
        let mut header = vec![0; Header::size(context)];
        header.pwrite_with(Header { e_shoff, e_shnum, ..file }, 0, context.le)?;
        let stride = SectionHeader::size(context);
        let mut table = vec![0; stride * sections.len()];
        for (index, section) in sections.into_iter().enumerate() {
            table.pwrite_with(section, index * stride, context)?;
        }
        let size = e_shoff + table.len() as u64;
        writes.extend([(Offset(0), header.into()), (Offset(e_shoff), table.into())]);
        writes.extend(overwrites);
        Ok(Edits { size, writes })
    }
}

pub(crate) fn zlib_header(headers: &Headers, size: u64) -> Vec<u8> {
    const ZLIB: u64 = 1;
    // Each field with its width: the format, padding in a wide file, the size and the alignment.
    let fields: &[(u64, usize)] = if headers.context.is_big() {
        &[(ZLIB, 4), (0, 4), (size, 8), (1, 8)]
    } else {
        &[(ZLIB, 4), (size, 4), (1, 4)]
    };
    let mut header = Vec::new();
    for &(value, width) in fields {
        match headers.context.is_little_endian() {
            true => header.extend(&value.to_le_bytes()[..width]),
            false => header.extend(&value.to_be_bytes()[8 - width..]),
        }
    }
    header
}
