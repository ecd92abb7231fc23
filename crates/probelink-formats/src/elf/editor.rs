//! A copy of an image with new contents for sections that are not loaded, and with longer segments.
//!
//! Linkers put those sections last in the file. So they are packed again from the first change on. No address moves.

use std::borrow::Cow;
use std::ops::Range;

use goblin::elf::header::Header;
use goblin::elf::program_header::{PF_W, PT_LOAD, ProgramHeader};
use goblin::elf::section_header::{
    SHF_ALLOC, SHF_WRITE, SHN_LORESERVE, SHT_NOBITS, SHT_NOTE, SHT_PROGBITS, SHT_REL, SHT_RELA, SectionHeader,
};
use probelink_comdat::{Address, Offset, SectionIndex};
use scroll::Pwrite;

use crate::edits::Edits;
use crate::elf::headers::Headers;
use crate::elf::segments::{Gap, end_before_own_page, place_zero_filled, segment_at, store_up_to, takes_memory};
use crate::error::{Result, fail};

/// The section that holds what a segment has gained beyond its own.
const PADDING: &str = ".probelink.padding";

/// Collects changes to a linked image, and gives the new file.
#[derive(Debug)]
pub struct ImageEditor<'a> {
    headers: Headers<'a>,
    segments: Vec<ProgramHeader>,
    /// One for each section.
    contents: Vec<Cow<'a, [u8]>>,
    /// The old file, in pieces, each at its new offset.
    pieces: Vec<(Offset, &'a [u8])>,
    /// The file offset from which sections are packed again.
    first_change: Option<u64>,
    overwrites: Vec<(Offset, Cow<'a, [u8]>)>,
}

impl<'a> ImageEditor<'a> {
    /// Starts editing.
    pub fn new(image: &'a [u8]) -> Result<Self> {
        let headers = Headers::parse(image)?;
        let Header { e_phoff, e_phnum, .. } = headers.file;
        let contents = headers.sections.iter().map(|section| headers.contents(section).map(Cow::Borrowed));
        Ok(Self {
            segments: ProgramHeader::parse(image, e_phoff as usize, e_phnum.into(), headers.context)?,
            contents: contents.collect::<Result<_>>()?,
            pieces: vec![(Offset(0), image)],
            headers,
            first_change: None,
            overwrites: Vec::new(),
        })
    }

    /// Whether the new file would differ from the image.
    pub fn is_changed(&self) -> bool {
        self.first_change.is_some() || !self.overwrites.is_empty()
    }

    fn repack_from(&mut self, offset: u64) {
        self.first_change = Some(self.first_change.map_or(offset, |first| first.min(offset)));
    }

    fn file_size(&self) -> u64 {
        self.pieces.last().map_or(0, |(offset, bytes)| offset.0 + bytes.len() as u64)
    }

    /// Gives a section new contents, as they are to be stored.
    pub fn replace_section(&mut self, index: SectionIndex, stored: Cow<'a, [u8]>) -> Result<()> {
        let Some(section) = self.headers.sections.get_mut(index.0 as usize) else {
            return fail("there is no such section");
        };
        if self.contents[index.0 as usize] != stored {
            section.sh_size = stored.len() as u64;
            // `readelf -n` fails on a section of notes that has none.
            if stored.is_empty() && section.sh_type == SHT_NOTE {
                section.sh_type = SHT_PROGBITS;
            }
            let offset = section.sh_offset;
            self.repack_from(offset);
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
        let sh_name = self.add_name(name)?;
        let sh_offset = self.file_size();
        self.headers.sections.push(SectionHeader {
            sh_name,
            sh_type: SHT_PROGBITS,
            sh_offset,
            sh_addralign: 1,
            ..Default::default()
        });
        self.contents.push(Cow::default());
        Ok(SectionIndex(count as u32))
    }

    fn add_name(&mut self, name: &str) -> Result<usize> {
        let mut names = self.contents[self.headers.names_index].to_vec();
        let start = names.len();
        names.extend(name.bytes().chain([0]));
        self.replace_section(SectionIndex(self.headers.names_index as u32), names.into())?;
        Ok(start)
    }

    /// Adds a section of zeros that the file already holds for a segment.
    fn add_loaded_section(&mut self, name: &str, segment: usize, address: u64, size: u64) -> Result<()> {
        let index = self.add_section(name)?;
        let segment = &self.segments[segment];
        let section = &mut self.headers.sections[index.0 as usize];
        section.sh_flags = (SHF_ALLOC | if segment.p_flags & PF_W == 0 { 0 } else { SHF_WRITE }).into();
        section.sh_addr = address;
        section.sh_offset = segment.p_offset + (address - segment.p_vaddr);
        section.sh_size = size;
        Ok(())
    }

    fn section_at(&self, Address(address): Address) -> Option<&SectionHeader> {
        self.headers.sections.iter().find(|it| takes_memory(it) && address.wrapping_sub(it.sh_addr) < it.sh_size)
    }

    /// Adds an empty section at the start of the one that holds `address`, and gives its own address.
    pub fn add_marker(&mut self, name: &str, address: Address) -> Result<Address> {
        let (Some(holder), Some(segment)) = (self.section_at(address), segment_at(&self.segments, address.0)) else {
            return fail(format!("nothing is loaded at {address}"));
        };
        let ProgramHeader { p_vaddr, p_filesz, .. } = self.segments[segment];
        let start = if holder.sh_addr.wrapping_sub(p_vaddr) < p_filesz { holder.sh_addr } else { p_vaddr };
        self.add_loaded_section(name, segment, start, 0)?;
        Ok(Address(start))
    }

    /// Like [`add_marker`](Self::add_marker), and any section of the same name gets `.old` after it.
    pub fn replace_marker(&mut self, name: &str, address: Address) -> Result<Address> {
        for index in 0..self.headers.sections.len() {
            if self.headers.name(&self.headers.sections[index]) == name.as_bytes() {
                self.headers.sections[index].sh_name = self.add_name(&format!("{name}.old"))?;
            }
        }
        self.add_marker(name, address)
    }

    /// Whether the file now holds the segment up to `end`.
    fn lengthen(&mut self, segment: usize, end: u64) -> bool {
        let Some(gap) = store_up_to(&mut self.segments, &mut self.headers.sections, segment, end) else { return false };
        self.insert(gap);
        true
    }

    fn insert(&mut self, gap: Gap) {
        let mut pieces = Vec::new();
        for &(Offset(start), bytes) in &self.pieces {
            let (before, after) = bytes.split_at((gap.offset.saturating_sub(start) as usize).min(bytes.len()));
            pieces.push((Offset(start), before));
            pieces.push((Offset(start.max(gap.offset) + gap.size), after));
        }
        pieces.retain(|(_, bytes)| !bytes.is_empty());
        self.pieces = pieces;
        for (offset, _) in &mut self.overwrites {
            offset.0 = gap.moved(offset.0);
        }
        self.first_change = self.first_change.map(|offset| gap.moved(offset));
        self.headers.file.e_phoff = gap.moved(self.headers.file.e_phoff);
        self.headers.file.e_shoff = gap.moved(self.headers.file.e_shoff);
        // The section headers have changed, and are written last. wild has them first, where the old ones then stay unused.
        let end_of_sections = self.headers.sections.iter().map(|section| section.sh_offset).max().unwrap_or(0);
        let table = self.headers.file.e_shoff;
        self.repack_from(if table < end_of_sections { self.file_size() } else { table });
    }

    /// Puts the zero-filled section that holds `address` into the file, unless that takes more than 16 MiB.
    pub fn store_zeros(&mut self, address: Address) {
        if let (Some(section), Some(segment)) = (self.section_at(address), segment_at(&self.segments, address.0)) {
            self.lengthen(segment, section.sh_addr.saturating_add(section.sh_size));
        }
    }

    /// Has the segment that holds `address` start on a page of the file that no segment before it maps, if it can.
    pub fn start_on_own_page(&mut self, address: Address, page_size: u64) -> Result<()> {
        let found = segment_at(&self.segments, address.0);
        let Some((before, end)) = found.and_then(|index| end_before_own_page(&self.segments, index, page_size)) else {
            return Ok(());
        };
        let old_end = self.segments[before].p_vaddr + self.segments[before].p_memsz;
        if self.lengthen(before, end) && end > old_end {
            self.add_loaded_section(PADDING, before, old_end, end - old_end)?;
        }
        Ok(())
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

    /// Changes bytes of a loaded section. `offset` is the old file's, so this comes before any change to segments.
    pub fn overwrite(&mut self, offset: Offset, bytes: Vec<u8>) {
        self.overwrites.push((offset, bytes.into()));
    }

    /// Where [`overwrite`](Self::overwrite) has changed bytes. Before any change to segments, these are the old file's offsets.
    pub fn overwritten(&self) -> Vec<Range<Offset>> {
        self.overwrites.iter().map(|(offset, bytes)| *offset..Offset(offset.0 + bytes.len() as u64)).collect()
    }

    /// The header before `size` bytes that zlib has compressed, in a section with `SHF_COMPRESSED`.
    pub fn zlib_header(&self, size: u64) -> Vec<u8> {
        zlib_header(&self.headers, size)
    }

    /// What to write into an empty file. Nothing large is copied.
    pub fn finish(self) -> Result<Edits<'a>> {
        let size = self.file_size();
        let Self { headers, mut segments, mut contents, pieces, first_change, overwrites } = self;
        let Headers { file, context, mut sections, .. } = headers;
        let start = first_change.unwrap_or(size);
        let mut writes = Vec::new();
        for (offset, bytes) in pieces.into_iter().filter(|(offset, _)| offset.0 < start) {
            writes.push((offset, Cow::Borrowed(&bytes[..bytes.len().min((start - offset.0) as usize)])));
        }
        writes.extend(overwrites);
        if first_change.is_none() {
            return Ok(Edits { size, writes });
        }
        place_zero_filled(&segments, &mut sections);

        let mut moved: Vec<usize> = (1..sections.len()).filter(|&index| sections[index].sh_offset >= start).collect();
        moved.retain(|&index| sections[index].sh_type != SHT_NOBITS);
        moved.sort_by_key(|&index| sections[index].sh_offset);
        // A program header may describe a section that is not loaded, as that of RISC-V's attributes does.
        let section_of = |segment: &ProgramHeader| {
            let is_described = |it: &SectionHeader| (it.sh_offset, it.sh_size) == (segment.p_offset, segment.p_filesz);
            moved.iter().copied().find(|&index| segment.p_type != PT_LOAD && is_described(&sections[index]))
        };
        let described: Vec<_> = segments.iter().map(section_of).collect();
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

        let mut program_headers = vec![0; ProgramHeader::size(context) * segments.len()];
        for (index, segment) in segments.iter_mut().enumerate() {
            segment.p_offset = described[index].map_or(segment.p_offset, |section| sections[section].sh_offset);
            program_headers.pwrite_with(segment.clone(), index * ProgramHeader::size(context), context)?;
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
        writes.push((Offset(file.e_phoff), program_headers.into()));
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
