//! The exact pseudo-probe streams of an ELF or PE image.

use foldhash::HashSet;
use probelink::comdat::pseudo::{ByteOrder, Guid, Reader};
use probelink::comdat::{Piece, Section};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Liveness, Object, Pass, Streams};

use super::compiled::Compiled;
use super::image::Image;
use super::lto;
use super::search::Search;
use super::trace::{Record, trace};
use super::winners::Judge;
use crate::job::Job;
use crate::{Error, Warning, WarningKind, descriptors};

/// None if the link has no pseudo probes. `compiled` are its objects, if they have been read.
pub(super) fn exact_streams<'i, 'a>(
    job: &Job,
    image: &Image,
    search: &mut Search<'_, 'i, 'a>,
    compiled: Option<Vec<Compiled<'i, 'a>>>,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Streams>, Error> {
    let stream = image.section(RECORDS)?;
    let may_lack_records = image.is_pe() && search.invocation.may_be_gnu_ld;
    if stream.is_empty() && image.section(DESCRIPTORS)?.is_empty() && !may_lack_records {
        return Ok(None);
    }
    let mut objects = compiled.map_or_else(|| search.compiled(), Ok)?;
    let functions = image.functions()?;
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

    let name = &image.path.to_string_lossy();
    let order = image.byte_order();
    let mut traced = trace(name, &stream, order, &objects, may_lack_records)?;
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
    let reduced = reduce(&objects, &live, name, &spare, order)?;
    let pass = Pass::new(&reduced, job.link.options)?;
    let plan = pass.plan(&Liveness::all(&pass))?;
    warnings.extend(job.warnings(&plan));
    let mut streams = plan.streams();
    streams.records = live.iter().map(|record| record.bytes).collect::<Vec<_>>().concat();
    let of_objects = objects.iter().flat_map(|object| object.functions.values());
    let symbols = functions.iter().chain(of_objects).map(|function| function.name);
    streams.descriptors.extend(descriptors::supply(plan.missing_descriptors(), symbols, order, image.path, warnings));
    Ok(Some(streams))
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

/// For the pass: each loaded object with its descriptors and its live records alone, and last one for the untraced.
fn reduce<'r>(
    objects: &'r [Compiled],
    live: &[Record<'r>],
    image_name: &str,
    spare: &'r [u8],
    order: ByteOrder,
) -> Result<Vec<Object<'r>>, Error> {
    use rayon::prelude::*;
    let mut records = vec![Vec::new(); objects.len() + 1];
    for record in live {
        records[record.object.map_or(objects.len(), |object| object.0)].push(record.bytes);
    }
    let reduce_one = |(index, records): (usize, &Vec<&'r [u8]>)| {
        let (name, descriptors) = match objects.get(index) {
            Some(object) if object.unit.is_lazy && records.is_empty() => (object.unit.label(), Vec::new()),
            Some(object) => (object.unit.label(), object.descriptors.iter().map(|stream| &**stream).collect()),
            None => (image_name, vec![spare]),
        };
        let mut object = Object::new(name, None);
        let record_section = object.add_section(Section::new(RECORDS.as_bytes()));
        for record in records {
            let piece = object.add_piece(Piece::new(record_section, record));
            object.mark_records(piece, order)?;
        }
        let descriptor_section = object.add_section(Section::new(DESCRIPTORS.as_bytes()));
        for stream in descriptors {
            object.add_descriptors(descriptor_section, stream, order)?;
        }
        Ok(object)
    };
    let reduced: Vec<Result<Object, probelink::Error>> = records.par_iter().enumerate().map(reduce_one).collect();
    Ok(reduced.into_iter().collect::<Result<_, _>>()?)
}
