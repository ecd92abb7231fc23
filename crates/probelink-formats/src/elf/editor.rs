//! A copy of an image with new contents for sections that are not loaded, and with longer segments. No address moves.

use std::borrow::Cow;
use std::ops::Range;

use goblin::elf::program_header::{PF_W, PT_LOAD};
use goblin::elf::section_header::{
    SHF_ALLOC, SHF_WRITE, SHN_LORESERVE, SHT_NOBITS, SHT_NOTE, SHT_PROGBITS, SHT_REL, SHT_RELA, SHT_SYMTAB,
    SectionHeader,
};
use probelink_comdat::{Address, Offset, SectionIndex};

use crate::bytes::slice;
use crate::edits::Edits;
use crate::elf::headers::{Headers, Section};
use crate::elf::loaded::require_same_program;
use crate::elf::markers::{self, Place};
use crate::elf::segments::{Gap, Growth, growth_before_own_page, place_zero_filled, store_up_to};
use crate::elf::symbols;
use crate::elf::writer::{Piece, Replacements, lay_out};
use crate::error::{Result, fail};

/// The section that holds what a segment has gained beyond its own.
const PADDING: &str = ".probelink.padding";
/// What `.bss` is called once it is in the file.
const STORED_BSS: &str = ".probelink.bss";
/// The names that promise a section which is not in the file, each with the one that it gets when it is.
const NAMES_OF_ZEROS: [(&str, &str); 2] = [(".bss", STORED_BSS), (".relro_padding", PADDING)];

/// Collects changes to a linked image, and gives the new file.
#[derive(Debug)]
pub struct ImageEditor<'a> {
    image: &'a [u8],
    /// The offsets of what is loaded are those of the new file.
    pub(crate) headers: Headers<'a>,
    replacements: Replacements<'a>,
    pieces: Vec<Piece<'a>>,
    /// At the old file's offsets.
    overwrites: Vec<(Offset, Vec<u8>)>,
    /// In the order in which they were made.
    gaps: Vec<Gap>,
    /// The bytes after the last that a header describes.
    appended: &'a [u8],
}

/// The end of all that the headers describe. It fails if a segment cannot be loaded from `image`.
fn end_of_described(headers: &Headers, image: &[u8]) -> Result<u64> {
    let mut end = headers.end_of_segment_table().max(headers.end_of_section_table());
    for segment in &headers.segments {
        let is_loaded = segment.p_type == PT_LOAD;
        if is_loaded && (segment.p_filesz > segment.p_memsz || segment.p_vaddr.checked_add(segment.p_memsz).is_none()) {
            return fail(format!("cut or damaged file: the segment at {:#x} has an impossible size", segment.p_vaddr));
        }
        if !slice(image, segment.p_offset, segment.p_filesz, "a segment")?.is_empty() {
            end = end.max(segment.p_offset + segment.p_filesz);
        }
    }
    for section in headers.sections.iter().filter(|section| !section.contents.is_empty()) {
        end = end.max(section.header.sh_offset + section.header.sh_size);
    }
    Ok(end)
}

impl<'a> ImageEditor<'a> {
    /// Starts editing.
    pub fn new(image: &'a [u8]) -> Result<Self> {
        let headers = Headers::parse(image)?;
        Ok(Self {
            image,
            appended: &image[end_of_described(&headers, image)? as usize..],
            headers,
            replacements: Replacements::new(),
            pieces: vec![Piece { offset: 0, bytes: image }],
            overwrites: Vec::new(),
            gaps: Vec::new(),
        })
    }

    /// Whether the new file would differ from the image.
    pub fn is_changed(&self) -> bool {
        !self.replacements.is_empty() || !self.overwrites.is_empty() || !self.gaps.is_empty()
    }

    fn contents(&self, index: usize) -> &[u8] {
        self.replacements.get(&index).map_or(self.headers.sections[index].contents, |contents| contents)
    }

    /// Gives a section that is not loaded new contents, as they are to be stored.
    pub fn replace_section(&mut self, index: SectionIndex, stored: Cow<'a, [u8]>) -> Result<()> {
        let index = index.0 as usize;
        if index >= self.headers.sections.len() {
            return fail("there is no such section");
        }
        if *self.contents(index) != *stored {
            let header = &mut self.headers.sections[index].header;
            // `readelf -n` fails on a section of notes that has none.
            if stored.is_empty() && header.sh_type == SHT_NOTE {
                header.sh_type = SHT_PROGBITS;
            }
            self.replacements.insert(index, stored);
        }
        Ok(())
    }

