//! Changes to a linked image that move no address.

use std::ops::Range;

use goblin::mach::load_command as lc;
use goblin::mach::symbols::N_OSO;
use probelink_comdat::{Address, Offset, SectionIndex};

use crate::bytes::until_nul;
use crate::error::{Result, fail};
use crate::macho::fields::{self, COMMAND_COUNT, COMMANDS_SIZE, Field, Renumbering, SectionFields, SegmentFields};
use crate::macho::view::{MachO, Symbol};

/// The unit in which changes are tracked.
pub(crate) const BLOCK: usize = 4096;
/// Segments start at multiples of the largest page size.
pub(crate) const PAGE: u64 = 0x4000;

/// A new header and contents for a section, within the space that the caller knows to be its own.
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
    pub(crate) bytes: &'a mut [u8],
    /// What is left of `bytes` after cuts.
    pub(crate) size: usize,
    /// For each block.
    pub(crate) changed: Vec<bool>,
}

impl<'a> ImageEditor<'a> {
    /// Starts editing.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { size: bytes.len(), changed: vec![false; bytes.len().div_ceil(BLOCK)], bytes }
    }

    pub(crate) fn view(&self) -> Result<MachO<'_>> {
        MachO::parse(&self.bytes[..self.size])
    }

    /// Whether any edit has been made.
    pub fn is_changed(&self) -> bool {
        self.changed.contains(&true)
    }

    pub(crate) fn touch(&mut self, range: Range<usize>) {
        self.changed[range.start / BLOCK..range.end.div_ceil(BLOCK)].fill(true);
    }

    pub(crate) fn has_changed_in(&self, range: Range<usize>) -> bool {
        self.changed.iter().take(range.end.div_ceil(BLOCK)).skip(range.start / BLOCK).any(|&changed| changed)
    }

    /// The header and load commands, for writing.
    pub(crate) fn front(&mut self) -> Result<&mut [u8]> {
        let end = self.view()?.commands_end();
        self.touch(0..end);
        Ok(&mut self.bytes[..end])
    }

    pub(crate) fn range_mut(&mut self, offset: Offset, size: usize) -> Result<&mut [u8]> {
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
        let SectionUpdate { name, flags, address, contents } = update;
        let offset = self.update_header(index, name, flags, address, contents.len())?;
        self.write(offset, contents)
    }

    /// Returns the section's new place in the file.
    pub(crate) fn update_header(
        &mut self,
        index: SectionIndex,
        name: &str,
        flags: u32,
        address: Address,
        size: usize,
    ) -> Result<Offset> {
        let file = self.view()?;
        let Some(section) = file.sections().get(index.0 as usize) else { return fail("there is no such section") };
        let offset = section.offset.0.wrapping_add_signed(address.distance_from(section.address));
        let fields = SectionFields::at(section.header, file.wide);
        let segment = section.segment.to_vec();
        let front = self.range_mut(Offset(0), file.commands_end())?;
        fields.set_names(front, &segment, name.as_bytes());
        fields.address.set(front, address.0)?;
        fields.size.set(front, size as u64)?;
        fields.offset.set(front, offset)?;
        fields.flags.set(front, flags.into())?;
        Ok(Offset(offset))
    }

    /// Takes out the headers of empty sections, and renumbers the later sections in the symbol table.
    pub fn remove_sections(&mut self, indexes: &[SectionIndex]) -> Result<()> {
        let mut indexes = indexes.to_vec();
        indexes.sort_unstable();
        indexes.dedup();
        self.renumber_sections(&indexes)?;
        for index in indexes.into_iter().rev() {
            let file = self.view()?;
            let header =
                file.sections().get(index.0 as usize).filter(|section| section.size == 0).map(|section| section.header);
            let segment = file.segments().iter().rfind(|segment| Some(segment.command.at) < header);
            let (Some(header), Some(segment)) = (header, segment) else {
                return fail("there is no such empty section");
            };
            let segment = SegmentFields::at(segment.command.at, file.wide);
            let header_size = file.section_header_size();
            let front = self.front()?;
            front[header..][..header_size].fill(0);
            front[header..].rotate_left(header_size);
            segment.section_count.add(front, -1)?;
            segment.command_size.add(front, -(header_size as i64))?;
            COMMANDS_SIZE.add(front, -(header_size as i64))?;
        }
        Ok(())
    }

    /// Takes out the last `LC_RPATH` command that names `path`, if there is one.
    pub fn remove_run_path(&mut self, path: &[u8]) -> Result<()> {
        /// The path follows the command's kind, its size and the path's offset.
        const PATH_START: usize = 12;
        let file = self.view()?;
        let names_path = |body: &[u8]| body.get(PATH_START..).is_some_and(|stored| until_nul(stored) == path);
        let mut commands = file.commands.iter().copied();
        let Some(command) = commands.rfind(|&command| command.kind == lc::LC_RPATH && names_path(file.body(command)))
        else {
            return Ok(());
        };
        let front = self.front()?;
        front[command.at..][..command.size].fill(0);
        front[command.at..].rotate_left(command.size);
        COMMAND_COUNT.add(front, -1)?;
        COMMANDS_SIZE.add(front, -(command.size as i64))
    }

    /// `removed` is in order.
    fn renumber_sections(&mut self, removed: &[SectionIndex]) -> Result<()> {
        /// The place in a symbol of its section's number, which counts from 1.
        const SECTION_NUMBER: usize = 5;
        const TYPE: usize = 4;
        let file = self.view()?;
        if file.command(lc::LC_SEGMENT_SPLIT_INFO).is_some() {
            return fail("the image's split information has numbers of sections");
        }
        let Some(symtab) = file.command(lc::LC_SYMTAB) else { return Ok(()) };
        let table_at = Offset(Field::word(symtab.at + 8).get(file.bytes)?);
        let symbol_size = file.symbol_size();
        for symbol in self.range_mut(table_at, file.symbol_table.len())?.chunks_exact_mut(symbol_size) {
            // The debug map's entry for an object has the processor's subtype there.
            if symbol[TYPE] == N_OSO {
                continue;
            }
            let number = u32::from(symbol[SECTION_NUMBER]);
            symbol[SECTION_NUMBER] -= removed.partition_point(|index| index.0.saturating_add(1) < number) as u8;
        }
        Ok(())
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
    pub(crate) fn cut(&mut self, start: u64, size: u64, segment: &SegmentFields) -> Result<()> {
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
}
