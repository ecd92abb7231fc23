//! Enters the pseudo-probe records of an ELF link into the ledger, when its image is evidence enough.
//!
//! Writing a map can take a third of a linker's time. If the linker has dropped no code, or drops each record together
//! with its code, a record that is in the image is live, unless its function was folded or overridden. The inputs show
//! beforehand whether that can happen.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use probelink::PieceId;
use probelink::comdat::pseudo::{Guid, Reader};
use probelink::section_names::RECORDS;
use rayon::prelude::*;

use crate::command::elf_or_pe::CommandLine;
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::records::rivals::{Definition, definitions, may_have_unseen_definitions};
use crate::sections::image::Image;

/// Whether the image can hold the record of a function that another definition has overridden, or that was folded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overrides {
    Impossible,
    /// Some functions are weak, and none of the inputs that are known overrides one.
    NoneAmongKnownInputs,
    Possible,
}

pub(crate) fn overrides(line: &CommandLine, inputs: &LinkInputs) -> Overrides {
    let _span = tracing::debug_span!("overrides").entered();
    if line.folds || may_have_unseen_definitions(line, inputs) {
        return Overrides::Possible;
    }
    let objects = inputs.all.as_slice().par_iter().filter(|input| input.summary.is_relocatable);
    // The map will show whether a damaged object matters.
    let Ok(all) = objects.map(|input| definitions(input)).collect::<Result<Vec<_>, _>>() else {
        return Overrides::Possible;
    };
    let (with_records, others): (Vec<_>, Vec<_>) =
        all.iter().flatten().partition(|definition| definition.input.summary.has_pseudo_probes);
    let mut by_name: HashMap<&[u8], &Definition> = HashMap::default();
    for &definition in &with_records {
        if by_name.insert(definition.name, definition).is_some_and(|earlier| !earlier.excludes(definition)) {
            return Overrides::Possible;
        }
    }
    if others.iter().any(|other| by_name.get(other.name).is_some_and(|definition| !definition.excludes(other))) {
        Overrides::Possible
    } else if line.allows_duplicates || with_records.iter().any(|definition| definition.is_weak) {
        Overrides::NoneAmongKnownInputs
    } else {
        Overrides::Impossible
    }
}

struct InputRecord<'a> {
    piece: PieceId,
    owner: Guid,
    bytes: &'a [u8],
}

/// The records of all objects that have the same bytes.
#[derive(Default)]
struct Copies {
    /// In link order.
    unused: VecDeque<PieceId>,
    used: usize,
}

/// The functions that have descriptors of more than one hash.
fn with_hash_conflicts(ledger: &Ledger) -> HashSet<Guid> {
    let mut hashes = HashMap::default();
    let keys = ledger.objects().flat_map(|object| object.descriptors()).map(|(_, descriptor)| descriptor.key);
    keys.filter(|key| *hashes.entry(key.guid).or_insert(key.hash) != key.hash).map(|key| key.guid).collect()
}

/// None if only a map can tell after all.
pub(crate) fn account<'r, 'a: 'r>(image: &Image, inputs: &LinkInputs<'a>) -> Result<Option<Ledger<'r>>, Error> {
    let with_records = inputs.all.as_slice().par_iter().filter(|input| input.has_records_in_machine_code());
    let read = with_records.map(|input| input.elf_or_coff(&inputs.store.files));
    let Ok(objects) = read.collect::<Result<Vec<_>, _>>() else { return Ok(None) };
    let mut ledger = Ledger::default();
    let mut by_bytes: HashMap<&[u8], Copies> = HashMap::default();
    let mut records = Vec::new();
    for object in objects {
        let id = ledger.add_object(LedgerObject::Input(&object.streams.object));
        for section in &object.record_sections {
            for record in &section.records {
                // `ld -r` may have overridden its function already, or tied it to another.
                if section.is_joined || object.function_of(section, record.owner).is_none() {
                    return Ok(None);
                }
                let bytes = object.streams.object[record.piece].contents;
                by_bytes.entry(bytes).or_default().unused.push_back(id.piece(record.piece));
                records.push(InputRecord { piece: id.piece(record.piece), owner: record.owner, bytes });
            }
        }
    }

    let stream = image.contents(RECORDS)?;
    let mut reader = Reader::new(&stream, image.byte_order());
    while let Some(record) = reader.record(|_| {}).map_err(|cause| image.damaged_stream(RECORDS, cause))? {
        let Some(copies) = by_bytes.get_mut(record.bytes) else { return Ok(None) };
        let Some(piece) = copies.unused.pop_front() else { return Ok(None) };
        copies.used += 1;
        ledger.add_piece(piece, State::Live(None));
    }

    // It does not matter which of two equal records is the one in the image, unless their descriptors differ.
    let conflicts = with_hash_conflicts(&ledger);
    for InputRecord { piece, owner, bytes } in records {
        if ledger.is_open(piece) {
            if conflicts.contains(&owner) && by_bytes[bytes].used > 0 {
                return Ok(None);
            }
            ledger.add_piece(piece, State::Stripped);
        }
    }
    Ok(Some(ledger))
}
