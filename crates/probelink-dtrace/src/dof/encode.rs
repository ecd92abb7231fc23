//! The bytes of a DOF.

use std::convert::Infallible;
use std::ops::Range;

use crate::ctype::DataModel;
use crate::dof::extent::Layout;
use crate::dof::format::{
    Distance, DofOffset, HEADER_SIZE, LOADABLE, MAGIC, RECORD_SIZE, RELOCATION_SIZE, SECTION_HEADER_SIZE, SLOT_SIZE,
    VERSIONS, kind,
};
use crate::dof::outline::OutlinedDof;
use crate::dof::site::{Place, SiteIndex};

/// The header's counts of integer and tuple registers.
const REGISTERS: [u8; 2] = [8, 8];
/// The type of each relocation: set a 64-bit field.
const RELOCATION_SETX: usize = 1;

/// A written DOF whose slots wait for addresses.
#[derive(Debug, Clone)]
pub struct Encoded {
    bytes: Vec<u8>,
    /// The two offset sections are adjacent, so all slots form one run.
    first_slot: usize,
    slot_count: usize,
}

impl Encoded {
    /// The DOF, with each site's index in its slot.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The sites that this DOF describes, and where their slots are.
    pub fn slots(&self) -> impl Iterator<Item = (SiteIndex, DofOffset)> {
        let slots = self.bytes[self.first_slot..].as_chunks::<SLOT_SIZE>().0[..self.slot_count].iter();
        let offsets = (self.first_slot..).step_by(SLOT_SIZE).map(DofOffset);
        slots.map(|slot| SiteIndex(u32::from_le_bytes(*slot) as usize)).zip(offsets)
    }

    /// The finished DOF, with each slot holding what `distance` gives for its site.
    pub fn fill<E>(mut self, mut distance: impl FnMut(SiteIndex) -> Result<Distance, E>) -> Result<Vec<u8>, E> {
        for slot in &mut self.bytes[self.first_slot..].as_chunks_mut::<SLOT_SIZE>().0[..self.slot_count] {
            *slot = distance(SiteIndex(u32::from_le_bytes(*slot) as usize))?.0.to_le_bytes();
        }
        Ok(self.bytes)
    }
}

/// A section that is being written.
struct Cursor {
    start: usize,
    written: usize,
}

impl Cursor {
    fn new(section: &Range<usize>) -> Self {
        Self { start: section.start, written: 0 }
    }

    /// Returns where the bytes are in the section.
    #[inline]
    fn put(&mut self, dof: &mut [u8], bytes: &[u8]) -> usize {
        let at = self.written;
        dof[self.start + at..][..bytes.len()].copy_from_slice(bytes);
        self.written += bytes.len();
        at
    }

    #[inline]
    fn put_words<const N: usize>(&mut self, dof: &mut [u8], words: [usize; N]) -> usize {
        self.put(dof, words.map(|word| (word as u32).to_le_bytes()).as_flattened())
    }

    #[inline]
    fn put_string(&mut self, dof: &mut [u8], text: &[u8]) -> usize {
        if text.is_empty() {
            return 0;
        }
        let at = self.put(dof, text);
        // The DOF starts as zeros, so the NUL is there.
        self.written += 1;
        at
    }
}

