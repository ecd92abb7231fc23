//! The exact pseudo-probe streams of an ELF or PE image.

use std::borrow::Cow;

use foldhash::HashSet;
use probelink::comdat::pseudo::{Guid, Reader};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Fate, Liveness, Object, ObjectId, Pass};

use super::compiled::{Compiled, StreamObject};
use super::image::Image;
use super::lto;
use super::search::Search;
use super::trace::{Record, trace};
use super::winners::Judge;
use crate::job::Job;
use crate::{Error, Warning, WarningKind, descriptors};

#[derive(Default)]
pub(super) struct ExactStreams<'m> {
    /// Mostly those that the image has.
    pub records: Cow<'m, [u8]>,
    pub descriptors: Vec<u8>,
}

/// The descriptors that some records need.
struct Described {
    stream: Vec<u8>,
    missing: Vec<Guid>,
}

/// None if the link has no pseudo probes. `compiled` are its objects, if they have been read.
pub(super) fn exact_streams<'m, 'i, 'a>(
    job: &Job,
    image: &Image<'m>,
    search: &mut Search<'_, 'i, 'a>,
    compiled: Option<Vec<Compiled<'i, 'a>>>,
    warnings: &mut Vec<Warning>,
) -> Result<Option<ExactStreams<'m>>, Error> {
    let stream = image.section(RECORDS)?;
    let may_lack_records = image.is_pe() && search.invocation.may_be_gnu_ld;
    if stream.is_empty() && image.section(DESCRIPTORS)?.is_empty() && !may_lack_records {
        return Ok(None);
    }
    let mut objects = compiled.map_or_else(|| search.compiled(), Ok)?;
    let name = &image.path.to_string_lossy();
    let order = image.byte_order();
    let (traced, functions) =
        rayon::join(|| trace(name, &stream, order, &objects, may_lack_records), || image.functions());
    let functions = functions?;
    if stream.is_empty() && may_lack_records && (objects.is_empty() || functions.is_empty()) {
        if objects.iter().any(|object| !object.unit.is_lazy) {
            let message = format!(
                "{}: GNU ld leaves no usable pseudo probes in a stripped PE; strip it afterwards",
                image.path.display()
            );
            warnings.push(Warning::new(WarningKind::Untraceable, message));
        }
        return Ok(None);
    }

    let mut traced = traced?;
    if traced.has_untraced() && search.open_implied()? {
        drop(traced);
        objects = search.compiled()?;
        traced = trace(name, &stream, order, &objects, may_lack_records)?;
    }
    let live = match traced.is_chained {
        // No record can be dropped, since the next depends on it. Verifying the image says so.
        true => traced.records.iter().filter(|record| record.is_in_image).copied().collect(),
        false => Judge::new(image, &functions, &objects, search).live(&traced.records)?,
    };

    let spare = if traced.has_untraced() { spare_descriptors(image, search)? } else { Vec::new() };
    let mut untraced = StreamObject::new(name, order);
    untraced.add_descriptors(&spare)?;
    let Described { stream: mut descriptors, missing } = describe(job, &objects, untraced, &live, warnings)?;
    let of_objects = objects.iter().flat_map(|object| object.functions.values());
    let symbols = functions.iter().chain(of_objects).map(|function| function.name);
    descriptors.extend(descriptors::supply(&missing, symbols, order, image.path, warnings));

    let in_image = |records: &[Record]| records.iter().filter(|record| record.is_in_image).count();
    let are_unchanged = in_image(&live) == live.len() && live.len() == in_image(&traced.records);
    let changed = (!are_unchanged).then(|| live.iter().map(|record| record.bytes).collect::<Vec<_>>().concat());
    job.release(objects);
    Ok(Some(ExactStreams { records: changed.map_or(stream, Cow::Owned), descriptors }))
}

/// Descriptors for the records whose object is not known: those of bitcode, and else those of the image.
fn spare_descriptors(image: &Image, search: &Search) -> Result<Vec<u8>, Error> {
    let order = image.byte_order();
    let mut stream = Vec::new();
    let mut described: HashSet<Guid> = HashSet::default();
    for own in lto::descriptors(search.units.iter())? {
        own.key.encode(&own.name, order, &mut stream);
        described.insert(own.key.guid);
    }
    let of_image = image.section(DESCRIPTORS)?;
    let mut reader = Reader::new(&of_image, order);
    let damaged = |cause| probelink::Error::Stream {
        object: image.path.display().to_string(),
        section: DESCRIPTORS.into(),
        cause,
    };
    while let Some(descriptor) = reader.descriptor().map_err(damaged)? {
        if !described.contains(&descriptor.key.guid) {
            stream.extend_from_slice(descriptor.bytes);
        }
    }
    Ok(stream)
}

/// Asks the pass which descriptors the `live` records need. `untraced` takes those of them that have no object.
fn describe<'r>(
    job: &Job,
    compiled: &'r [Compiled],
    mut untraced: StreamObject<'r>,
    live: &[Record<'r>],
    warnings: &mut Vec<Warning>,
) -> Result<Described, Error> {
    let mut is_loaded: Vec<bool> = compiled.iter().map(|object| !object.unit.is_lazy).collect();
    let mut live_pieces = Vec::new();
    for record in live {
        live_pieces.push(match record.object.zip(record.piece) {
            Some((object, piece)) => {
                is_loaded[object.0] = true;
                ObjectId(object.0 as u32).piece(piece)
            }
            None => ObjectId(compiled.len() as u32).piece(untraced.add_record(record.bytes)?),
        });
    }
    let nothing = Object::new("", None);
    let loaded =
        compiled.iter().zip(is_loaded).map(|(own, is_loaded)| if is_loaded { &own.streams.object } else { &nothing });
    let pass = Pass::new(loaded.chain([&untraced.object]), job.link.options)?;
    let mut liveness = Liveness::none(&pass);
    for piece in live_pieces {
        liveness.keep(piece);
    }
    let plan = pass.plan(&liveness)?;
    warnings.extend(job.warnings(&plan));

    let mut kept = Vec::new();
    for (id, object) in (0..).map(ObjectId).zip(pass.objects()) {
        for (piece, descriptor) in object.descriptors() {
            if plan.fates()[id.piece(*piece)] == Fate::Kept {
                kept.push(descriptor.bytes);
            }
        }
    }
    Ok(Described { stream: kept.concat(), missing: plan.missing_descriptors().to_vec() })
}
