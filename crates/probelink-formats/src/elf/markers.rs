//! Finds the place for a marker: a new section that tells tracers how far a segment is from its offset in the file.
//!
//! The marker must come last in the section table, since `.dynsym` is loaded, and holds the indexes of the others. dwz and
//! BOLT then refuse it if it starts where another section does, and llvm-objcopy moves it out of its segment if it is empty
//! and at the end. So it gets a byte of its own.

use std::ops::Range;

use goblin::elf::program_header::PT_LOAD;

use crate::elf::headers::Headers;
use crate::elf::segments::limit_of;

/// Where a marker can be. Each has its address.
#[derive(Debug, Clone, Copy)]
pub(super) enum Place {
    /// An unused byte between two sections.
    Between(u64),
    /// A byte by which the segment must grow.
    After(u64),
    /// The start of the segment's zero-filled part. The marker is then zero-filled and empty, and no tool minds it.
    BeforeZeros(u64),
}

/// The first byte of segment `index` that is between two sections, and that no header of the file describes.
fn unused_byte(headers: &Headers, index: usize) -> Option<u64> {
    let segment = &headers.segments[index];
    let stored = segment.p_vaddr..segment.p_vaddr + segment.p_filesz;
    let mut sections: Vec<Range<u64>> = Vec::new();
    for section in headers.sections.iter().filter(|it| it.takes_memory() && stored.contains(&it.header.sh_addr)) {
        sections.push(section.header.sh_addr..section.end_address());
    }
    sections.sort_by_key(|section| section.start);

    let mut described = vec![
        headers.file.e_phoff..headers.end_of_segment_table(),
        headers.file.e_shoff..headers.end_of_section_table(),
    ];
    for other in headers.segments.iter().filter(|other| other.p_type != PT_LOAD) {
        described.push(other.p_offset..other.p_offset.saturating_add(other.p_filesz));
    }
    for section in headers.sections.iter().filter(|section| !section.header.is_alloc()) {
        described.push(section.header.sh_offset..section.header.sh_offset.saturating_add(section.header.sh_size));
    }

    let mut end = sections.first()?.end;
    for section in sections {
        let offset = || segment.p_offset + (end - segment.p_vaddr);
        if end < section.start && !described.iter().any(|range| range.contains(&offset())) {
            return Some(end);
        }
        end = end.max(section.end);
    }
    None
}

/// None if the segment has no unused byte, and another follows it at once.
pub(super) fn place_in(headers: &Headers, index: usize, page_size: u64) -> Option<Place> {
    let segment = &headers.segments[index];
    let end = segment.p_vaddr + segment.p_filesz;
    if let Some(address) = unused_byte(headers, index) {
        Some(Place::Between(address))
    } else if segment.p_memsz > segment.p_filesz {
        Some(Place::BeforeZeros(end))
    } else {
        (end < limit_of(headers, index, page_size)).then_some(Place::After(end))
    }
}
