//! A copy of an image with new contents for sections that no code refers to.
//!
//! Windows wants no gap between sections in memory. So a section that changes its number of pages must either be
//! followed only by sections that can move, or leave a filler in its place and go to the end.

use object::pe::{
    self, ImageDataDirectory, ImageDebugDirectory, ImageFileHeader, ImageOptionalHeader32, ImageOptionalHeader64,
    ImageSectionHeader,
};
use object::{LittleEndian as LE, Pod, U32, pod};

use crate::bytes::slice;
use crate::error::{FormatError, Result, fail};
use crate::pe::image::{Pe, header_offset};

/// Discardable, read-only, initialised data.
const NEW_SECTION_FLAGS: u32 = 0x4200_0040;
/// Discardable, read-only, uninitialised data.
const FILLER_FLAGS: u32 = 0x4200_0080;
const FILLER_NAME: [u8; 8] = *b".unused\0";
const INITIALIZED_DATA: u32 = 0x40;
/// Nothing refers to these by address, apart from a data directory.
const MOVABLE_PREFIXES: [&[u8]; 3] = [b".debug", b".pseudo_probe", b".reloc"];
const DEBUG_DIRECTORY: usize = 6;
const WIDE_MAGIC: u16 = 0x20b;

struct Section<'a> {
    name: &'a [u8],
    header: ImageSectionHeader,
    /// As it was in the image.
    old: Option<&'a ImageSectionHeader>,
    contents: &'a [u8],
}

fn struct_at<T: Pod>(bytes: &mut [u8], offset: usize) -> Result<&mut T> {
    let found = bytes.get_mut(offset..).and_then(|rest| pod::from_bytes_mut(rest).ok());
    found.map(|(value, _)| value).ok_or_else(|| FormatError::new("cut or damaged file: a header ends past its end"))
}

fn field(value: usize) -> Result<U32<LE>> {
    u32::try_from(value).map(|value| U32::new(LE, value)).or_else(|_| fail("the image outgrows its 32-bit offsets"))
}

struct Rewrite<'a> {
    /// The old file up to its table of sections.
    front: Vec<u8>,
    header_at: usize,
    sections: Vec<Section<'a>>,
    /// What follows the last section: the symbols, and then the strings.
    tail: Vec<u8>,
    old_tail_start: usize,
}

impl<'a> Pe<'a> {
    /// A copy of the image in which each named section has new contents. One that is missing is added.
    pub fn with_sections(&self, replacements: &[(&str, &[u8])]) -> Result<Vec<u8>> {
        let header_at = header_offset(self.bytes)?;
        let table_at =
            header_at + size_of::<ImageFileHeader>() + usize::from(self.header.size_of_optional_header.get(LE));
        let front = slice(self.bytes, 0, table_at as u64, "the header")?.to_vec();
        let mut rewrite =
            Rewrite { front, header_at, sections: Vec::new(), tail: Vec::new(), old_tail_start: table_at };
        for header in self.sections.iter() {
            let (start, size) = (header.pointer_to_raw_data.get(LE), header.size_of_raw_data.get(LE));
            let contents = slice(self.bytes, start.into(), if start == 0 { 0 } else { size.into() }, "a section")?;
            rewrite.old_tail_start = rewrite.old_tail_start.max(start as usize + contents.len());
            rewrite.sections.push(Section {
                name: header.name(self.symbols.strings())?,
                header: *header,
                old: Some(header),
                contents,
            });
        }
        rewrite.tail = self.bytes.get(rewrite.old_tail_start..).unwrap_or(&[]).to_vec();
        for &(name, contents) in replacements {
            rewrite.replace(name.as_bytes(), contents)?;
        }
        rewrite.write()
    }
}

impl<'a> Rewrite<'a> {
    fn file_header(&mut self) -> Result<&mut ImageFileHeader> {
        struct_at(&mut self.front, self.header_at)
    }

    /// The fields that are used here have the same places in both widths.
    fn optional_header(&mut self) -> Result<&mut ImageOptionalHeader32> {
        struct_at(&mut self.front, self.header_at + size_of::<ImageFileHeader>())
    }

