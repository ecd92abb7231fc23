//! A copy of an object with patched code, fewer symbols and perhaps one more section.
//!
//! The sections keep their addresses, so debug information stays true. The tables after them are written again, with
//! no gaps and in the assembler's order, since Apple's `strip` and `libtool` insist on both.

use std::collections::HashMap;

use goblin::mach::load_command as lc;
use goblin::mach::symbols::{N_INDR, N_STAB, N_TYPE};
use probelink_comdat::{Offset, SectionIndex};
use scroll::{LE, Pread, Pwrite};

use crate::bytes::{slice, until_nul};
use crate::error::{Result, fail};
use crate::macho::fields::{self, COMMANDS_SIZE, Field, Renumbering, SectionFields, SegmentFields};
use crate::macho::generate::{NewSection, SymbolWriter};
use crate::macho::view::{MachO, Relocation, Symbol};

/// What replaces a relocation against a symbol that is dropped.
#[derive(Debug, Clone)]
pub enum RelocationChange {
    /// These bytes go at this offset of the section, and the relocation goes away.
    Patch(Offset, Vec<u8>),
    /// The relocation names this symbol of the new section instead.
    Retarget(Vec<u8>),
}

/// The changes to make. Relocations against dropped symbols that have no change are removed.
pub struct ObjectRewrite<'r> {
    /// Which symbols to drop.
    pub drop_symbol: &'r dyn Fn(&Symbol) -> bool,
    /// By section and offset of the relocation.
    pub changes: HashMap<(SectionIndex, Offset), RelocationChange>,
    /// A section to add, with local symbols.
    pub new_section: Option<NewSection>,
}

/// Appends a table, and points `field` at it.
fn append(out: &mut Vec<u8>, field: Field, table: &[u8]) -> Result<()> {
    let at = if table.is_empty() { 0 } else { out.len() };
    out.extend_from_slice(table);
    field.set(out, at as u64)
}

impl ObjectRewrite<'_> {
    /// Writes the new object.
    pub fn apply(&self, file: &MachO) -> Result<Vec<u8>> {
        let ([segment], Some(symtab)) = (file.segments(), file.command(lc::LC_SYMTAB)) else {
            return fail("an object must have one segment and a symbol table");
        };
        let mut data_end = file.commands_end() as u64;
        for section in file.sections().iter().filter(|section| section.size > 0 && !section.is_zero_filled()) {
            if section.offset.0 < file.commands_end() as u64 {
                return fail("cut or damaged file: a section overlaps the load commands");
            }
            data_end = data_end.max(section.offset.0 + file.contents(section)?.len() as u64);
        }
        let mut out = file.bytes[..data_end as usize].to_vec();
        let added = self.new_section.iter().flat_map(|section| &section.symbols);
        let renumbering =
            Renumbering::new(added.clone().count() as u32, file.symbols().map(|s| !(self.drop_symbol)(&s)));
        let new_index: HashMap<&[u8], u32> = added.map(|symbol| &symbol.name[..]).zip(0..).collect();

        let mut relocation_tables = Vec::new();
        for (index, section) in (0..).map(SectionIndex).zip(file.sections()) {
            let size = file.contents(section)?.len();
            let contents = if size == 0 { &mut [] } else { &mut out[section.offset.0 as usize..][..size] };
            let mut table = Vec::new();
            for entry in file.relocation_entries(section)? {
                let relocation = Relocation::decode(entry);
                let mut entry = *entry;
                if let Some(old) = relocation.symbol {
                    let new = match (renumbering.get(old.0), self.changes.get(&(index, relocation.offset))) {
                        (Some(new), _) => new,
                        (None, Some(RelocationChange::Retarget(name))) if let Some(&new) = new_index.get(&name[..]) => {
                            new
                        }
                        (None, Some(RelocationChange::Patch(offset, bytes))) => {
                            contents.pwrite(&bytes[..], offset.0 as usize)?;
                            continue;
                        }
                        (None, _) if (old.0 as usize) < file.symbols().len() => continue,
                        (None, _) => {
                            return fail("cut or damaged file: a relocation names a symbol that does not exist");
                        }
                    };
                    entry[4..7].copy_from_slice(&new.to_le_bytes()[..3]);
                }
                table.extend(entry);
            }
            relocation_tables.push(table);
            if section.name == b"__cg_profile" {
                renumber_call_graph(contents, &renumbering)?;
            }
        }

        let mut symbols = SymbolWriter::new(file.wide);
        let (inserted_at, mut inserted) = (segment.command.at + segment.command.size, 0);
        if let Some(section) = &self.new_section {
            inserted = file.section_header_size();
            add_section(file, section, &mut out, &mut symbols)?;
        }
        let moved = |at: usize| if at >= inserted_at { at + inserted } else { at };

        out.resize(out.len().next_multiple_of(8), 0);
        for (section, table) in file.sections().iter().zip(&relocation_tables) {
            let fields = SectionFields::at(section.header, file.wide);
            append(&mut out, fields.relocations, table)?;
            fields.relocation_count.set(&mut out, (table.len() / super::view::RELOCATION_SIZE) as u64)?;
        }
        for command in file.commands.iter().filter(|command| fields::is_linkedit_data(command.kind)) {
            let [offset, size] = [8, 12].map(|place| Field::word(place).get(file.body(*command)));
            let (table, at) = (slice(file.bytes, offset?, size?, "a table")?, out.len());
            if at > 2 * file.bytes.len() + 4096 {
                return fail("cut or damaged file: its tables overlap");
            }
            out.extend_from_slice(table);
            Field::word(moved(command.at) + 8).set(&mut out, at as u64)?;
        }
        if let Some(command) = file.command(lc::LC_DYSYMTAB) {
            renumbering.update_ranges(&mut out, moved(command.at))?;
            append(&mut out, Field::word(moved(command.at) + 56), &renumbering.indirect_table(file))?;
        }
        self.copy_symbols(file, &mut symbols)?;
        let table = |place: usize| Field::word(moved(symtab.at) + place);
        append(&mut out, table(8), &symbols.entries)?;
        table(12).set(&mut out, (symbols.entries.len() / file.symbol_size()) as u64)?;
        append(&mut out, table(16), &symbols.strings)?;
        table(20).set(&mut out, symbols.strings.len() as u64)?;
        Ok(out)
    }

    fn copy_symbols(&self, file: &MachO, symbols: &mut SymbolWriter) -> Result<()> {
        for (symbol, entry) in file.symbols().zip(file.symbol_table.chunks_exact(file.symbol_size())) {
            if (self.drop_symbol)(&symbol) {
                continue;
            }
            let at = symbols.entries.len();
            let name = symbols.add_string(symbol.name());
            symbols.entries.extend_from_slice(entry);
            symbols.entries.pwrite_with(name, at, LE)?;
            // The value of an alias is the name of its target.
            if entry[4] & (N_STAB | N_TYPE) == N_INDR {
                let target =
                    symbols.add_string(until_nul(file.strings().get(symbol.address.0 as usize..).unwrap_or_default()));
                symbols.entries.pwrite_with(target, at + 8, LE)?;
            }
            // Names share their tails, but not to this degree.
            if symbols.strings.len() > 16 * file.bytes.len() {
                return fail("cut or damaged file: its symbol names overlap");
            }
        }
        symbols.strings.resize(symbols.strings.len().next_multiple_of(8), 0);
        Ok(())
    }
}

