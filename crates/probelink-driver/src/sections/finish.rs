//! Writes a copy of the linker's image that has just the notes and records that the ledger keeps.

use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Plan, Streams};
use probelink_files::At;
use probelink_formats::pe::Pe;

use crate::elf;
use crate::error::Error;
use crate::format::Finished;
use crate::ledger::{ClosedLedger, ProbeCounts};
use crate::output::scratch::Scratch;
use crate::records::missing_descriptors;
use crate::sections::image::Image;
use crate::sections::symbols::functions_of;

pub(super) fn finish(image: &Image, ledger: &ClosedLedger, plan: &Plan, scratch: &Scratch) -> Result<Finished, Error> {
    let _span = tracing::debug_span!("rewrite").entered();
    let mut counts = ProbeCounts::default();
    let mut records = Vec::new();
    let mut notes_are_kept = Vec::new();
    for &piece in ledger.pieces() {
        let object = ledger.object(piece.object);
        let is_kept = ledger.state(piece).is_kept();
        if object[object[piece.piece].section].name != RECORDS.as_bytes() {
            notes_are_kept.push(is_kept);
            counts.notes += usize::from(is_kept);
        } else if is_kept {
            records.extend_from_slice(object[piece.piece].contents);
            counts.records += 1;
        }
    }
    let functions =
        if plan.missing_descriptors().is_empty() { Vec::new() } else { functions_of(&image.file).at(&image.path)? };
    // A stripped image has no names left, and its objects still do.
    let of_objects = ledger.objects().flat_map(|object| object.definitions()).map(|definition| definition.name);
    let symbols = functions.iter().map(|function| function.name).chain(of_objects);
    let supplied = missing_descriptors::supply(plan.missing_descriptors(), symbols, image.byte_order(), &image.path);
    let mut streams = plan.streams();
    // The plan has the records in the order of the objects. In the linker's order, an image that needs no repair keeps its bytes.
    streams.records = records;
    streams.descriptors.extend(supplied.stream);

    let changed = changed_streams(image, &streams)?;
    let path = if !image.is_pe() {
        elf::rewrite::rewrite(image, &changed, &notes_are_kept, scratch)?
    } else if changed.is_empty() {
        scratch.finished_image(None)?
    } else {
        let file = Pe::parse(image.bytes).and_then(|file| file.with_sections(&changed)).at(&image.path)?;
        scratch.finished_image(Some(&file.into()))?
    };
    Ok(Finished { path, streams, counts: Some(counts), is_freshly_signed: false, warnings: supplied.warnings })
}

/// The sections whose contents differ from the image's, by name.
fn changed_streams<'s>(image: &Image, streams: &'s Streams) -> Result<Vec<(&'static str, &'s [u8])>, Error> {
    let mut changed = Vec::new();
    for (name, contents) in [(RECORDS, &streams.records), (DESCRIPTORS, &streams.descriptors)] {
        if *image.contents(name)? != **contents {
            changed.push((name, &contents[..]));
        }
    }
    Ok(changed)
}
