//! Enters pseudo-probe records into the ledger by the linker's map.
//!
//! The image's stream is a run of whole input sections, and the map says from which file each came. Records have no
//! relocations, so the bytes then tell the section. Each record follows its [function](crate::records::functions).

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use probelink::comdat::pseudo::{Guid, Reader};
use probelink::section_names::RECORDS;
use probelink::{Address, Binding, ObjectId};
use rayon::prelude::*;

use crate::command::elf_or_pe::CommandLine;
use crate::error::Error;
use crate::inputs::labels::FileNumber;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::linkers::interface::ElfOrPeHabits;
use crate::records::functions::{Candidate, Evidence};
use crate::records::without_object::UnknownRecords;
use crate::sections::image::Image;
use crate::sections::object::{ProbeObject, Record, RecordSection};
use crate::sections::placement::{Contribution, Placement};
use crate::sections::symbols::Function;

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

/// Adds the objects that the map names to the ledger, and gives their sections of records.
fn open_sources<'r, 'a: 'r>(
    ledger: &mut Ledger<'r>,
    placement: &Placement<'_, 'a>,
    inputs: &LinkInputs<'a>,
) -> Result<Vec<Source<'a>>, Error> {
    let mut named = Vec::new();
    for file in placement.files() {
        let objects = placement.objects_of(file).iter().filter(|object| object.has_records_in_machine_code());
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
    habits: ElfOrPeHabits,
    /// The function that has a live record at each address.
    described: HashMap<Address, (ObjectId, Guid)>,
}

impl<'e, 'a: 'e> Accountant<'e, 'a> {
    fn state_of(&mut self, source: Source<'a>, record: Record, is_in_image: bool) -> Result<State, Error> {
        let Source { id, object, file, section } = source;
        let of_its_name = object.functions.get(&record.owner).map_or(&[][..], Vec::as_slice);
        let follows_code = self.habits.drops_records_with_code && !section.is_joined;
        // If its symbol has been discarded, it goes with the section of its code.
        let unnamed = section.code.map(Function::whole_section);
        let functions = match (object.function_of(section, record.owner), &unnamed) {
            // It may be of any function of its name in which its probes fit.
            (Some(_), _) if section.is_joined => of_its_name.iter().filter(|it| record.reach.0 <= it.size()).collect(),
            (Some(function), _) => vec![function],
            // `ld -r` has chosen another definition.
            _ if of_its_name.iter().any(|function| function.binding != Binding::Local) => Vec::new(),
            (None, Some(unnamed)) => vec![unnamed],
            (None, None) if is_in_image && follows_code => return Ok(State::Live(None)),
            (None, None) => return Ok(State::Unproven { is_in_image }),
        };
        let mut state = State::Overridden;
        for function in functions {
            state = self.evidence.state_of(Candidate { object, file, function, is_in_image, follows_code })?;
            // Of functions that were folded into one, the first stands for all.
            if let State::Live(Some(place)) = state
                && place.size > 0
                && *self.described.entry(place.address).or_insert((id, record.owner)) != (id, record.owner)
            {
                state = State::Folded;
            }
            if state.is_kept() {
                break;
            }
        }
        Ok(state)
    }

    fn enter(&mut self, ledger: &mut Ledger, source: Source<'a>, is_in_image: bool) -> Result<(), Error> {
        for &record in &source.section.records {
            ledger.add_piece(source.id.piece(record.piece), self.state_of(source, record, is_in_image)?);
        }
        Ok(())
    }
}

/// The records of `stream` that none of `sources` has, for a map that does not say where records came from.
fn records_without_source<'r, 'a>(
    stream: &'r [u8],
    sources: &[Source<'a>],
    image: &Image,
) -> Result<Vec<Origin<'r, 'a>>, Error> {
    let records_of = |source: &Source<'a>| {
        let object = &source.object.streams.object;
        source.section.records.iter().map(|record| object[record.piece].contents)
    };
    let known: HashSet<&[u8]> = sources.iter().flat_map(records_of).collect();
    let mut origins = Vec::new();
    let mut reader = Reader::new(stream, image.byte_order());
    while let Some(record) = reader.record(|_| {}).map_err(|cause| image.damaged_stream(RECORDS, cause))? {
        if !known.contains(record.bytes) {
            origins.push(Origin::Unknown(record.bytes));
        }
    }
    Ok(origins)
}

pub(crate) struct Accounted<'r> {
    pub ledger: Ledger<'r>,
    /// Whether the map may name members of an archive that the scan has missed, which only a list of inputs can show.
    pub has_unknown_members: bool,
}

pub(crate) fn account<'r, 'a: 'r>(
    image: &Image<'r>,
    placement: &Placement<'_, 'a>,
    habits: ElfOrPeHabits,
    line: &CommandLine,
    inputs: &LinkInputs<'a>,
) -> Result<Accounted<'r>, Error> {
    let mut ledger = Ledger::default();
    let stream: &'r [u8] = inputs.store.files.keep(image.contents(RECORDS)?);
    let contributions = match stream.is_empty() || habits.map_lacks_probe_sections {
        true => Some(Vec::new()),
        false => placement.contributions(RECORDS, stream),
    };
    let Some(contributions) = contributions else {
        let mut unknown = UnknownRecords::new(&ledger, image);
        unknown.add(&mut ledger, stream, State::Unproven { is_in_image: true })?;
        unknown.finish(&mut ledger, image, inputs)?;
        return Ok(Accounted { ledger, has_unknown_members: false });
    };
    let (mut origins, absent) = trace(&contributions, open_sources(&mut ledger, placement, inputs)?);
    if habits.map_lacks_probe_sections {
        origins = records_without_source(stream, &absent, image)?;
    }

    let evidence = Evidence::new(image, placement, habits, line, inputs)?;
    let mut accountant = Accountant { evidence, habits, described: HashMap::default() };
    // LTO makes no code for a definition that is overridden, so only collecting and folding can take any away.
    let is_sure = habits.drops_records_with_code || !line.collects_garbage && !line.folds;
    let state_of_unknown = if is_sure { State::Live(None) } else { State::Unproven { is_in_image: true } };
    let mut unknown = UnknownRecords::new(&ledger, image);
    for origin in origins {
        match origin {
            Origin::Known(source) => accountant.enter(&mut ledger, source, true)?,
            Origin::Unknown(bytes) => unknown.add(&mut ledger, bytes, state_of_unknown)?,
        }
    }
    // A PE linker may fold equal sections of records as it folds code, whether or not their functions are equal.
    let may_be_folded: HashSet<&[u8]> =
        contributions.iter().filter(|_| image.is_pe()).map(|contribution| contribution.bytes).collect();
    for source in absent {
        if habits.loses_live_records || source.section.is_joined || may_be_folded.contains(source.section.bytes) {
            accountant.enter(&mut ledger, source, false)?;
            continue;
        }
        for record in &source.section.records {
            ledger.add_piece(source.id.piece(record.piece), State::Stripped);
        }
    }
    let has_undescribed = unknown.finish(&mut ledger, image, inputs)?;
    Ok(Accounted { ledger, has_unknown_members: has_undescribed && habits.map_lacks_archives })
}
