//! The size of a DOF, and where its sections are.

use std::ops::Range;

use crate::dof::format::{
    HEADER_SIZE, PROVIDER_SIZE, RECORD_SIZE, RELOCATION_HEADER_SIZE, RELOCATION_SIZE, SECTION_HEADER_SIZE, SIZE_LIMIT,
    SLOT_SIZE,
};
use crate::dof::instances::NameIndex;
use crate::dof::sizes;

/// How much a DOF has of each thing that varies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    pub records: usize,
    pub argument_map_size: usize,
    /// Probe slots, then is-enabled slots.
    pub slots: [usize; 2],
    pub strings_size: usize,
}

/// Where the sections of a DOF are, in file order.
pub(crate) struct Layout {
    pub section_count: usize,
    pub records: Range<usize>,
    pub argument_map: Range<usize>,
    pub probe_slots: Range<usize>,
    pub enabled_slots: Range<usize>,
    pub provider: Range<usize>,
    pub relocations: Range<usize>,
    pub relocation_header: Range<usize>,
    pub strings: Range<usize>,
}

/// With its NUL. The empty string is the table's first byte, and is never added again.
pub(crate) fn string_size(text: &[u8]) -> usize {
    if text.is_empty() { 0 } else { text.len() + 1 }
}

impl Extent {
    pub fn of_provider(name: &str) -> Self {
        Self { records: 0, argument_map_size: 0, slots: [0; 2], strings_size: 1 + string_size(name.as_bytes()) }
    }

    pub fn with_probe(mut self, probe: &Probe) -> Self {
        self.argument_map_size += usize::from(probe.argument_count);
        self.strings_size += string_size(probe.name.as_bytes()) + 2 * probe.types.len();
        self
    }

    pub fn with_record(mut self, function: &[u8], record: Record) -> Self {
        self.records += 1;
        self.slots[0] += usize::from(record.site_counts[0]);
        self.slots[1] += usize::from(record.site_counts[1]);
        self.strings_size += string_size(function);
        self
    }

    /// Whether the kernel takes a DOF of this extent. Only one near the limit is laid out to tell.
    #[inline]
    pub fn fits(self) -> bool {
        let records = self.records * (RECORD_SIZE + RELOCATION_SIZE);
        let varying =
            records + self.argument_map_size + (self.slots[0] + self.slots[1]) * SLOT_SIZE + self.strings_size;
        varying + (sizes::PER_DOF as usize) < SIZE_LIMIT || self.size() < SIZE_LIMIT
    }

    pub fn size(self) -> usize {
        self.layout().strings.end
    }

    pub(crate) fn layout(self) -> Layout {
        let section_count = if self.slots[1] == 0 { 7 } else { 8 };
        let mut end = HEADER_SIZE + SECTION_HEADER_SIZE * section_count;
        let mut next = |alignment: usize, size: usize| {
            let start = end.next_multiple_of(alignment);
            end = start + size;
            start..end
        };
        Layout {
            section_count,
            records: next(8, self.records * RECORD_SIZE),
            argument_map: next(1, self.argument_map_size),
            probe_slots: next(4, self.slots[0] * SLOT_SIZE),
            enabled_slots: next(4, self.slots[1] * SLOT_SIZE),
            provider: next(4, PROVIDER_SIZE),
            relocations: next(8, self.records * RELOCATION_SIZE),
            relocation_header: next(4, RELOCATION_HEADER_SIZE),
            strings: next(1, self.strings_size),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Probe {
    pub name: String,
    /// Each ends in NUL.
    pub types: String,
    pub argument_count: u8,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Record {
    pub function: NameIndex,
    /// Probe sites, then is-enabled sites.
    pub site_counts: [u16; 2],
}