/// Each entry is two symbol indexes and a count. An edge to a dropped symbol becomes a loop of no weight.
fn renumber_call_graph(contents: &mut [u8], renumbering: &Renumbering) -> Result<()> {
    for entry in contents.as_chunks_mut::<16>().0 {
        match (renumbering.get(entry.pread_with(0, LE)?), renumbering.get(entry.pread_with(4, LE)?)) {
            (Some(from), Some(to)) => entry[..8].copy_from_slice([from, to].map(u32::to_le_bytes).as_flattened()),
            _ => entry.fill(0),
        }
    }
    Ok(())
}

/// Gives `out`, the object up to the end of its sections, one more section after all others.
fn add_section(file: &MachO, section: &NewSection, out: &mut Vec<u8>, symbols: &mut SymbolWriter) -> Result<()> {
    let (segment, header_size) = (&file.segments()[0], file.section_header_size());
    for field in fields::file_offsets(file) {
        if field.get(out)? != 0 {
            field.add(out, header_size as i64)?;
        }
    }
    let header = segment.command.at + segment.command.size;
    out.splice(header..header, std::iter::repeat_n(0, header_size));
    out.resize(out.len().next_multiple_of(section.alignment.bytes() as usize), 0);

    let end = file.sections().iter().map(|old| old.address.0.saturating_add(old.size)).max().unwrap_or(0);
    if end > u32::MAX.into() {
        return fail("the object is too large for another section");
    }
    let (address, offset) = (end.next_multiple_of(section.alignment.bytes()), out.len() as u64);
    out.extend_from_slice(&section.contents);
    section.write_header(out, &SectionFields::at(header, file.wide), address, offset)?;
    symbols.define(section, file.sections().len() + 1, address, false)?;

    let fields = SegmentFields::at(segment.command.at, file.wide);
    let file_size = (out.len() as u64).saturating_sub(fields.offset.get(out)?);
    fields.file_size.set(out, file_size)?;
    fields.memory_size.set(out, file_size.max((address + section.size).saturating_sub(segment.address.0)))?;
    fields.section_count.add(out, 1)?;
    fields.command_size.add(out, header_size as i64)?;
    COMMANDS_SIZE.add(out, header_size as i64)
}