    /// Moves the symbols of a section whose contents have changed.
    pub fn move_symbols(&mut self, section: SectionIndex, new_place: &dyn Fn(Offset) -> Offset) -> Result<()> {
        for index in 0..self.headers.sections.len() {
            if self.headers.sections[index].header.sh_type == SHT_SYMTAB
                && let Some(table) = symbols::moved(self.contents(index), self.headers.context, section, new_place)?
            {
                self.replacements.insert(index, table.into());
            }
        }
        Ok(())
    }

    /// Adds an empty section that is not loaded.
    pub fn add_section(&mut self, name: &'a str) -> Result<SectionIndex> {
        let index = self.headers.sections.len();
        if index == 0 || index + 1 >= SHN_LORESERVE as usize {
            return fail("no section can be added");
        }
        let header =
            SectionHeader { sh_type: SHT_PROGBITS, sh_offset: u64::MAX, sh_addralign: 1, ..SectionHeader::default() };
        self.headers.sections.push(Section { header, name: b"", contents: b"" });
        self.set_name(index, name);
        Ok(SectionIndex(index as u32))
    }

    fn set_name(&mut self, index: usize, name: &'a str) {
        let names_index = self.headers.names_index;
        let old_names = self.headers.sections[names_index].contents;
        let names = self.replacements.entry(names_index).or_insert(old_names.into()).to_mut();
        let section = &mut self.headers.sections[index];
        section.header.sh_name = names.len();
        section.name = name.as_bytes();
        names.extend(name.bytes().chain([0]));
    }

    /// Gives each section called `old` the name `new`.
    fn rename_sections(&mut self, old: &str, new: &'a str) {
        for index in 0..self.headers.sections.len() {
            if self.headers.sections[index].name == old.as_bytes() {
                self.set_name(index, new);
            }
        }
    }

    /// Adds a section for bytes that a segment has already.
    fn add_loaded_section(&mut self, name: &'a str, segment: usize, addresses: Range<u64>) -> Result<()> {
        let index = self.add_section(name)?;
        let segment = &self.headers.segments[segment];
        let header = &mut self.headers.sections[index.0 as usize].header;
        header.sh_type = if addresses.is_empty() { SHT_NOBITS } else { SHT_PROGBITS };
        header.sh_flags = (SHF_ALLOC | if segment.p_flags & PF_W == 0 { 0 } else { SHF_WRITE }).into();
        header.sh_addr = addresses.start;
        header.sh_offset = segment.p_offset + (addresses.start - segment.p_vaddr);
        header.sh_size = addresses.end - addresses.start;
        Ok(())
    }

    /// Adds a [marker](markers) to the segment of `address`, and gives its own address. Any section that has its name gets
    /// `name_of_old`. None, and no change, if there is no room.
    pub(crate) fn add_marker(
        &mut self,
        name: &'a str,
        name_of_old: &'a str,
        Address(address): Address,
        page_size: u64,
    ) -> Result<Option<Address>> {
        let Some(segment) = self.headers.segment_at(address) else { return Ok(None) };
        // That section has lost its own name already, so it can serve.
        if let Some(stored) = self.headers.section_named(STORED_BSS).map(|section| section.header.sh_addr)
            && self.headers.segment_at(stored) == Some(segment)
        {
            self.rename_sections(name, name_of_old);
            self.rename_sections(STORED_BSS, name);
            return Ok(Some(Address(stored)));
        }
        let addresses = match markers::place_in(&self.headers, segment, page_size) {
            Some(Place::Between(start)) => start..start + 1,
            Some(Place::After(start)) if self.lengthen(segment, start + 1) => start..start + 1,
            Some(Place::BeforeZeros(start)) => start..start,
            Some(Place::After(_)) | None => return Ok(None),
        };
        self.rename_sections(name, name_of_old);
        self.add_loaded_section(name, segment, addresses.clone())?;
        Ok(Some(Address(addresses.start)))
    }

    /// Has the file hold a segment up to `end`, and tells whether it has grown.
    fn lengthen(&mut self, segment: usize, end: u64) -> bool {
        let is_zero_filled = |headers: &Headers, name| headers.section_named(name).is_some_and(Section::is_zero_filled);
        let were_zero_filled = NAMES_OF_ZEROS.map(|(name, _)| is_zero_filled(&self.headers, name));
        let Some(gap) = store_up_to(&mut self.headers, segment, end) else { return false };
        for ((name, new_name), was_zero_filled) in NAMES_OF_ZEROS.into_iter().zip(were_zero_filled) {
            if was_zero_filled && !is_zero_filled(&self.headers, name) {
                self.rename_sections(name, new_name);
            }
        }
        let mut pieces = Vec::new();
        for &Piece { offset, bytes } in &self.pieces {
            let (before, after) = bytes.split_at(gap.offset.saturating_sub(offset).min(bytes.len() as u64) as usize);
            pieces.push(Piece { offset, bytes: before });
            pieces.push(Piece { offset: offset.max(gap.offset) + gap.size, bytes: after });
        }
        pieces.retain(|piece| !piece.bytes.is_empty());
        self.pieces = pieces;
        self.gaps.push(gap);
        true
    }

