//! Enters each pseudo-probe record into the ledger.
//!
//! The image's stream is a run of whole input sections, and the map says from which file each came. Records have no
//! relocations, so the bytes then tell the section. Each record follows its [function](crate::elf_pe::functions).

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use probelink::comdat::pseudo::{Guid, Reader};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Address, Binding, ObjectId};
use rayon::prelude::*;

use crate::elf_pe::bitcode_descriptors;
use crate::elf_pe::command_line::{CommandLine, LinkerKind};
use crate::elf_pe::functions::{Candidate, Evidence};
use crate::elf_pe::image::Image;
use crate::elf_pe::object::{ProbeObject, Record, RecordSection, StreamObject};
use crate::elf_pe::placement::{Contribution, Placement};
use crate::elf_pe::symbols::Function;
use crate::error::Error;
use crate::inputs::LinkInputs;
use crate::labels::FileNumber;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::store::InputObject;

/// A section of records in an object of the ledger.
#[derive(Clone, Copy)]
struct Source<'a> {
    id: ObjectId,
    object: &'a ProbeObject<'a>,
    file: FileNumber,
    section: &'a RecordSection<'a>,
}

/// A run of the image's stream.
enum Origin<'r, 'a> {
    Known(Source<'a>),
    /// Its object is gone, as those of LTO mostly are.
    Unknown(&'r [u8]),
}

fn is_machine_code_with_records(object: &InputObject) -> bool {
    object.summary.has_pseudo_probes && !object.is_bitcode()
}

/// Adds the objects that the map names to the ledger, and gives their sections of records.
fn open_sources<'r, 'a: 'r>(
    ledger: &mut Ledger<'r>,
    placement: &Placement<'_, 'a>,
    inputs: &LinkInputs<'a>,
) -> Result<Vec<Source<'a>>, Error> {
    let mut named = Vec::new();
    for file in placement.files() {
        let objects = placement.objects_of(file).iter().filter(|object| is_machine_code_with_records(object));
        named.extend(objects.map(|&object| (file, object)));
    }
    let read: Vec<_> = named.par_iter().map(|(_, input)| input.elf_or_coff(&inputs.store.files)).collect();
    let mut sources = Vec::new();
    for ((file, _), object) in named.into_iter().zip(read) {
        let object = object?;
        let id = ledger.add_object(LedgerObject::Input(&object.streams.object));
        sources.extend(object.record_sections.iter().map(|section| Source { id, object, file, section }));
    }
    Ok(sources)
}

/// The origin of each contribution, and the sources that the image lacks.
fn trace<'r, 'a>(
    contributions: &[Contribution<'r>],
    sources: Vec<Source<'a>>,
) -> (Vec<Origin<'r, 'a>>, Vec<Source<'a>>) {
    let mut unused: HashMap<(FileNumber, &[u8]), VecDeque<usize>> = HashMap::default();
    for (index, source) in sources.iter().enumerate() {
        unused.entry((source.file, source.section.bytes)).or_default().push_back(index);
    }
    let mut absent: Vec<Option<Source>> = sources.iter().copied().map(Some).collect();
    let mut origins = Vec::new();
    for &Contribution { file, bytes } in contributions {
        let index = unused.get_mut(&(file, bytes)).and_then(VecDeque::pop_front);
        origins.push(index.and_then(|index| absent[index].take()).map_or(Origin::Unknown(bytes), Origin::Known));
    }
    (origins, absent.into_iter().flatten().collect())
}

/// Enters records whose objects are known.
struct Accountant<'e, 'a> {
    evidence: Evidence<'e, 'a>,
    /// The function that has a live record at each address.
    described: HashMap<Address, (ObjectId, Guid)>,
}

impl<'e, 'a: 'e> Accountant<'e, 'a> {
    fn state_of(&mut self, source: Source<'a>, record: Record, is_in_image: bool) -> Result<State, Error> {
        let Source { id, object, file, section } = source;
        let of_its_name = object.functions.get(&record.owner).map_or(&[][..], Vec::as_slice);
        // If its symbol has been discarded, it goes with the section of its code.
        let unnamed = section.code.map(Function::whole_section);
        let function = match (object.function_of(section, record.owner), &unnamed) {
            (Some(function), _) => function,
            // `ld -r` has chosen another definition.
            _ if of_its_name.iter().any(|function| function.binding != Binding::Local) => return Ok(State::Overridden),
            (None, Some(unnamed)) => unnamed,
            (None, None) if is_in_image && self.evidence.drops_records_with_code() => return Ok(State::Live(None)),
            (None, None) => return Ok(State::Unproven { is_in_image }),
        };
        Ok(match self.evidence.state_of(Candidate { object, file, function, is_in_image })? {
            // Of functions that were folded into one, the first stands for all.
            State::Live(Some(place))
                if place.size > 0
                    && *self.described.entry(place.address).or_insert((id, record.owner)) != (id, record.owner) =>
            {
                State::Folded
            }
            state => state,
        })
    }

    fn enter(&mut self, ledger: &mut Ledger, source: Source<'a>, is_in_image: bool) -> Result<(), Error> {
        for &record in &source.section.records {
            ledger.add_piece(source.id.piece(record.piece), self.state_of(source, record, is_in_image)?);
        }
        Ok(())
    }
}

