//! Changes to a linked image that move no address.

use std::borrow::Cow;
use std::ops::Range;

use goblin::mach::load_command as lc;
use probelink_comdat::{Address, Offset, SectionIndex};

use super::fields::{self, Field, Renumbering, SectionFields, SegmentFields};
use super::{Edits, MachO, Symbol, signature};
use crate::{Result, fail};

/// The unit in which changes are tracked.
const BLOCK: usize = 4096;
/// Segments start at multiples of the largest page size.
pub(super) const PAGE: u64 = 0x4000;

/// A new header and contents for a section, within the room that the caller knows to be its own.
#[derive(Debug, Clone, Copy)]
pub struct SectionUpdate<'u> {
    /// The new name.
    pub name: &'u str,
    /// The new type and attributes.
    pub flags: u32,
    /// The new address.
    pub address: Address,
    /// The new contents.
    pub contents: &'u [u8],
}

/// Edits an image in a private copy or mapping of it, and keeps its signature valid.
pub struct ImageEditor<'a> {
    pub(super) bytes: &'a mut [u8],
    /// What is left of `bytes` after cuts.
    pub(super) size: usize,
    changed: Vec<bool>,
}

impl<'a> ImageEditor<'a> {
    /// Starts editing.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { size: bytes.len(), changed: vec![false; bytes.len().div_ceil(BLOCK)], bytes }
    }

    pub(super) fn view(&self) -> Result<MachO<'_>> {
        MachO::parse(&self.bytes[..self.size])
    }

    pub(super) fn touch(&mut self, range: Range<usize>) {
        self.changed[range.start / BLOCK..range.end.div_ceil(BLOCK)].fill(true);
    }

    pub(super) fn is_changed(&self, range: Range<usize>) -> bool {
        self.changed.iter().take(range.end.div_ceil(BLOCK)).skip(range.start / BLOCK).any(|&changed| changed)
    }

    /// The header and load commands, for writing.
    pub(super) fn front(&mut self) -> Result<&mut [u8]> {
        let end = self.view()?.commands_end();
        self.touch(0..end);
        Ok(&mut self.bytes[..end])
    }

    fn range_mut(&mut self, offset: Offset, size: usize) -> Result<&mut [u8]> {
        let range = offset.0 as usize..(offset.0 as usize).saturating_add(size);
        if range.end > self.size {
            return fail(format!("{size} bytes at offset {offset} end past the end of the image"));
        }
        self.touch(range.clone());
        Ok(&mut self.bytes[range])
    }

    /// Overwrites bytes.
    pub fn write(&mut self, offset: Offset, bytes: &[u8]) -> Result<()> {
        self.range_mut(offset, bytes.len()).map(|range| range.copy_from_slice(bytes))
    }

    /// Renames, moves, resizes and fills a section.
    pub fn update_section(&mut self, index: SectionIndex, update: SectionUpdate) -> Result<()> {
        let file = self.view()?;
        let Some(section) = file.sections().get(index.0 as usize) else { return fail("there is no such section") };
        let offset = section.offset.0.wrapping_add_signed(update.address.distance_from(section.address));
        let (fields, segment) = (SectionFields::at(section.header, file.wide), section.segment.to_vec());
        self.write(Offset(offset), update.contents)?;
        let front = self.front()?;
        fields.set_names(front, &segment, update.name.as_bytes());
        fields.address.set(front, update.address.0)?;
        fields.size.set(front, update.contents.len() as u64)?;
        fields.offset.set(front, offset)?;
        fields.flags.set(front, update.flags.into())
    }

    /// Gives the sections of `segment` new contents, by name, and cuts the pages that this frees out of the file.
    pub fn repack_segment(&mut self, segment: &[u8], contents: &[(&str, &[u8])]) -> Result<()> {
        let file = self.view()?;
        let Some(found) = file.segments().iter().find(|found| found.name == segment) else { return Ok(()) };
        let (command, start, old_size) =
            (SegmentFields::at(found.command.at, file.wide), found.offset.0, found.file_size);
        let (mut updates, mut size) = (Vec::new(), 0);
        for (index, section) in (0..).map(SectionIndex).zip(file.sections()).filter(|(_, s)| s.segment == segment) {
            let Some(&(name, contents)) = contents.iter().find(|entry| entry.0.as_bytes() == section.name) else {
                return fail(format!("{} was not expected in that segment", section.full_name()));
            };
            updates.push((
                index,
                SectionUpdate { name, flags: section.flags, address: found.address + Offset(size), contents },
            ));
            size += contents.len() as u64;
        }
        if size > old_size {
            return fail(format!("the new contents do not fit segment {}", segment.escape_ascii()));
        }
        let freed = (old_size - size) / PAGE * PAGE;
        updates.into_iter().try_for_each(|(index, update)| self.update_section(index, update))?;
        self.range_mut(Offset(start + size), (old_size - freed - size) as usize)?.fill(0);
        // The segment keeps its size in memory, so no address changes.
        self.cut(start + old_size - freed, freed, &command)
    }

    /// Takes bytes out of a segment, and moves the rest of the file down.
    pub(super) fn cut(&mut self, start: u64, size: u64, segment: &SegmentFields) -> Result<()> {
        let Some(end) = start.checked_add(size).filter(|&end| end <= self.size as u64) else {
            return fail("cut or damaged file: a segment ends past the end of the file");
        };
        if size == 0 {
            return Ok(());
        }
        let offsets = fields::file_offsets(&self.view()?);
        let front = self.front()?;
        segment.file_size.add(front, -(size as i64))?;
        for field in offsets {
            if field.get(front)? >= end {
                field.add(front, -(size as i64))?;
            }
        }
        self.bytes.copy_within(end as usize..self.size, start as usize);
        self.size -= size as usize;
        self.touch(start as usize..self.size);
        Ok(())
    }

    /// Removes symbols that nothing in the image refers to.
    pub fn drop_symbols(&mut self, drop: impl Fn(&Symbol) -> bool) -> Result<()> {
        let file = self.view()?;
        let linkedit = file.segments().iter().find(|segment| segment.name == b"__LINKEDIT");
        let (Some(symtab), Some(dysymtab), Some(linkedit)) =
            (file.command(lc::LC_SYMTAB), file.command(lc::LC_DYSYMTAB), linkedit)
        else {
            return Ok(());
        };
        let renumbering = Renumbering::new(0, file.symbols().map(|symbol| !drop(&symbol)));
        let entries = file.symbols().zip(file.symbol_table.chunks_exact(file.symbol_size()));
        let table: Vec<u8> =
            entries.filter(|(symbol, _)| !drop(symbol)).flat_map(|(_, entry)| entry).copied().collect();
        let (freed, count) = (file.symbol_table.len() - table.len(), table.len() / file.symbol_size());
        let (indirect, linkedit) =
            (renumbering.indirect_table(&file), SegmentFields::at(linkedit.command.at, file.wide));

        let front = self.front()?;
        renumbering.update_ranges(front, dysymtab.at)?;
        Field::word(symtab.at + 12).set(front, count as u64)?;
        let (table_at, indirect_at) =
            (Field::word(symtab.at + 8).get(front)?, Field::word(dysymtab.at + 56).get(front)?);
        self.write(Offset(table_at), &table)?;
        self.write(Offset(indirect_at), &indirect)?;
        self.cut(table_at + table.len() as u64, freed as u64, &linkedit)
    }

    /// Brings the signature up to date. With `sign_as`, an image that has none gets an ad-hoc one of that identifier.
    pub fn finish(mut self, sign_as: Option<&[u8]>) -> Result<Edits<'a>> {
        let tail = signature::renew(&mut self, sign_as)?;
        let bytes: &'a [u8] = self.bytes;
        let (mut writes, mut start) = (Vec::new(), 0);
        for run in self.changed.chunk_by(|a, b| a == b) {
            let end = (start + run.len() * BLOCK).min(self.size);
            if run[0] && start < end {
                writes.push((Offset(start as u64), Cow::Borrowed(&bytes[start..end])));
            }
            start = end;
        }
        let size = (self.size + tail.len()) as u64;
        writes.push((Offset(self.size as u64), Cow::Owned(tail)));
        Ok(Edits { size, writes })
    }
}