    /// Puts the zero-filled section that holds `address` into the file, and tells whether that was within the limit.
    pub(crate) fn store_zeros(&mut self, Address(address): Address) -> bool {
        let holds = |it: &&Section| it.takes_memory() && (it.header.sh_addr..it.end_address()).contains(&address);
        match (self.headers.sections.iter().find(holds), self.headers.segment_at(address)) {
            (Some(section), Some(index)) => {
                let segment = &self.headers.segments[index];
                self.lengthen(index, section.end_address().min(segment.p_vaddr + segment.p_memsz))
            }
            _ => false,
        }
    }

    /// Has the segment that holds `address` start on a page of the file that no segment before it maps, and tells whether
    /// there was room for that.
    pub(crate) fn start_on_own_page(&mut self, Address(address): Address, page_size: u64) -> Result<bool> {
        let found = self.headers.segment_at(address);
        let growth = found.and_then(|index| growth_before_own_page(&self.headers, index, page_size));
        let Some(Growth { segment, end }) = growth else { return Ok(false) };
        let old_end = self.headers.segments[segment].p_vaddr + self.headers.segments[segment].p_memsz;
        let has_grown = self.lengthen(segment, end);
        if has_grown && end > old_end {
            self.add_loaded_section(PADDING, segment, old_end..end)?;
        }
        Ok(has_grown)
    }

    /// The sections that hold relocations for `target`, in any encoding.
    pub(crate) fn relocation_sections(&self, target: SectionIndex) -> Vec<SectionIndex> {
        const SHT_CREL: u32 = 0x4000_0014;
        let is_for_target = |section: &Section| {
            matches!(section.header.sh_type, SHT_REL | SHT_RELA | SHT_CREL) && section.header.sh_info == target.0
        };
        let sections = (0..).map(SectionIndex).zip(&self.headers.sections);
        sections.filter(|(_, section)| is_for_target(section)).map(|(index, _)| index).collect()
    }

    /// Changes bytes of a loaded section, at an offset of the old file.
    pub fn overwrite(&mut self, offset: Offset, bytes: Vec<u8>) {
        self.overwrites.push((offset, bytes));
    }

    /// The header before `size` bytes that zlib has compressed, in a section with `SHF_COMPRESSED`.
    pub fn zlib_header(&self, size: u64) -> Vec<u8> {
        const ZLIB: u64 = 1;
        let context = self.headers.context;
        // Each field with its width: the format, padding in a wide file, the size and the alignment.
        let fields: &[(u64, usize)] =
            if context.is_big() { &[(ZLIB, 4), (0, 4), (size, 8), (1, 8)] } else { &[(ZLIB, 4), (size, 4), (1, 4)] };
        let mut header = Vec::new();
        for &(value, width) in fields {
            match context.is_little_endian() {
                true => header.extend(&value.to_le_bytes()[..width]),
                false => header.extend(&value.to_be_bytes()[8 - width..]),
            }
        }
        header
    }

    /// What to write into an empty file. Nothing large is copied.
    ///
    /// It fails if the kernel would load another program from that file than from the image.
    pub fn finish(mut self) -> Result<Edits<'a>> {
        if !self.is_changed() {
            return Ok(self.image.into());
        }
        // A program that carries an archive or a script there finds it by its offset.
        if self.appended.iter().any(|&byte| byte != 0) {
            let size = self.appended.len();
            return fail(format!("{size} bytes have been appended to it, which would move; repair it before they are"));
        }
        place_zero_filled(&mut self.headers);
        let mut overwritten = Vec::new();
        let mut overwrites = Vec::new();
        for (offset, bytes) in self.overwrites {
            overwritten.push(offset..Offset(offset.0 + bytes.len() as u64));
            let moved = self.gaps.iter().fold(offset.0, |offset, gap| gap.moved(offset));
            overwrites.push((Offset(moved), bytes.into()));
        }
        let edits = lay_out(self.headers, &self.pieces, overwrites, self.replacements)?;
        match require_same_program(self.image, &edits, &overwritten) {
            Ok(()) => Ok(edits),
            Err(cause) => fail(format!("probelink is at fault: its repair would change the program: {cause}")),
        }
    }
}