pub(super) fn account<'r, 'a: 'r>(
    image: &Image<'r>,
    placement: Option<&Placement<'_, 'a>>,
    line: &CommandLine,
    inputs: &LinkInputs<'a>,
) -> Result<Ledger<'r>, Error> {
    let mut ledger = Ledger::default();
    let stream: &'r [u8] = inputs.store.files.keep(image.contents(RECORDS)?);
    // GNU ld drops the records of live code from a PE, or cuts the name of their section short.
    let restores = image.is_pe() && placement.is_some_and(|placement| placement.map.linker == LinkerKind::GnuLd);
    if stream.is_empty() && image.sections_named(DESCRIPTORS).next().is_none() && !restores {
        return Ok(ledger);
    }
    let contributions = |placement: &Placement| match stream {
        [] => Some(Vec::new()),
        _ => placement.contributions(RECORDS, stream),
    };
    let mut unknown = StreamObject::new(&image.path.to_string_lossy(), image.byte_order());
    let Some((placement, contributions)) = placement.and_then(|placement| Some((placement, contributions(placement)?)))
    else {
        let records = unknown.add_records(stream)?;
        let id = add_unknown(&mut ledger, unknown, image, inputs)?;
        for record in records {
            ledger.add_piece(id.piece(record.piece), State::Unproven { is_in_image: true });
        }
        return Ok(ledger);
    };

    let (origins, absent) = trace(&contributions, open_sources(&mut ledger, placement, inputs)?);
    let mut accountant = Accountant { evidence: Evidence::new(image, placement, line)?, described: HashMap::default() };
    // LTO makes no code for a definition that is overridden, so only collecting and folding can take any away.
    let is_sure = accountant.evidence.drops_records_with_code() || !line.collects_garbage && !line.folds;
    let state_of_unknown = if is_sure { State::Live(None) } else { State::Unproven { is_in_image: true } };
    let unknown_id = ledger.next_object();
    for origin in origins {
        match origin {
            Origin::Known(source) => accountant.enter(&mut ledger, source, true)?,
            Origin::Unknown(bytes) => {
                for record in unknown.add_records(bytes)? {
                    ledger.add_piece(unknown_id.piece(record.piece), state_of_unknown);
                }
            }
        }
    }
    // lld-link folds equal sections of records as it folds code, whether or not their functions are equal.
    let may_be_folded: HashSet<&[u8]> =
        contributions.iter().filter(|_| image.is_pe()).map(|contribution| contribution.bytes).collect();
    for source in absent {
        if restores || may_be_folded.contains(source.section.bytes) {
            accountant.enter(&mut ledger, source, false)?;
            continue;
        }
        for record in &source.section.records {
            ledger.add_piece(source.id.piece(record.piece), State::Stripped);
        }
    }
    add_unknown(&mut ledger, unknown, image, inputs)?;
    Ok(ledger)
}

/// Adds the object of the records whose own is not known. It has the descriptors of bitcode, and else those of the image.
fn add_unknown<'r, 'a: 'r>(
    ledger: &mut Ledger<'r>,
    mut unknown: StreamObject<'r>,
    image: &Image<'r>,
    inputs: &LinkInputs<'a>,
) -> Result<ObjectId, Error> {
    if unknown.object.record_pieces().next().is_some() {
        let order = image.byte_order();
        let mut stream = Vec::new();
        let mut described: HashSet<Guid> = HashSet::default();
        for descriptor in bitcode_descriptors::prevailing(inputs.all.iter())? {
            descriptor.key.encode(&descriptor.name, order, &mut stream);
            described.insert(descriptor.key.guid);
        }
        let of_image = image.contents(DESCRIPTORS)?;
        let mut reader = Reader::new(&of_image, order);
        while let Some(descriptor) = reader.descriptor().map_err(|cause| image.damaged_stream(DESCRIPTORS, cause))? {
            if !described.contains(&descriptor.key.guid) {
                stream.extend_from_slice(descriptor.bytes);
            }
        }
        unknown.add_descriptors(inputs.store.files.keep(stream.into()))?;
    }
    Ok(ledger.add_object(LedgerObject::OfImage(unknown.object.into())))
}
