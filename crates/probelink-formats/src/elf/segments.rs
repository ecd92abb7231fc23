//! Lengthens the part of a segment that is in the file. What follows moves on in the file, and keeps its address.
//!
//! `strip` and `objcopy` lay a file out afresh from its sections, and would close a mere gap. So each byte that a segment
//! gains belongs to a section.

use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use goblin::elf::section_header::{SHF_TLS, SHT_NOBITS, SHT_PROGBITS, SectionHeader};

/// No more zeros than this are added to a file.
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
        if offset >= self.offset { offset + self.size } else { offset }
    }
}

/// The position of the loaded segment whose memory holds `address`.
pub(super) fn segment_at(segments: &[ProgramHeader], address: u64) -> Option<usize> {
    segments.iter().position(|it| it.p_type == PT_LOAD && address.wrapping_sub(it.p_vaddr) < it.p_memsz)
}

/// Whether a section takes up memory of a segment. Zero-filled thread-local data is only a pattern for other memory.
pub(super) fn takes_memory(section: &SectionHeader) -> bool {
    section.is_alloc() && !(section.sh_type == SHT_NOBITS && section.sh_flags & u64::from(SHF_TLS) != 0)
}

/// Makes the file hold segment `index` up to the address `end`. None, and no change, if that takes too many bytes.
pub(super) fn store_up_to(
    segments: &mut [ProgramHeader],
    sections: &mut [SectionHeader],
    index: usize,
    end: u64,
) -> Option<Gap> {
    let old = segments[index].clone();
    let file_size = end.checked_sub(old.p_vaddr)?;
    let growth = file_size.checked_sub(old.p_filesz)?;
    // An offset must stay congruent to its address.
    let alignment = segments.iter().filter(|it| it.p_type == PT_LOAD).map(|it| it.p_align).fold(1, u64::max);
    // A segment of zeros alone has no place in the file yet, and mostly an offset of 0. It goes after all others.
    let is_unplaced = old.p_filesz == 0;
    let loaded = segments.iter().filter(|it| it.p_type == PT_LOAD && it.p_filesz > 0);
    let end_of_loaded = loaded.map(|it| it.p_offset + it.p_filesz).max()?;
    let offset = if is_unplaced { end_of_loaded } else { old.p_offset + old.p_filesz };
    let padding = if is_unplaced { old.p_vaddr.wrapping_sub(offset) % alignment } else { 0 };
    let new_offset = if is_unplaced { offset + padding } else { old.p_offset };
    let size = (padding + growth).checked_next_multiple_of(alignment).filter(|&size| size <= MAX_GROWTH)?;
    let gap = Gap { offset, size };

    // What starts at the segment's end belongs to it only if it is empty, and no other segment starts there.
    let old_end = old.p_vaddr + old.p_memsz;
    let owns_its_end = segment_at(segments, old_end).is_none();
    let is_inside = |address: u64| (old.p_vaddr..old_end).contains(&address) || address == old_end && owns_its_end;
    for section in sections.iter_mut() {
        if !section.is_alloc() || !is_inside(section.sh_addr) {
            section.sh_offset = gap.moved(section.sh_offset);
            continue;
        }
        let is_stored_now = takes_memory(section) && section.sh_type == SHT_NOBITS && section.sh_addr < end;
        if is_stored_now {
            section.sh_type = SHT_PROGBITS;
        }
        if is_stored_now || is_unplaced {
            section.sh_offset = new_offset + (section.sh_addr - old.p_vaddr).min(file_size);
        }
    }
    for segment in segments.iter_mut().filter(|segment| !is_inside(segment.p_vaddr)) {
        segment.p_offset = gap.moved(segment.p_offset);
    }
    segments[index].p_offset = new_offset;
    segments[index].p_filesz = file_size;
    segments[index].p_memsz = file_size.max(old.p_memsz);
    Some(gap)
}

/// Gives zero-filled sections an offset in their segment, where mold has left 0.
///
/// patchelf would move such a section to the start of the file. Depending on its size, that pushes `.dynamic` into a
/// read-only page, and the program crashes as it is loaded.
pub(super) fn place_zero_filled(segments: &[ProgramHeader], sections: &mut [SectionHeader]) {
    for section in sections.iter_mut().filter(|it| it.is_alloc() && it.sh_type == SHT_NOBITS && it.sh_offset == 0) {
        if let Some(index) = segment_at(segments, section.sh_addr) {
            let segment = &segments[index];
            section.sh_offset = segment.p_offset + (section.sh_addr - segment.p_vaddr).min(segment.p_filesz);
        }
    }
}

/// The segment before segment `index` in the file, and the address up to which the file must hold it so that no tool
/// can pack the two into one page. None if they share a page of memory.
///
/// A tool puts a segment at the next offset that is congruent to its address. That is on a new page if the segment before
/// ends later in its page than this one starts, or fills it.
pub(super) fn end_before_own_page(segments: &[ProgramHeader], index: usize, page_size: u64) -> Option<(usize, u64)> {
    let next = &segments[index];
    let is_before = |it: &ProgramHeader| it.p_type == PT_LOAD && it.p_filesz > 0 && it.p_offset < next.p_offset;
    let (position, before) =
        segments.iter().enumerate().filter(|(_, it)| is_before(it)).max_by_key(|(_, it)| it.p_offset)?;
    let mut end = before.p_vaddr.checked_add(before.p_memsz)?;
    let start_in_page = next.p_vaddr % page_size;
    if (1..=start_in_page).contains(&(end % page_size)) {
        end += start_in_page - end % page_size + 1;
    }
    (end <= next.p_vaddr - start_in_page).then_some((position, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(p_offset: u64, p_vaddr: u64, p_filesz: u64, p_memsz: u64) -> ProgramHeader {
        ProgramHeader { p_type: PT_LOAD, p_offset, p_vaddr, p_filesz, p_memsz, p_align: 0x1000, ..Default::default() }
    }

    #[test]
    fn a_segment_ends_with_its_page_or_past_the_start_of_the_next() {
        let end = |memory, next| end_before_own_page(&[load(0x700, 0x2700, 0x100, memory), next], 1, 0x1000);
        assert_eq!(end(0x900, load(0x810, 0x3810, 8, 8)), Some((0, 0x3000)));
        assert_eq!(end(0x100, load(0x810, 0x3810, 8, 8)), Some((0, 0x2811)));
        assert_eq!(end(0x100, load(0x810, 0x2810, 8, 8)), None);
    }

    #[test]
    fn what_follows_moves_by_whole_pages() {
        let mut segments = [load(0x700, 0x2700, 0x100, 0x900), load(0x800, 0x3800, 8, 8)];
        let section =
            |sh_type, sh_addr| SectionHeader { sh_type, sh_addr, sh_offset: 0x800, sh_flags: 3, ..Default::default() };
        let mut sections = [section(SHT_NOBITS, 0x2800), section(SHT_PROGBITS, 0x3800)];
        store_up_to(&mut segments, &mut sections, 0, 0x3000).unwrap();
        assert_eq!(segments, [load(0x700, 0x2700, 0x900, 0x900), load(0x1800, 0x3800, 8, 8)]);
        assert_eq!(sections.map(|it| (it.sh_type, it.sh_offset)), [(SHT_PROGBITS, 0x800), (SHT_PROGBITS, 0x1800)]);
        assert!(store_up_to(&mut segments, &mut [], 1, 1 << 30).is_none());
    }
}
