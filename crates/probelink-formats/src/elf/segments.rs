//! Lengthens the part of a segment that is in the file. What follows moves on in the file, and keeps its address.
//!
//! `strip` and `objcopy` lay a file out afresh from its sections, and would close a mere gap. So each byte that a segment
//! gains belongs to a section.

use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use goblin::elf::section_header::SHT_PROGBITS;

use crate::elf::headers::Headers;

/// No more zeros than this are added to one segment.
const MAX_GROWTH: u64 = 16 << 20;

/// Zeros that are inserted into the file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gap {
    pub offset: u64,
    pub size: u64,
}

impl Gap {
    /// The new place of what was at `offset`.
    pub fn moved(self, offset: u64) -> u64 {
        if offset >= self.offset { offset.saturating_add(self.size) } else { offset }
    }
}

/// The address up to which segment `index` can grow: the start of the next segment's first page.
pub(super) fn limit_of(headers: &Headers, index: usize, page_size: u64) -> u64 {
    let start = headers.segments[index].p_vaddr;
    let later = headers.loaded_segments().filter(|it| it.p_memsz > 0 && it.p_vaddr > start);
    let highest = if headers.context.is_big() { u64::MAX } else { u32::MAX.into() };
    let next = later.map(|it| it.p_vaddr).fold(highest, u64::min);
    next - next % page_size
}

/// Makes the file hold segment `index` up to the address `end`. None, and no change, if it does already, or if that takes
/// too many bytes.
pub(super) fn store_up_to(headers: &mut Headers, index: usize, end: u64) -> Option<Gap> {
    let old = headers.segments[index].clone();
    let file_size = end.checked_sub(old.p_vaddr)?;
    let growth = file_size.checked_sub(old.p_filesz).filter(|&growth| growth > 0)?;
    // An offset must stay congruent to its address.
    let alignment = headers.loaded_segments().map(|it| it.p_align).fold(1, u64::max);
    // A segment of zeros alone has no place in the file yet, and mostly an offset of 0. It goes after all others.
    let is_unplaced = old.p_filesz == 0;
    let stored = headers.loaded_segments().filter(|it| it.p_filesz > 0);
    let end_of_stored = stored.map(|it| it.p_offset + it.p_filesz).max()?;
    let offset = if is_unplaced { end_of_stored } else { old.p_offset + old.p_filesz };
    let padding = if is_unplaced { old.p_vaddr.wrapping_sub(offset) % alignment } else { 0 };
    let size = padding.checked_add(growth)?.checked_next_multiple_of(alignment).filter(|&size| size <= MAX_GROWTH)?;
    let new_offset = if is_unplaced { offset + padding } else { old.p_offset };
    let gap = Gap { offset, size };

    // What starts at the segment's end belongs to it only if it is empty, and no other segment starts there.
    let old_end = old.p_vaddr + old.p_memsz;
    let owns_its_end = headers.segment_at(old_end).is_none();
    let is_inside = |address: u64| (old.p_vaddr..old_end).contains(&address) || address == old_end && owns_its_end;
    // The zeros that end an earlier segment may have the gap's offset, and still stay with their segment.
    let earlier = headers.loaded_segments().filter(|it| it.p_filesz > 0 && it.p_offset < gap.offset);
    let staying = Vec::from_iter(earlier.map(|it| it.p_vaddr..it.p_vaddr + it.p_memsz));
    for section in &mut headers.sections {
        let address = section.header.sh_addr;
        if section.takes_memory() && !is_inside(address) && staying.iter().any(|range| range.contains(&address)) {
            continue;
        }
        if !section.header.is_alloc() || !is_inside(address) {
            section.header.sh_offset = gap.moved(section.header.sh_offset);
            continue;
        }
        let is_zeros = section.takes_memory() && section.is_zero_filled();
        if is_zeros && address < end {
            section.header.sh_type = SHT_PROGBITS;
        }
        if is_zeros || is_unplaced {
            section.header.sh_offset = new_offset + (address - old.p_vaddr).min(file_size);
        }
    }
    for segment in headers.segments.iter_mut().filter(|segment| !is_inside(segment.p_vaddr)) {
        segment.p_offset = gap.moved(segment.p_offset);
    }
    headers.file.e_phoff = gap.moved(headers.file.e_phoff);
    headers.file.e_shoff = gap.moved(headers.file.e_shoff);
    let segment = &mut headers.segments[index];
    segment.p_offset = new_offset;
    segment.p_filesz = file_size;
    segment.p_memsz = file_size.max(old.p_memsz);
    Some(gap)
}

