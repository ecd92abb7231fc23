//! Where the generated sections go in the space that was reserved.

use probelink::comdat::SectionIndex;
use probelink::{Address, GeneratedKind, GeneratedSection, Offset};
use probelink_formats::FormatError;
use probelink_formats::macho::{ImageEditor, MachO, SectionUpdate};

use crate::error::Error;
use crate::macho::reservation::ReservedSection;

/// What a reserved section that nothing needs is called.
pub(super) const UNUSED_SECTION: &str = "__probe_unused";

/// A section header, and the address that it is to get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    pub section: SectionIndex,
    pub address: Address,
}

/// What is left of the reserved sections of one kind, which lie back to back in the image.
#[derive(Default)]
struct Pool {
    /// From last to first.
    headers: Vec<SectionIndex>,
    start: Address,
    size: u64,
}

impl Pool {
    fn find(image: &MachO, reserved: &[ReservedSection], of_thunks: bool) -> Result<Self, Error> {
        let mut found = Vec::new();
        for wanted in reserved.iter().filter(|section| section.holds_thunks == of_thunks) {
            let mut sections = (0..).map(SectionIndex).zip(image.sections());
            // A section may have grown after LTO.
            let section =
                sections.find(|(_, section)| section.name == wanted.name.as_bytes() && section.size >= wanted.size);
            let lost = || Error::Mismatch(format!("the linker dropped, renamed or resized section {}", wanted.name));
            found.push(section.ok_or_else(lost)?);
        }
        found.sort_by_key(|(_, section)| section.address);
        let mut pool = Self { start: found.first().map_or(Address(0), |(_, first)| first.address), ..Self::default() };
        for (index, section) in found {
            // dyld finds a DOF relative to the header.
            let is_near_header =
                of_thunks || image.header_segment().is_some_and(|segment| segment.name == section.segment);
            if section.address != pool.start + Offset(pool.size) || !is_near_header {
                let name = section.full_name();
                return Err(Error::Mismatch(format!("the linker moved section {name} away from its place")));
            }
            pool.headers.insert(0, index);
            pool.size += section.size;
        }
        Ok(pool)
    }

    /// None if there is no header or too little space.
    fn take(&mut self, size: u64) -> Option<Slot> {
        self.size = self.size.checked_sub(size)?;
        let slot = Slot { section: self.headers.pop()?, address: self.start };
        self.start = self.start + Offset(size);
        Some(slot)
    }
}

pub(super) struct Layout {
    /// One for each generated section.
    pub slots: Vec<Slot>,
    unused: Vec<Slot>,
    pub unused_bytes: u64,
}

impl Layout {
    /// None unless all that is `needed` fits.
    pub fn find(
        image: &MachO,
        reserved: &[ReservedSection],
        needed: &[GeneratedSection],
    ) -> Result<Option<Self>, Error> {
        let mut thunks = Pool::find(image, reserved, true)?;
        let mut dofs = Pool::find(image, reserved, false)?;
        let take = |section: &GeneratedSection| match section.kind {
            GeneratedKind::Thunks => thunks.take(section.size),
            _ => dofs.take(section.size),
        };
        let Some(slots) = needed.iter().map(take).collect() else { return Ok(None) };
        let unused = std::iter::from_fn(|| thunks.take(0).or_else(|| dofs.take(0))).collect();
        Ok(Some(Self { slots, unused, unused_bytes: thunks.size + dofs.size }))
    }

    pub fn empty_unused_sections(&self, editor: &mut ImageEditor, removes_headers: bool) -> Result<(), FormatError> {
        for &Slot { section, address } in &self.unused {
            editor.update_section(section, SectionUpdate { name: UNUSED_SECTION, flags: 0, address, contents: &[] })?;
        }
        if removes_headers {
            editor.remove_sections(&self.unused.iter().map(|slot| slot.section).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_runs_out_of_bytes_or_of_headers() {
        let pool = || Pool { headers: vec![SectionIndex(4), SectionIndex(3)], start: Address(100), size: 50 };
        let slot = |section, address| Some(Slot { section: SectionIndex(section), address: Address(address) });
        let mut fitting = pool();
        assert_eq!([40, 10, 0].map(|size| fitting.take(size)), [slot(3, 100), slot(4, 140), None]);
        let mut small = pool();
        assert_eq!([40, 11].map(|size| small.take(size)), [slot(3, 100), None]);
    }
}
