//! Windows images: the resizing of a discardable section, and the object that makes a linker create one.

use object::LittleEndian;
use object::pe::{ImageDosHeader, ImageFileHeader, ImageSectionHeader};
use object::read::coff::{CoffHeader, SectionTable, SymbolTable};
use scroll::{LE, Pread, Pwrite};

use crate::{Result, fail, slice};

const DISCARDABLE: u32 = 0x0200_0000;
const SECTION_HEADER_SIZE: usize = 40;

/// A PE image of either width.
pub struct Pe<'a> {
    bytes: &'a [u8],
    header: &'a ImageFileHeader,
    /// Where the optional header starts.
    optional: usize,
    sections: SectionTable<'a>,
    symbols: SymbolTable<'a>,
}

impl<'a> Pe<'a> {
    /// Parses the headers.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let start = ImageDosHeader::parse(bytes)?.nt_headers_offset() as usize + 4;
        let mut offset = start as u64;
        let header = ImageFileHeader::parse(bytes, &mut offset)?;
        let optional = start + size_of::<ImageFileHeader>();
        Ok(Self { bytes, header, optional, sections: header.sections(bytes, offset)?, symbols: header.symbols(bytes)? })
    }

    /// Its machine type.
    pub fn machine(&self) -> u16 {
        self.header.machine().0
    }

    fn find(&self, name: &str) -> Option<(usize, &'a ImageSectionHeader)> {
        let found = self.sections.section_by_name(self.symbols.strings(), name.as_bytes());
        found.map(|(number, header)| (number.0 - 1, header))
    }

    /// The contents of the section called `name`, without the padding of the file.
    pub fn section_named(&self, name: &str) -> Result<Option<&'a [u8]>> {
        Ok(self.find(name).map(|(_, header)| header.pe_data(self.bytes)).transpose()?)
    }

    /// A copy of the image in which the section `name` holds `contents`.
    ///
    /// Windows wants no gap between sections, so those after it move in memory too. They must be discardable, which
    /// means that no code refers to them.
    pub fn with_section(&self, name: &str, contents: &[u8]) -> Result<Vec<u8>> {
        let Some((index, section)) = self.find(name) else { return fail(format!("the image has no section {name}")) };
        if self.sections.iter().skip(index).any(|later| later.characteristics.get(LittleEndian).0 & DISCARDABLE == 0) {
            return fail(format!("section {name} is not among the discardable ones, so its size cannot change"));
        }
        let word = |at: usize| self.bytes.pread_with::<u32>(at, LE).map(u64::from);
        let (page, block) = (word(self.optional + 32)?.max(1), word(self.optional + 36)?.clamp(1, 1 << 16));
        let [old_size, address, old_raw_size, start] =
            [section.virtual_size, section.virtual_address, section.size_of_raw_data, section.pointer_to_raw_data]
                .map(|field| u64::from(field.get(LittleEndian)));
        let (size, raw_size) = (contents.len() as u64, (contents.len() as u64).next_multiple_of(block));
        let memory_change = size.next_multiple_of(page) as i64 - old_size.next_multiple_of(page) as i64;
        let file_change = raw_size as i64 - old_raw_size as i64;

        let end = slice(self.bytes, 0, start + old_raw_size, "a section")?.len();
        let mut out = [&self.bytes[..start as usize], contents].concat();
        out.resize((start + raw_size) as usize, 0);
        out.extend_from_slice(&self.bytes[end..]);
        let mut shift = |at: usize, above: u64, change: i64| -> Result<()> {
            if word(at)? > above {
                out.pwrite_with(word(at)?.wrapping_add_signed(change) as u32, at, LE)?;
            }
            Ok(())
        };
        let table = self.optional + usize::from(self.header.size_of_optional_header.get(LittleEndian));
        let own = table + index * SECTION_HEADER_SIZE;
        shift(own + 8, 0, size as i64 - old_size as i64)?;
        shift(own + 16, 0, file_change)?;
        for later in (own..).step_by(SECTION_HEADER_SIZE).take(self.sections.len() - index).skip(1) {
            shift(later + 12, address, memory_change)?;
            shift(later + 20, start, file_change)?;
        }
        let (symbol_table, initialized_size, image_size) = (self.optional - 12, self.optional + 8, self.optional + 56);
        shift(symbol_table, start, file_change)?;
        shift(initialized_size, old_raw_size.saturating_sub(1), file_change)?;
        shift(image_size, 0, memory_change)?;
        let directories =
            self.optional + if self.bytes.pread_with::<u16>(self.optional, LE)? == 0x20b { 112 } else { 96 };
        for directory in (directories..table).step_by(8) {
            shift(directory, address, memory_change)?;
        }
        let checksum_at = self.optional + 64;
        if word(checksum_at)? != 0 {
            out.pwrite_with(0u32, checksum_at, LE)?;
            let sum = checksum(&out);
            out.pwrite_with(sum, checksum_at, LE)?;
        }
        Ok(out)
    }
}

/// The ones' complement sum of the file's 16-bit words, plus its size.
fn checksum(file: &[u8]) -> u32 {
    let words = file.chunks(2).map(|pair| u32::from(pair[0]) | u32::from(*pair.get(1).unwrap_or(&0)) << 8);
    words.fold(0, |sum, word| ((sum + word) & 0xffff) + ((sum + word) >> 16)).wrapping_add(file.len() as u32)
}

/// A COFF object, for any machine, whose one section is discardable read-only data outside any COMDAT.
pub fn discardable_object(name: &str, contents: &[u8]) -> Vec<u8> {
    const READ_ONLY_DATA_ALIGNED_1: u32 = 0x4010_0040;
    let data = (size_of::<ImageFileHeader>() + SECTION_HEADER_SIZE) as u32;
    let size = contents.len() as u32;
    let header = [1 << 16, 0, data + size, 1, 0];
    let section =
        [u32::from_le_bytes(*b"/4\0\0"), 0, 0, 0, size, data, 0, 0, 0, DISCARDABLE | READ_ONLY_DATA_ALIGNED_1];
    let mut out: Vec<u8> = header.iter().chain(&section).flat_map(|word| word.to_le_bytes()).collect();
    out.extend_from_slice(contents);
    // An absolute static symbol with bit 0 set, without which /safeseh refuses the object.
    out.extend(b"@feat.00\x01\0\0\0\xff\xff\0\0\x03\0");
    out.extend((name.len() as u32 + 5).to_le_bytes());
    out.extend(name.bytes().chain([0]));
    out
}
