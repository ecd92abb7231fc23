//! The reservation, as the linker has placed it in the image.

use probelink::comdat::SectionIndex;
use probelink::{Address, GeneratedKind, GeneratedSection, Offset};
use probelink_formats::FormatError;
use probelink_formats::macho::{ImageEditor, MachO, S_ZEROFILL, Section, SectionUpdate};

use super::reserve::Reservation;
use crate::Error;

/// What a reserved section that nothing needs is called. Removing its header means rewriting every symbol.
const UNUSED_SECTION: &str = "__probe_unused";

/// Where a generated section goes.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// The header that it takes over.
    pub section: SectionIndex,
    pub address: Address,
    pub offset: Offset,
}

/// The reserved sections of one kind, which lie back to back in the image.
#[derive(Default)]
struct Pool {
    sections: Vec<SectionIndex>,
    /// Those of them that have no bytes in the file yet.
    hollow: Vec<SectionIndex>,
    start: Address,
    offset: Offset,
    size: u64,
}

/// How much of a pool is taken.
#[derive(Default, Clone, Copy)]
struct Taken {
    sections: usize,
    bytes: u64,
}

impl Taken {
    fn add(&mut self, section: &GeneratedSection) {
        self.sections += 1;
        self.bytes += section.size;
    }
}

/// The pool for thunks, and that for DOFs.
pub(super) struct Pools([Pool; 2]);

fn pool_of(section: &GeneratedSection) -> usize {
    usize::from(section.kind != GeneratedKind::Thunks)
}

impl Pool {
    fn find(image: &MachO, reservation: &Reservation, of_thunks: bool) -> Result<Self, Error> {
        let mut found: Vec<(SectionIndex, &Section)> = Vec::new();
        for room in reservation.rooms.iter().filter(|room| room.holds_thunks == of_thunks) {
            let mut sections = (0..).map(SectionIndex).zip(image.sections());
            let section =
                sections.find(|(_, section)| section.name == room.name.as_bytes() && section.size == room.size);
            let lost = || Error::Mismatch(format!("the linker dropped, renamed or resized section {}", room.name));
            found.push(section.ok_or_else(lost)?);
        }
        found.sort_by_key(|(_, section)| section.address);
        let Some((_, first)) = found.first() else { return Ok(Self::default()) };
        let mut pool = Self { start: first.address, offset: first.offset, ..Self::default() };
        let first_segment = image.segments().iter().find(|segment| segment.offset.0 == 0 && segment.file_size > 0);
        for (index, section) in found {
            // dyld finds a DOF relative to the header.
            let is_near_header = of_thunks || first_segment.is_some_and(|segment| segment.name == section.segment);
            if section.address != pool.start + Offset(pool.size) || !is_near_header {
                return Err(Error::Mismatch(format!(
                    "the linker moved section {} away from its place",
                    section.full_name()
                )));
            }
            pool.sections.push(index);
            if section.kind() == S_ZEROFILL {
                pool.hollow.push(index);
            }
            pool.size += section.size;
        }
        Ok(pool)
    }
}

impl Pools {
    pub fn find(image: &MachO, reservation: &Reservation) -> Result<Self, Error> {
        Ok(Self([Pool::find(image, reservation, true)?, Pool::find(image, reservation, false)?]))
    }

    pub fn sections(&self) -> Vec<SectionIndex> {
        self.0.iter().flat_map(|pool| &pool.sections).copied().collect()
    }

    pub fn hollow_sections(&self) -> &[SectionIndex] {
        &self.0[1].hollow
    }

    /// A slot for each of `needed`, if they all fit.
    pub fn allot(&self, needed: &[GeneratedSection]) -> Option<Vec<Slot>> {
        let mut taken = [Taken::default(); 2];
        let mut slots = Vec::new();
        for section in needed {
            let pool = &self.0[pool_of(section)];
            let taken = &mut taken[pool_of(section)];
            slots.push(Slot {
                section: *pool.sections.get(taken.sections)?,
                address: pool.start + Offset(taken.bytes),
                offset: Offset(pool.offset.0 + taken.bytes),
            });
            taken.add(section);
            if taken.bytes > pool.size {
                return None;
            }
        }
        Some(slots)
    }

    /// Empties the sections that `needed` leaves over, and returns them.
    pub fn retire_rest(
        &self,
        needed: &[GeneratedSection],
        editor: &mut ImageEditor,
    ) -> Result<Vec<SectionIndex>, FormatError> {
        let mut taken = [Taken::default(); 2];
        for section in needed {
            taken[pool_of(section)].add(section);
        }
        let mut retired = Vec::new();
        for (pool, taken) in self.0.iter().zip(taken) {
            let address = pool.start + Offset(taken.bytes);
            for &index in &pool.sections[taken.sections..] {
                editor
                    .update_section(index, SectionUpdate { name: UNUSED_SECTION, flags: 0, address, contents: &[] })?;
                retired.push(index);
            }
        }
        Ok(retired)
    }
}