impl OutlinedDof<'_> {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.part.extent.size()
    }

    /// Replaces the contents of `dof` by this DOF, with each slot holding what `distance` gives for its site.
    pub fn write<E>(&self, dof: &mut Vec<u8>, mut distance: impl FnMut(Place) -> Result<Distance, E>) -> Result<(), E> {
        let layout = self.part.extent.layout();
        dof.clear();
        dof.resize(layout.strings.end, 0);
        self.write_headers(dof, &layout);

        let mut strings = Cursor::new(&layout.strings);
        strings.put(dof, &[0]);
        self.write_records(dof, &layout, &mut strings);
        let name = strings.put_string(dof, self.outline.provider.name.as_bytes());
        self.write_provider(dof, &layout, name);

        let slots = dof[layout.probe_slots.start..layout.enabled_slots.end].as_chunks_mut::<SLOT_SIZE>().0;
        for (slot, &site) in slots.iter_mut().zip(self.part.slots.iter().flatten()) {
            *slot = distance(site)?.0.to_le_bytes();
        }
        Ok(())
    }

    pub(super) fn encoded(&self) -> Encoded {
        let mut bytes = Vec::new();
        let Ok(()) = self.write(&mut bytes, |site| Ok::<_, Infallible>(Distance(site.anchor.0 as i32)));
        let extent = self.part.extent;
        Encoded { bytes, first_slot: extent.layout().probe_slots.start, slot_count: extent.slots.iter().sum() }
    }

    fn write_headers(&self, dof: &mut [u8], layout: &Layout) {
        let mut front = Cursor { start: 0, written: 0 };
        front.put(dof, &MAGIC);
        front.put(dof, &[if self.outline.provider.model == DataModel::Lp64 { 2 } else { 1 }]);
        front.put(dof, &VERSIONS);
        front.put(dof, &REGISTERS);
        front.put(dof, &[0; 6]);
        front.put_words(dof, [0, HEADER_SIZE, SECTION_HEADER_SIZE, layout.section_count]);
        // In 64 bits each: where the section headers are, the load size, the file size, and padding.
        let size = layout.strings.end;
        front.put_words(dof, [HEADER_SIZE, 0, size, 0, size, 0, 0, 0]);

        let mut header = |kind: u32, alignment: usize, entry_size: usize, body: &Range<usize>| {
            let words = [kind as usize, alignment, LOADABLE as usize, entry_size, body.start, 0, body.len(), 0];
            front.put_words(dof, words);
        };
        header(kind::STRINGS, 1, 0, &layout.strings);
        header(kind::PROBES, 8, RECORD_SIZE, &layout.records);
        header(kind::ARGUMENT_MAP, 1, 1, &layout.argument_map);
        header(kind::PROBE_OFFSETS, 4, SLOT_SIZE, &layout.probe_slots);
        if !layout.enabled_slots.is_empty() {
            header(kind::ENABLED_OFFSETS, 4, SLOT_SIZE, &layout.enabled_slots);
        }
        header(kind::PROVIDER, 4, 0, &layout.provider);
        header(kind::RELOCATIONS, 8, RELOCATION_SIZE, &layout.relocations);
        header(kind::RELOCATION_HEADER, 4, 0, &layout.relocation_header);
    }

    fn write_records(&self, dof: &mut [u8], layout: &Layout, strings: &mut Cursor) {
        let mut records = Cursor::new(&layout.records);
        let mut relocations = Cursor::new(&layout.relocations);
        let mut argument_map = Cursor::new(&layout.argument_map);
        let mut first_fire = 0;
        let mut first_test = 0;
        for of_probe in &self.part.probes {
            let probe = &self.outline.probes[of_probe.probe];
            let name = strings.put_string(dof, probe.name.as_bytes());
            let types = strings.put(dof, probe.types.as_bytes());
            let translated_types = strings.put(dof, probe.types.as_bytes());
            let arguments = argument_map.put(dof, &Vec::from_iter(0..probe.argument_count));
            let argument_count = usize::from(probe.argument_count);
            for record in &of_probe.records {
                let function = strings.put_string(dof, self.outline.functions[record.function.0 as usize]);
                let [fires, tests] = record.site_counts.map(usize::from);
                let counts = argument_count | argument_count << 8 | fires << 16;
                let words = [
                    0,
                    0,
                    function,
                    name,
                    types,
                    translated_types,
                    arguments,
                    first_fire,
                    counts,
                    first_test,
                    tests,
                    0,
                ];
                let at = records.put_words(dof, words);
                relocations.put_words(dof, [function, RELOCATION_SETX, at, 0, 0, 0]);
                first_fire += fires;
                first_test += tests;
            }
        }
    }

    /// The provider and the relocation header, which name other sections by their indexes.
    fn write_provider(&self, dof: &mut [u8], layout: &Layout, name: usize) {
        const STRINGS: usize = 0;
        const PROBES: usize = 1;
        const ARGUMENT_MAP: usize = 2;
        const PROBE_OFFSETS: usize = 3;
        const ENABLED_OFFSETS: usize = 4;
        let mut provider = Cursor::new(&layout.provider);
        provider.put_words(dof, [STRINGS, PROBES, ARGUMENT_MAP, PROBE_OFFSETS, name]);
        for [name, data, class] in self.outline.provider.attributes.0 {
            provider.put(dof, &[0, class, data, name]);
        }
        provider.put_words(dof, [if layout.enabled_slots.is_empty() { 0 } else { ENABLED_OFFSETS }]);
        let relocations = layout.section_count - 2;
        Cursor::new(&layout.relocation_header).put_words(dof, [STRINGS, relocations, PROBES]);
    }
}
