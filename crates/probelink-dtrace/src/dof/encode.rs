//! The bytes of a DOF, and the split of a provider that is too large for one.

use super::instances::{self, Chain, Site};
use super::{Distance, DofOffset, RELOCATION_HEADER_SIZE, RELOCATION_SIZE, SiteIndex, kind};
use super::{HEADER_SIZE, LOADABLE, MAGIC, RECORD_SIZE, SECTION_HEADER_SIZE, SIZE_LIMIT, SLOT_SIZE, VERSIONS};
use crate::{Attributes, DataModel};

/// A record counts each kind of site in 16 bits.
const MAX_SITES_OF_A_KIND: usize = u16::MAX as usize;
/// With more, one record and the longest signature would not fit a DOF.
const MAX_SITES_OF_A_RECORD: usize = 110_000;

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

pub(super) struct Probe<'a> {
    pub name: String,
    /// Each ends in NUL.
    pub types: String,
    pub argument_count: u8,
    pub sites: Vec<Site<'a>>,
}

pub(super) struct Provider<'a> {
    pub name: &'a str,
    pub model: DataModel,
    pub attributes: Attributes,
}

/// The sections of the DOF being written.
#[derive(Default)]
struct Sections {
    strings: Vec<u8>,
    records: Vec<u8>,
    argument_map: Vec<u8>,
    slots: [Vec<u8>; 2],
    relocations: Vec<u8>,
    /// Offsets of the current probe's name, its two lists of types, and its argument map, once they are written.
    probe_fields: Option<[usize; 4]>,
}

fn put_words<const N: usize>(out: &mut Vec<u8>, words: [usize; N]) {
    out.extend_from_slice(words.map(|word| (word as u32).to_le_bytes()).as_flattened());
}

impl Sections {
    /// Keeps the memory for the next part of a split DOF.
    fn clear(&mut self) {
        let Self { strings, records, argument_map, slots: [probe_slots, enabled_slots], relocations, probe_fields } =
            self;
        [strings, records, argument_map, probe_slots, enabled_slots, relocations].into_iter().for_each(Vec::clear);
        *probe_fields = None;
    }

    fn add_string(&mut self, text: &[u8]) -> usize {
        if self.strings.is_empty() {
            self.strings.push(0);
        }
        if text.is_empty() {
            return 0;
        }
        let at = self.strings.len();
        self.strings.extend_from_slice(text);
        self.strings.push(0);
        at
    }

    fn add_probe(&mut self, probe: &Probe) -> [usize; 4] {
        let name = self.add_string(probe.name.as_bytes());
        let fields = [name, self.strings.len(), self.strings.len() + probe.types.len(), self.argument_map.len()];
        self.strings.extend_from_slice(probe.types.repeat(2).as_bytes());
        self.argument_map.extend(0..probe.argument_count);
        *self.probe_fields.insert(fields)
    }

    /// Writes a record for the first `counts` sites of `chains`, and takes them off.
    fn add_record(
        &mut self,
        probe: &Probe,
        function: &[u8],
        chains: &mut [Chain; 2],
        counts: [usize; 2],
        next: &[u32],
    ) {
        let [name, types, types_again, argument_map] = self.probe_fields.unwrap_or_else(|| self.add_probe(probe));
        let function = self.add_string(function);
        let [probe_slots, enabled_slots] = [0, 1].map(|kind| self.slots[kind].len() / SLOT_SIZE);
        let argc = usize::from(probe.argument_count);
        let packed = argc | argc << 8 | counts[0] << 16;
        put_words(&mut self.relocations, [function, 1, self.records.len(), 0, 0, 0]);
        put_words(
            &mut self.records,
            [0, 0, function, name, types, types_again, argument_map, probe_slots, packed, enabled_slots, counts[1], 0],
        );
        for ((chain, slots), count) in chains.iter_mut().zip(&mut self.slots).zip(counts) {
            for _ in 0..count {
                put_words(slots, [probe.sites[chain.pop(next)].index as usize]);
            }
        }
    }

