//! Small objects made from nothing.

use goblin::mach::constants::{S_ZEROFILL, SECTION_TYPE};
use goblin::mach::header::{MH_MAGIC, MH_MAGIC_64, MH_OBJECT};
use goblin::mach::load_command as lc;
use goblin::mach::symbols::{N_EXT, N_PEXT, N_SECT};
use probelink_comdat::{Alignment, Offset};

use crate::edits::Edits;
use crate::error::{Result, fail};
use crate::macho::cpu::Cpu;
use crate::macho::fields::{SectionFields, SegmentFields};

const N_ARM_THUMB_DEF: u16 = 8;

/// A symbol in a [`NewSection`].
#[derive(Debug, Clone)]
pub struct NewSymbol {
    /// Its name.
    pub name: Vec<u8>,
    /// Its place in the section.
    pub offset: Offset,
    /// Whether it is Thumb code.
    pub thumb: bool,
}

/// A section of `__TEXT` to put into an object.
#[derive(Debug, Clone)]
pub struct NewSection {
    /// Its name, of at most 16 bytes.
    pub name: String,
    /// Its type and attributes.
    pub flags: u32,
    /// Its alignment.
    pub alignment: Alignment,
    /// Its first bytes.
    pub contents: Vec<u8>,
    /// Its size; zeros follow `contents`.
    pub size: u64,
    /// Its symbols.
    pub symbols: Vec<NewSymbol>,
}

impl NewSection {
    pub(super) fn write_header(
        &self,
        bytes: &mut [u8],
        fields: &SectionFields,
        address: u64,
        offset: u64,
    ) -> Result<()> {
        fields.set_names(bytes, b"__TEXT", self.name.as_bytes());
        fields.address.set(bytes, address)?;
        fields.size.set(bytes, self.size)?;
        fields.offset.set(bytes, offset)?;
        fields.alignment.set(bytes, self.alignment.exponent().into())?;
        fields.flags.set(bytes, self.flags.into())
    }
}

/// A symbol table and its strings, being written.
pub(super) struct SymbolWriter {
    pub entries: Vec<u8>,
    pub strings: Vec<u8>,
    wide: bool,
}

impl SymbolWriter {
    pub fn new(wide: bool) -> Self {
        Self { entries: Vec::new(), strings: vec![0], wide }
    }

    pub fn add_string(&mut self, name: &[u8]) -> u32 {
        if name.is_empty() {
            return 0;
        }
        let at = self.strings.len() as u32;
        self.strings.extend_from_slice(name);
        self.strings.push(0);
        at
    }

    /// Defines the symbols of `section`, the object's `ordinal`th from 1: as hidden externals, or as locals.
    pub fn define(&mut self, section: &NewSection, ordinal: usize, address: u64, external: bool) -> Result<()> {
        for symbol in &section.symbols {
            let Ok(ordinal) = u8::try_from(ordinal) else { return fail("the object has no space for another section") };
            let name = self.add_string(&symbol.name);
            self.entries.extend(name.to_le_bytes());
            self.entries.extend([if external { N_SECT | N_EXT | N_PEXT } else { N_SECT }, ordinal]);
            self.entries.extend(if symbol.thumb { N_ARM_THUMB_DEF } else { 0 }.to_le_bytes());
            self.entries.extend(&(address + symbol.offset.0).to_le_bytes()[..if self.wide { 8 } else { 4 }]);
        }
        Ok(())
    }
}

/// An object with `sections`, whose symbols are hidden externals. `platform` is a whole load command, or empty.
///
/// The result is the file's size and the runs of bytes in it that are not zero, so that a large reservation can be
/// written as a hole.
pub fn generate_object(cpu: Cpu, platform: &[u8], sections: &[NewSection]) -> Result<Edits<'static>> {
    generate_object_in(cpu, platform, sections, |_| "__TEXT")
}

/// Like [`generate_object`], with each section in the segment that `segment_of` names.
pub fn generate_object_in(
    cpu: Cpu,
    platform: &[u8],
    sections: &[NewSection],
    segment_of: impl Fn(&NewSection) -> &'static str,
) -> Result<Edits<'static>> {
    let wide = cpu.is_wide();
    let (header_size, segment_size, section_size) = match wide {
        true => (32, lc::SIZEOF_SEGMENT_COMMAND_64, lc::SIZEOF_SECTION_64),
        false => (28, lc::SIZEOF_SEGMENT_COMMAND_32, lc::SIZEOF_SECTION_32),
    };
    let segment_end = header_size + segment_size + section_size * sections.len();
    let commands_end = segment_end + platform.len() + lc::SIZEOF_SYMTAB_COMMAND + lc::SIZEOF_DYSYMTAB_COMMAND;
    let data_start = commands_end.next_multiple_of(16) as u64;
    let words = |values: &[u32]| values.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();

    let (magic, segment_kind) = if wide { (MH_MAGIC_64, lc::LC_SEGMENT_64) } else { (MH_MAGIC, lc::LC_SEGMENT) };
    let count = 3 + u32::from(!platform.is_empty());
    let mut front = words(&[magic, cpu.family, cpu.subtype, MH_OBJECT, count, (commands_end - header_size) as u32, 0]);
    front.resize(header_size, 0);
    front.extend(words(&[segment_kind, (segment_end - header_size) as u32]));
    front.resize(segment_end, 0);

    let (mut writes, mut symbols, mut address) = (Vec::new(), SymbolWriter::new(wide), 0u64);
    let mut data_end = data_start;
    for (index, section) in sections.iter().enumerate() {
        address = address.next_multiple_of(section.alignment.bytes());
        let fields = SectionFields::at(header_size + segment_size + index * section_size, wide);
        let mut offset = 0;
        if section.flags & SECTION_TYPE != S_ZEROFILL {
            offset = data_end.next_multiple_of(section.alignment.bytes());
            data_end = offset + section.size;
            writes.push((Offset(offset), section.contents.clone().into()));
        }
        section.write_header(&mut front, &fields, address, offset)?;
        fields.set_names(&mut front, segment_of(section).as_bytes(), section.name.as_bytes());
        symbols.define(section, index + 1, address, true)?;
        address += section.size;
    }
    let segment = SegmentFields::at(header_size, wide);
    segment.memory_size.set(&mut front, address)?;
    segment.offset.set(&mut front, data_start)?;
    segment.file_size.set(&mut front, data_end - data_start)?;
    segment.section_count.set(&mut front, sections.len() as u64)?;

    let SymbolWriter { entries, mut strings, .. } = symbols;
    strings.resize(strings.len().next_multiple_of(8), 0);
    let table = data_end.next_multiple_of(8);
    let size = table + (entries.len() + strings.len()) as u64;
    if size.max(address) > u32::MAX.into() {
        return fail("the generated object outgrows its 32-bit offsets");
    }
    let defined = sections.iter().map(|section| section.symbols.len() as u32).sum();
    let (table_at, strings_at) = (table as u32, table as u32 + entries.len() as u32);
    front.extend(platform);
    front.extend(words(&[
        lc::LC_SYMTAB,
        lc::SIZEOF_SYMTAB_COMMAND as u32,
        table_at,
        defined,
        strings_at,
        strings.len() as u32,
    ]));
    front.extend(words(&[lc::LC_DYSYMTAB, lc::SIZEOF_DYSYMTAB_COMMAND as u32, 0, 0, 0, defined, defined]));
    front.resize(commands_end, 0);
    writes.extend([(Offset(0), front.into()), (Offset(table), [entries, strings].concat().into())]);
    Ok(Edits { size, writes })
}