    fn directories(&mut self) -> Result<&mut [ImageDataDirectory]> {
        let is_wide = self.optional_header()?.magic.get(LE) == WIDE_MAGIC;
        let size = if is_wide { size_of::<ImageOptionalHeader64>() } else { size_of::<ImageOptionalHeader32>() };
        let rest = self.front.get_mut(self.header_at + size_of::<ImageFileHeader>() + size..).unwrap_or(&mut []);
        let count = rest.len() / size_of::<ImageDataDirectory>();
        pod::slice_from_bytes_mut(rest, count).map(|(all, _)| all).or_else(|()| fail("the data directories are cut"))
    }

    fn replace(&mut self, name: &'a [u8], contents: &'a [u8]) -> Result<()> {
        let page = self.optional_header()?.section_alignment.get(LE).max(1) as usize;
        let size = field(contents.len())?;
        let mut stored_name = None;
        if let Some(index) = self.sections.iter().position(|section| section.name == name) {
            let is_movable = |later: &Section| MOVABLE_PREFIXES.iter().any(|prefix| later.name.starts_with(prefix));
            let rest_can_move = self.sections[index + 1..].iter().all(is_movable);
            let section = &mut self.sections[index];
            let has_same_pages =
                contents.len().div_ceil(page) == (section.header.virtual_size.get(LE) as usize).div_ceil(page);
            if !contents.is_empty() && (has_same_pages || rest_can_move) {
                section.header.virtual_size = size;
                section.contents = contents;
                return Ok(());
            }
            stored_name = Some(std::mem::replace(&mut section.header.name, FILLER_NAME));
            section.header.characteristics.set(LE, pe::SectionFlags(FILLER_FLAGS));
            section.name = &[];
            section.contents = &[];
        }
        if !contents.is_empty() {
            let name_field = stored_name.map_or_else(|| self.add_name(name), Ok)?;
            let mut header = ImageSectionHeader { name: name_field, virtual_size: size, ..Default::default() };
            header.characteristics.set(LE, pe::SectionFlags(NEW_SECTION_FLAGS));
            self.sections.push(Section { name, header, old: None, contents });
        }
        Ok(())
    }

    /// The name field for a new section. A long name goes to the strings, which follow the symbols.
    fn add_name(&mut self, name: &[u8]) -> Result<[u8; 8]> {
        let mut stored = name.to_vec();
        if name.len() > 8 {
            if self.file_header()?.pointer_to_symbol_table.get(LE) == 0 {
                self.file_header()?.pointer_to_symbol_table = field(self.old_tail_start + self.tail.len())?;
                self.tail.extend(4u32.to_le_bytes());
            }
            let header = *self.file_header()?;
            let symbols_size = header.number_of_symbols.get(LE) as usize * pe::IMAGE_SIZEOF_SYMBOL;
            let strings_at =
                (header.pointer_to_symbol_table.get(LE) as usize + symbols_size).wrapping_sub(self.old_tail_start);
            let size: &mut U32<LE> = struct_at(&mut self.tail, strings_at)?;
            let old_size = size.get(LE) as usize;
            *size = field(old_size + name.len() + 1)?;
            let end = (strings_at + old_size).min(self.tail.len());
            self.tail.splice(end..end, name.iter().copied().chain([0]));
            stored = format!("/{old_size}").into_bytes();
        }
        if stored.len() > 8 {
            return fail("the image has too many strings for another section's name");
        }
        stored.resize(8, 0);
        stored.try_into().or_else(|_| fail("a section's name is too long"))
    }

    /// Gives each section its address and its place in the file, and returns the end of the last one there.
    fn lay_out(&mut self) -> Result<usize> {
        let optional = *self.optional_header()?;
        let page = optional.section_alignment.get(LE).max(1) as usize;
        let block = optional.file_alignment.get(LE).clamp(1, 1 << 16) as usize;
        let table_end = self.front.len() + self.sections.len() * size_of::<ImageSectionHeader>();
        let headers_size = table_end.next_multiple_of(block).max(optional.size_of_headers.get(LE) as usize);
        let mut address = self.sections.first().map_or(0, |first| first.header.virtual_address.get(LE) as usize);
        if headers_size > address {
            return fail("the header has no space for another section");
        }
        let mut offset = headers_size;
        let mut initialized_size = 0;
        let mut may_move = false;
        for Section { header, old, contents, name } in &mut self.sections {
            if let Some(old) = old.filter(|_| !may_move) {
                address = old.virtual_address.get(LE) as usize;
            }
            let raw_size = contents.len().next_multiple_of(block);
            header.virtual_address = field(address)?;
            header.pointer_to_raw_data = field(if raw_size == 0 { 0 } else { offset })?;
            header.size_of_raw_data = field(raw_size)?;
            let pages = |header: &ImageSectionHeader| (header.virtual_size.get(LE) as usize).next_multiple_of(page);
            may_move |= !name.is_empty() && old.is_some_and(|old| pages(old) != pages(header));
            address += pages(header);
            offset += raw_size;
            if header.characteristics.get(LE).0 & INITIALIZED_DATA != 0 {
                initialized_size += raw_size;
            }
        }
        let optional = self.optional_header()?;
        optional.size_of_headers = field(headers_size)?;
        optional.size_of_image = field(address)?;
        optional.size_of_initialized_data = field(initialized_size)?;
        Ok(offset)
    }

