//! ELF and PE links, whose linkers already drop the records of dead code and only get descriptors wrong.
//!
//! Records have no relocations, so those in the image are byte for byte those of some input. That tells, without a
//! map, which objects' descriptors are needed. The descriptor section is then written again.

pub(crate) mod coff;
pub(crate) mod elf;

use std::path::Path;

use foldhash::HashMap;
use probelink::comdat::pseudo::{self, ByteOrder};
use probelink::comdat::{Piece, Section};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Liveness, Object, Pass};
use probelink_files::write_whole;

use crate::inputs::Inputs;
use crate::{Error, Job, Outcome};

fn split<'a>(name: &str, stream: &'a [u8], order: ByteOrder) -> Result<Vec<&'a [u8]>, Error> {
    let mut reader = pseudo::Reader::new(stream, order);
    let records =
        std::iter::from_fn(|| reader.record(drop).transpose()).map(|record| record.map(|record| record.bytes));
    let damaged = |cause| probelink::Error::Stream { object: name.to_owned(), section: RECORDS.to_owned(), cause };
    Ok(records.collect::<Result<_, _>>().map_err(damaged)?)
}

/// An object of only these records and descriptor streams.
fn reduced<'a>(
    name: &str,
    records: &[&'a [u8]],
    descriptors: impl IntoIterator<Item = &'a [u8]>,
    order: ByteOrder,
) -> Result<Object<'a>, Error> {
    let mut object = Object::new(name, None);
    let [record_section, descriptor_section] =
        [RECORDS, DESCRIPTORS].map(|name| object.add_section(Section::new(name.as_bytes())));
    for record in records {
        let piece = object.add_piece(Piece::new(record_section, record));
        object.mark_records(piece, order)?;
    }
    descriptors.into_iter().try_for_each(|stream| object.add_descriptors(descriptor_section, stream, order))?;
    Ok(object)
}

/// The records of an image, traced back to their objects.
struct Traced<'a> {
    records: &'a [u8],
    order: ByteOrder,
    objects: Vec<Object<'a>>,
    /// Records from LTO, or from a library that the search did not find.
    unknown: Vec<&'a [u8]>,
}

impl<'a> Traced<'a> {
    fn new(output: &Path, records: &'a [u8], order: ByteOrder, inputs: &Inputs<'a>) -> Result<Self, Error> {
        let _span = tracing::debug_span!("trace").entered();
        let mut unknown = split(&output.to_string_lossy(), records, order)?;
        let mut unclaimed: HashMap<&[u8], usize> = HashMap::default();
        unknown.iter().for_each(|record| *unclaimed.entry(record).or_default() += 1);
        let mut claim = |record: &&'a [u8]| {
            unclaimed.get_mut(record).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
        };

        let mut objects = Vec::new();
        let (direct, lazy): (Vec<_>, Vec<_>) =
            inputs.units.iter().filter(|unit| unit.has_native_probes()).partition(|unit| !unit.is_lazy());
        for unit in direct.into_iter().chain(lazy) {
            // Had the linker loaded a damaged member, the image's streams would be damaged too.
            let object = match unit.object() {
                Err(_) if unit.is_lazy() => continue,
                read => read?,
            };
            let mut live = Vec::new();
            for piece in object.record_pieces() {
                live.extend(split(object.name(), object[piece].contents, order)?.into_iter().filter(&mut claim));
            }
            if !live.is_empty() || !unit.is_lazy() {
                objects.push(reduced(
                    object.name(),
                    &live,
                    object.descriptors().iter().map(|entry| entry.1.bytes),
                    order,
                )?);
            }
        }
        unknown.retain(claim);
        Ok(Self { records, order, objects, unknown })
    }

    /// Replaces the image by what `rewrite` makes of it and the exact descriptors. `spare` is a stream that has the
    /// descriptors of the unknown records.
    fn finish(
        mut self,
        job: &Job,
        output: &Path,
        spare: &'a [u8],
        rewrite: impl FnOnce(&[u8]) -> Result<Vec<u8>, Error>,
    ) -> Result<Vec<String>, Error> {
        self.objects.push(reduced(&output.to_string_lossy(), &self.unknown, [spare], self.order)?);
        let pass = Pass::new(&self.objects, job.link.options)?;
        let plan = pass.plan(&Liveness::all(&pass))?;
        let mut streams = plan.streams();
        streams.records = self.records.to_vec();
        write_whole(output, &rewrite(&streams.descriptors)?)?;
        job.write_profile(&streams)?;
        Ok(job.warnings(&plan))
    }
}

/// The linker writes the output itself, since its other files take their names from it. If the pass then fails, the
/// image must not stay.
fn conclude(output: &Path, warnings: Result<Vec<String>, Error>) -> Result<Outcome, Error> {
    if warnings.is_err() && output.is_file() {
        _ = std::fs::remove_file(output);
    }
    Ok(Outcome { remaining: None, output: output.to_owned(), warnings: warnings? })
}
