//! Where the fields that edits change are, and how to write them.

use goblin::mach::load_command as lc;
use scroll::{LE, Pread, Pwrite};

use crate::error::{Result, fail};
use crate::macho::view::MachO;

/// A little-endian number in the header or a load command.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    at: usize,
    wide: bool,
}

impl Field {
    pub fn word(at: usize) -> Self {
        Self { at, wide: false }
    }

    pub fn get(self, bytes: &[u8]) -> Result<u64> {
        Ok(if self.wide { bytes.pread_with(self.at, LE)? } else { bytes.pread_with::<u32>(self.at, LE)?.into() })
    }

    pub fn set(self, bytes: &mut [u8], value: u64) -> Result<()> {
        match u32::try_from(value) {
            _ if self.wide => bytes.pwrite_with(value, self.at, LE)?,
            Ok(value) => bytes.pwrite_with(value, self.at, LE)?,
            Err(_) => return fail("an offset or address outgrows its 32 bits"),
        };
        Ok(())
    }

    pub fn add(self, bytes: &mut [u8], change: i64) -> Result<()> {
        self.set(bytes, self.get(bytes)?.wrapping_add_signed(change))
    }
}

#[cfg(feature = "images")]
pub(crate) const COMMAND_COUNT: Field = Field { at: 16, wide: false };
pub(crate) const COMMANDS_SIZE: Field = Field { at: 20, wide: false };

pub(crate) struct SegmentFields {
    pub command_size: Field,
    pub memory_size: Field,
    pub offset: Field,
    pub file_size: Field,
    pub section_count: Field,
}

impl SegmentFields {
    pub fn at(command: usize, wide: bool) -> Self {
        let pointer = if wide { 8 } else { 4 };
        let [memory_size, offset, file_size] =
            [1, 2, 3].map(|index| Field { at: command + 24 + index * pointer, wide });
        let section_count = Field::word(command + 32 + 4 * pointer);
        Self { command_size: Field::word(command + 4), memory_size, offset, file_size, section_count }
    }
}

pub(crate) struct SectionFields {
    header: usize,
    pub address: Field,
    pub size: Field,
    pub offset: Field,
    pub alignment: Field,
    pub relocations: Field,
    pub relocation_count: Field,
    pub flags: Field,
}

impl SectionFields {
    pub fn at(header: usize, wide: bool) -> Self {
        let pointer = if wide { 8 } else { 4 };
        let [address, size] = [0, 1].map(|index| Field { at: header + 32 + index * pointer, wide });
        let [offset, alignment, relocations, relocation_count, flags] =
            [0, 1, 2, 3, 4].map(|index| Field::word(header + 32 + 2 * pointer + 4 * index));
        Self { header, address, size, offset, alignment, relocations, relocation_count, flags }
    }

    pub fn set_names(&self, bytes: &mut [u8], segment: &[u8], section: &[u8]) {
        for (field, name) in bytes[self.header..][..32].chunks_mut(16).zip([section, segment]) {
            field.fill(0);
            field.iter_mut().zip(name).for_each(|(byte, letter)| *byte = *letter);
        }
    }
}

/// Whether a command is just an offset and a size in `__LINKEDIT`.
pub(crate) fn is_linkedit_data(kind: u32) -> bool {
    /// `LC_ATOM_INFO` and the two commands of function variants.
    const NEWER: std::ops::RangeInclusive<u32> = 0x36..=0x38;
    NEWER.contains(&kind)
        || matches!(
            kind,
            lc::LC_CODE_SIGNATURE
                | lc::LC_SEGMENT_SPLIT_INFO
                | lc::LC_FUNCTION_STARTS
                | lc::LC_DATA_IN_CODE
                | lc::LC_DYLIB_CODE_SIGN_DRS
                | lc::LC_LINKER_OPTIMIZATION_HINT
                | lc::LC_DYLD_EXPORTS_TRIE
                | lc::LC_DYLD_CHAINED_FIXUPS
        )
}

/// Every field of the load commands that holds a file offset.
pub(crate) fn file_offsets(file: &MachO) -> Vec<Field> {
    let mut fields: Vec<Field> =
        file.segments().iter().map(|s| SegmentFields::at(s.command.at, file.wide).offset).collect();
    for section in file.sections().iter().map(|section| SectionFields::at(section.header, file.wide)) {
        fields.extend([section.offset, section.relocations]);
    }
    for command in &file.commands {
        let places: &[usize] = match command.kind {
            lc::LC_SYMTAB => &[8, 16],
            lc::LC_DYSYMTAB => &[32, 40, 48, 56, 64, 72],
            lc::LC_DYLD_INFO | lc::LC_DYLD_INFO_ONLY => &[8, 16, 24, 32, 40],
            lc::LC_NOTE => &[24],
            kind if kind == lc::LC_TWOLEVEL_HINTS || is_linkedit_data(kind) => &[8],
            _ => &[],
        };
        fields.extend(places.iter().map(|place| Field::word(command.at + place)));
    }
    fields
}

/// The effect on symbol indexes of dropping some symbols and putting new local ones first.
pub(crate) struct Renumbering {
    /// For each old index and the one past the end: how many symbols come before it now.
    before: Vec<u32>,
}

impl Renumbering {
    pub fn new(added: u32, kept: impl Iterator<Item = bool>) -> Self {
        let counts = kept.scan(added, |count, kept| {
            *count += u32::from(kept);
            Some(*count)
        });
        Self { before: [added].into_iter().chain(counts).collect() }
    }

    /// The new index of a symbol that stays.
    pub fn get(&self, old: u32) -> Option<u32> {
        let pair = self.before.get(old as usize..)?.get(..2)?;
        (pair[0] != pair[1]).then_some(pair[0])
    }

    /// Updates the ranges of local, defined and undefined symbols in `LC_DYSYMTAB`.
    pub fn update_ranges(&self, bytes: &mut [u8], command: usize) -> Result<()> {
        for place in [8, 16, 24] {
            let (first, count) = (Field::word(command + place), Field::word(command + place + 4));
            let bound = |old: u64| u64::from(self.before[(old as usize).min(self.before.len() - 1)]);
            let start = if place == 8 { 0 } else { bound(first.get(bytes)?) };
            count.set(bytes, bound(first.get(bytes)? + count.get(bytes)?) - start)?;
            first.set(bytes, start)?;
        }
        Ok(())
    }

    /// The indirect symbol table with new indexes. Entries that name no symbol stay as they are.
    pub fn indirect_table(&self, file: &MachO) -> Vec<u8> {
        file.indirect_symbols().flat_map(|old| self.get(old.0).unwrap_or(old.0).to_le_bytes()).collect()
    }
}
