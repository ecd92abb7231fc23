//! The reservation, as the linker has placed it in the image.

use std::ops::Range;

use probelink::comdat::SectionIndex;
use probelink::{Address, GeneratedSection, Offset};
use probelink_formats::FormatError;
use probelink_formats::macho::{ImageEditor, MachO, SectionUpdate};

use super::reserve::Reservation;
use crate::Error;

/// What a reserved section that nothing needs is called. Removing its header would renumber the others.
const UNUSED_SECTION: &str = "__probe_unused";

/// The reserved sections of one kind, which lie back to back in the image.
#[derive(Default)]
pub(super) struct Pool {
    sections: Vec<SectionIndex>,
    start: Address,
    offset: Offset,
    size: u64,
}

impl Pool {
    pub fn find(image: &MachO, reservation: &Reservation, thunks: bool) -> Result<Self, Error> {
        let mut found = Vec::new();
        for room in reservation.sections.iter().filter(|room| room.holds_thunks == thunks) {
            let mut sections = (0..).map(SectionIndex).zip(image.sections());
            let section =
                sections.find(|(_, section)| section.name == room.name.as_bytes() && section.size == room.size);
            found.push(section.ok_or_else(|| {
                Error::Mismatch(format!("the linker dropped, renamed or resized section {}", room.name))
            })?);
        }
        found.sort_by_key(|(_, section)| section.address);
        let (start, offset) = found.first().map(|(_, first)| (first.address, first.offset)).unwrap_or_default();
        let mut pool = Self { start, offset, ..Self::default() };
        let first_segment = image.segments().iter().find(|segment| segment.offset.0 == 0 && segment.file_size > 0);
        for (index, section) in found {
            // dyld finds a DOF relative to the header.
            let near_header = thunks || first_segment.is_some_and(|segment| segment.name == section.segment);
            if section.address != pool.start + Offset(pool.size) || !near_header {
                return Err(Error::Mismatch(format!(
                    "the linker moved section {} away from its place",
                    section.full_name()
                )));
            }
            pool.sections.push(index);
            pool.size += section.size;
        }
        Ok(pool)
    }

    pub fn file_range(&self) -> Range<usize> {
        self.offset.0 as usize..(self.offset.0 + self.size) as usize
    }

    /// The header and address of each of `needed`, if they all fit.
    pub fn allot(&self, needed: &[GeneratedSection]) -> Option<Vec<(SectionIndex, Address)>> {
        let fits =
            needed.len() <= self.sections.len() && needed.iter().map(|section| section.size).sum::<u64>() <= self.size;
        let starts =
            needed.iter().scan(self.start, |next, section| Some(std::mem::replace(next, *next + Offset(section.size))));
        fits.then(|| self.sections.iter().copied().zip(starts).collect())
    }

    /// Empties the sections that `needed` leaves over.
    pub fn retire_rest(&self, needed: &[GeneratedSection], editor: &mut ImageEditor) -> Result<(), FormatError> {
        let address = self.start + Offset(needed.iter().map(|section| section.size).sum());
        let unused = SectionUpdate { name: UNUSED_SECTION, flags: 0, address, contents: &[] };
        self.sections.iter().skip(needed.len()).try_for_each(|&index| editor.update_section(index, unused))
    }
}