    /// The size of the DOF if one more record went in.
    fn size_with(&self, provider: &str, probe: &Probe, function: &[u8], counts: [usize; 2]) -> usize {
        let (new_strings, new_arguments) = match self.probe_fields {
            Some(_) => (0, 0),
            None => (probe.name.len() + 1 + 2 * probe.types.len(), usize::from(probe.argument_count)),
        };
        let section_count = if self.slots[1].is_empty() && counts[1] == 0 { 7 } else { 8 };
        let slots = self.slots[0].len() + self.slots[1].len() + SLOT_SIZE * (counts[0] + counts[1]);
        let argument_map = (self.argument_map.len() + new_arguments).next_multiple_of(4);
        let function = if function.is_empty() { 0 } else { function.len() + 1 };
        let strings = self.strings.len().max(1) + new_strings + function + provider.len() + 1;
        let front = HEADER_SIZE + SECTION_HEADER_SIZE * section_count + self.records.len() + RECORD_SIZE;
        (front + argument_map + slots + super::PROVIDER_SIZE).next_multiple_of(8)
            + (self.relocations.len() + RELOCATION_SIZE)
            + RELOCATION_HEADER_SIZE
            + strings
    }
}

impl Provider<'_> {
    pub fn encode(&self, probes: &[Probe]) -> Vec<Encoded> {
        let (mut dofs, mut sections) = (Vec::new(), Sections::default());
        for probe in probes {
            sections.probe_fields = None;
            let (instances, next_site) = instances::group(&probe.sites);
            for instance in instances.iter().rev() {
                let mut chains = instance.chains;
                while chains[0].len() + chains[1].len() > 0 {
                    let probe_sites = chains[0].len().min(MAX_SITES_OF_A_KIND);
                    let counts = [
                        probe_sites,
                        chains[1].len().min(MAX_SITES_OF_A_KIND).min(MAX_SITES_OF_A_RECORD - probe_sites),
                    ];
                    if sections.size_with(self.name, probe, instance.function, counts) >= SIZE_LIMIT {
                        dofs.push(self.assemble(&mut sections));
                        sections.clear();
                    }
                    sections.add_record(probe, instance.function, &mut chains, counts, &next_site);
                }
            }
        }
        if !sections.records.is_empty() {
            dofs.push(self.assemble(&mut sections));
        }
        dofs
    }

    fn assemble(&self, sections: &mut Sections) -> Encoded {
        let has_enabled = !sections.slots[1].is_empty();
        let (mut provider, mut relocation_header) = (Vec::new(), Vec::new());
        put_words(&mut provider, [0, 1, 2, 3, sections.add_string(self.name.as_bytes())]);
        provider.extend(self.attributes.0.iter().flat_map(|&[name, data, class]| [0, class, data, name]));
        put_words(&mut provider, [if has_enabled { 4 } else { 0 }]);
        put_words(&mut relocation_header, [0, 5 + usize::from(has_enabled), 1]);

        // Type, alignment, entry size and bytes, in file order.
        let mut bodies = vec![
            (kind::PROBES, 8, RECORD_SIZE, &sections.records),
            (kind::ARGUMENT_MAP, 1, 1, &sections.argument_map),
            (kind::PROBE_OFFSETS, 4, SLOT_SIZE, &sections.slots[0]),
            (kind::ENABLED_OFFSETS, 4, SLOT_SIZE, &sections.slots[1]),
            (kind::PROVIDER, 4, 0, &provider),
            (kind::RELOCATIONS, 8, RELOCATION_SIZE, &sections.relocations),
            (kind::RELOCATION_HEADER, 4, 0, &relocation_header),
            (kind::STRINGS, 1, 0, &sections.strings),
        ];
        bodies.retain(|body| has_enabled || body.0 != kind::ENABLED_OFFSETS);

        let front_size = HEADER_SIZE + SECTION_HEADER_SIZE * bodies.len();
        let mut bytes = Vec::with_capacity(front_size + bodies.iter().map(|body| body.1 + body.3.len()).sum::<usize>());
        bytes.resize(front_size, 0);
        let mut headers = Vec::new();
        for (kind, alignment, entry_size, body) in bodies {
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            headers.push([kind as usize, alignment, LOADABLE as usize, entry_size, bytes.len(), 0, body.len(), 0]);
            bytes.extend_from_slice(body);
        }
        headers.rotate_right(1);

        let model = if self.model == DataModel::Lp64 { 2 } else { 1 };
        let mut front = [&MAGIC[..], &[model], &VERSIONS, &[8, 8, 0, 0, 0, 0, 0, 0]].concat();
        let size = bytes.len();
        put_words(
            &mut front,
            [0, HEADER_SIZE, SECTION_HEADER_SIZE, headers.len(), HEADER_SIZE, 0, size, 0, size, 0, 0, 0],
        );
        headers.iter().for_each(|&header| put_words(&mut front, header));
        bytes[..front_size].copy_from_slice(&front);
        let slot_count = (sections.slots[0].len() + sections.slots[1].len()) / SLOT_SIZE;
        Encoded { bytes, first_slot: headers[3][4], slot_count }
    }
}