/// Gives zero-filled sections an offset in their segment, where mold has left 0.
///
/// patchelf would move such a section to the start of the file. Depending on its size, that pushes `.dynamic` into a
/// read-only page, and the program crashes as it is loaded.
pub(super) fn place_zero_filled(headers: &mut Headers) {
    for position in 0..headers.sections.len() {
        let section = &headers.sections[position];
        if section.header.is_alloc()
            && section.is_zero_filled()
            && section.header.sh_offset == 0
            && let Some(index) = headers.segment_at(section.header.sh_addr)
        {
            let ProgramHeader { p_offset, p_vaddr, p_filesz, .. } = headers.segments[index];
            let offset = p_offset.saturating_add((section.header.sh_addr - p_vaddr).min(p_filesz));
            // eu-elflint takes a section for one of the first segment whose size in memory reaches its offset.
            let reaches = |it: &ProgramHeader| it.p_type == PT_LOAD && offset.wrapping_sub(it.p_offset) < it.p_memsz;
            if !headers.segments[..index].iter().any(reaches) {
                headers.sections[position].header.sh_offset = offset;
            }
        }
    }
}

/// A segment, and the address up to which the file must hold it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Growth {
    pub segment: usize,
    pub end: u64,
}

/// How the segment before segment `index` in the file must grow, so that no tool can pack the two into one page. None if
/// there is no room for that in memory.
///
/// A tool puts a segment at the next offset that is congruent to its address. That is on a new page if the segment before
/// ends later in its page than this one starts, or fills it.
pub(super) fn growth_before_own_page(headers: &Headers, index: usize, page_size: u64) -> Option<Growth> {
    let next = &headers.segments[index];
    let is_before = |it: &ProgramHeader| it.p_type == PT_LOAD && it.p_filesz > 0 && it.p_offset < next.p_offset;
    let earlier = headers.segments.iter().enumerate().filter(|(_, it)| is_before(it));
    let (segment, before) = earlier.max_by_key(|(_, it)| it.p_offset)?;
    let mut end = before.p_vaddr + before.p_memsz;
    let start_in_page = next.p_vaddr % page_size;
    if (1..=start_in_page).contains(&(end % page_size)) {
        end = end.checked_add(start_in_page - end % page_size + 1)?;
    }
    (end <= limit_of(headers, segment, page_size)).then_some(Growth { segment, end })
}

#[cfg(test)]
mod tests {
    use goblin::container::{Container, Ctx, Endian};
    use goblin::elf::header::Header;
    use goblin::elf::section_header::{SHT_NOBITS, SectionHeader};

    use super::*;
    use crate::elf::headers::Section;

    fn load(p_offset: u64, p_vaddr: u64, p_filesz: u64, p_memsz: u64) -> ProgramHeader {
        ProgramHeader { p_type: PT_LOAD, p_offset, p_vaddr, p_filesz, p_memsz, p_align: 0x1000, ..Default::default() }
    }

    fn headers(segments: [ProgramHeader; 2]) -> Headers<'static> {
        let context = Ctx::new(Container::Big, Endian::Little);
        Headers { file: Header::new(context), context, segments: segments.into(), sections: Vec::new(), names_index: 0 }
    }

    #[test]
    fn a_segment_ends_with_its_page_or_past_the_start_of_the_next() {
        let end = |memory, next| {
            let headers = headers([load(0x700, 0x2700, 0x100, memory), next]);
            growth_before_own_page(&headers, 1, 0x1000).map(|growth| growth.end)
        };
        assert_eq!(end(0x900, load(0x810, 0x3810, 8, 8)), Some(0x3000));
        assert_eq!(end(0x100, load(0x810, 0x3810, 8, 8)), Some(0x2811));
        assert_eq!(end(0x100, load(0x810, 0x2810, 8, 8)), None);
    }

    #[test]
    fn what_follows_moves_by_whole_pages() {
        let mut headers = headers([load(0x700, 0x2700, 0x100, 0x900), load(0x800, 0x3800, 8, 8)]);
        for (sh_type, sh_addr) in [(SHT_NOBITS, 0x2800), (SHT_PROGBITS, 0x3800)] {
            let header = SectionHeader { sh_type, sh_addr, sh_offset: 0x800, sh_flags: 3, ..Default::default() };
            headers.sections.push(Section { header, name: b"", contents: b"" });
        }
        store_up_to(&mut headers, 0, 0x3000).unwrap();
        assert_eq!(headers.segments, [load(0x700, 0x2700, 0x900, 0x900), load(0x1800, 0x3800, 8, 8)]);
        let places = Vec::from_iter(headers.sections.iter().map(|it| (it.header.sh_type, it.header.sh_offset)));
        assert_eq!(places, [(SHT_PROGBITS, 0x800), (SHT_PROGBITS, 0x1800)]);
        assert!(store_up_to(&mut headers, 1, 1 << 30).is_none());
    }
}