    /// The new address and file offset of what was at `address`.
    fn moved(&self, address: u32) -> Option<(u32, u32)> {
        self.sections.iter().find_map(|Section { header, old, .. }| {
            let inside = address.checked_sub(old.as_ref()?.virtual_address.get(LE))?;
            let new = |start: U32<LE>| start.get(LE).wrapping_add(inside);
            (inside < old.as_ref()?.virtual_size.get(LE))
                .then(|| (new(header.virtual_address), new(header.pointer_to_raw_data)))
        })
    }

    fn write(mut self) -> Result<Vec<u8>> {
        let tail_start = self.lay_out()?;
        let old_directories = self.directories()?.to_vec();
        for (index, old) in old_directories.iter().enumerate() {
            if let Some((address, _)) = self.moved(old.virtual_address.get(LE)) {
                self.directories()?[index].virtual_address.set(LE, address);
            }
        }
        let count = u16::try_from(self.sections.len()).or_else(|_| fail("the image has too many sections"))?;
        let old_tail_start = self.old_tail_start;
        let header = self.file_header()?;
        header.number_of_sections.set(LE, count);
        if let Some(inside) = (header.pointer_to_symbol_table.get(LE) as usize).checked_sub(old_tail_start) {
            header.pointer_to_symbol_table = field(tail_start + inside)?;
        }
        let has_checksum = std::mem::take(&mut self.optional_header()?.check_sum).get(LE) != 0;

        let mut file = Vec::with_capacity(tail_start + self.tail.len());
        file.extend_from_slice(&self.front);
        for section in &self.sections {
            file.extend_from_slice(pod::bytes_of(&section.header));
        }
        for section in self.sections.iter().filter(|section| !section.contents.is_empty()) {
            file.resize(section.header.pointer_to_raw_data.get(LE) as usize, 0);
            file.extend_from_slice(section.contents);
        }
        file.resize(tail_start, 0);
        file.extend_from_slice(&self.tail);
        if let Some(directory) = old_directories.get(DEBUG_DIRECTORY) {
            self.update_debug_entries(directory, &mut file)?;
        }
        if has_checksum {
            let sum = checksum(&file);
            struct_at::<ImageOptionalHeader32>(&mut file, self.header_at + size_of::<ImageFileHeader>())?
                .check_sum
                .set(LE, sum);
        }
        Ok(file)
    }

    /// Each entry gives the file offset of its data, such as the name of the PDB.
    fn update_debug_entries(&self, directory: &ImageDataDirectory, file: &mut [u8]) -> Result<()> {
        let Some((_, start)) = self.moved(directory.virtual_address.get(LE)) else { return Ok(()) };
        for index in 0..directory.size.get(LE) as usize / size_of::<ImageDebugDirectory>() {
            let entry: &mut ImageDebugDirectory =
                struct_at(file, start as usize + index * size_of::<ImageDebugDirectory>())?;
            if let Some((address, offset)) = self.moved(entry.address_of_raw_data.get(LE)) {
                entry.address_of_raw_data.set(LE, address);
                entry.pointer_to_raw_data.set(LE, offset);
            }
        }
        Ok(())
    }
}

/// The ones' complement sum of the file's 16-bit words, plus its size.
fn checksum(file: &[u8]) -> u32 {
    let words = file.chunks(2).map(|pair| u32::from(pair[0]) | u32::from(*pair.get(1).unwrap_or(&0)) << 8);
    words.fold(0, |sum, word| ((sum + word) & 0xffff) + ((sum + word) >> 16)).wrapping_add(file.len() as u32)
}
