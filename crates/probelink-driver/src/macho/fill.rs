//! Plans with what the ledger says, and writes the result into the linker's image.

use probelink::arch::{Code, Flow};
use probelink::comdat::pseudo::ByteOrder;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{GeneratedSection, Object, Offset, Pass, Plan, Streams};
use probelink_files::{At, map_private, prepare_for_writing};
use probelink_formats::FormatError;
use probelink_formats::macho::{Edits, ImageEditor, MachO, SectionUpdate};

use super::forecast::Forecast;
use super::ledger::Closed;
use super::pool::{Pools, Slot};
use super::reserve::Room;
use super::{Run, Session, side_files};
use crate::scratch::write_edits;
use crate::{Error, Warning, WarningKind, descriptors};

pub(super) enum Filled {
    /// The exact pseudo-probe streams.
    Done(Streams),
    /// The link must be repeated with just this room.
    NeedsOtherRoom(Vec<Room>),
}

/// Bytes for the image's code.
struct CodePatch {
    offset: Offset,
    code: Code,
}

/// A generated section, ready to be written.
struct Generated {
    section: GeneratedSection,
    slot: Slot,
    contents: Vec<u8>,
}

/// All that goes into the image.
struct Changes {
    patches: Vec<CodePatch>,
    generated: Vec<Generated>,
    /// Set if the image has a segment of pseudo probes.
    streams: Option<Streams>,
}

pub(super) fn fill(
    session: &Session,
    run: &Run,
    ledger: &Closed,
    forecast: Option<Forecast>,
    warnings: &mut Vec<Warning>,
) -> Result<Filled, Error> {
    let _span = tracing::debug_span!("fill").entered();
    let output = &session.invocation.output;
    let pass;
    let plan = match forecast.and_then(|forecast| forecast.confirm(ledger)) {
        Some(plan) => plan,
        None => {
            pass = Pass::new(ledger.objects(), session.options())?;
            pass.plan(&ledger.liveness(&pass))?
        }
    };

    let mut bytes = map_private(session.scratch.image())?;
    let image = MachO::parse(&bytes).at(output)?;
    let pools = Pools::find(&image, &run.reservation)?;
    let slots = match pools.allot(plan.generated()) {
        Some(slots) if !(is_too_roomy(run, &image, &plan) && session.job.host.can_run()?) => slots,
        _ => return Ok(Filled::NeedsOtherRoom(plan.generated().iter().map(Room::from).collect())),
    };
    warnings.extend(session.job.warnings(&plan));
    let all_streams = exact_streams(session, ledger, &plan, warnings);
    let streams = streams_of_image(session, ledger, &image, &all_streams, warnings)?;

    let own_map = side_files::own_map(session);
    let (changes, ()) = rayon::join(
        || changes(plan, ledger, slots, streams, &image),
        || {
            // Both take time that is best not left for the end.
            pools.file_ranges().for_each(|range| prepare_for_writing(&bytes, range));
            own_map.iter().for_each(|map| crate::scratch::remove(map));
        },
    );
    let changes = changes?;
    let _span = tracing::debug_span!("write").entered();
    let edits = edit(session, run, &mut bytes, &pools, &changes).at(output)?;
    write_edits(session.scratch.image(), &edits).at(output)?;
    session.job.release(changes);
    Ok(Filled::Done(all_streams))
}

/// Whether sites that never reached the image have made it so much larger that a second link is worth its time.
fn is_too_roomy(run: &Run, image: &MachO, plan: &Plan) -> bool {
    const PAGE: u64 = 16 << 10;
    let needed: u64 = plan.generated().iter().map(|section| section.size).sum();
    let waste = run.reservation.size().saturating_sub(needed);
    // A link that compiles takes far longer.
    let share = if run.lto.is_some() { 4 } else { 16 };
    run.is_first && waste > 2 * PAGE && waste > image.size() / share
}

fn exact_streams(session: &Session, ledger: &Closed, plan: &Plan, warnings: &mut Vec<Warning>) -> Streams {
    let mut streams = plan.streams();
    let symbols = ledger.objects().into_iter().flat_map(Object::definitions).map(|definition| definition.name);
    let output = &session.invocation.output;
    streams.descriptors.extend(descriptors::supply(
        plan.missing_descriptors(),
        symbols,
        ByteOrder::Little,
        output,
        warnings,
    ));
    streams
}

/// Those of `all` that belong in the image. Linkers leave out the streams that are in segment `__LLVM`.
fn streams_of_image(
    session: &Session,
    ledger: &Closed,
    image: &MachO,
    all: &Streams,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Streams>, Error> {
    let Some(segment) = image.segments().iter().find(|segment| segment.name == MACHO_SEGMENT.as_bytes()) else {
        return Ok(None);
    };
    let is_left_out = |object: &Object| {
        let mut records = object.sections().iter().filter(|section| section.name == MACHO_RECORDS.as_bytes());
        records.any(|section| section.output.segment != MACHO_SEGMENT.as_bytes())
    };
    let nothing = Object::new("", None);
    let objects = ledger.objects();
    let fits = |streams: &Streams| (streams.records.len() + streams.descriptors.len()) as u64 <= segment.file_size;
    if fits(all) && !objects.iter().any(|object| is_left_out(object)) {
        return Ok(Some(all.clone()));
    }
    let pass = Pass::new(
        objects.iter().map(|&object| if is_left_out(object) { &nothing } else { object }),
        session.options(),
    )?;
    let plan = pass.plan(&ledger.liveness(&pass))?;
    let streams = exact_streams(session, ledger, &plan, &mut Vec::new());
    if fits(&streams) {
        return Ok(Some(streams));
    }
    let message =
        format!("{}: there is no room to add the descriptors that are missing", session.invocation.output.display());
    warnings.push(Warning::new(WarningKind::MissingDescriptor, message));
    Ok(Some(plan.streams()))
}

fn changes(
    plan: Plan,
    ledger: &Closed,
    slots: Vec<Slot>,
    streams: Option<Streams>,
    image: &MachO,
) -> Result<Changes, Error> {
    let sections = plan.generated().to_vec();
    let is_written = |flow| flow == Flow::Call && ledger.sites_are_no_ops();
    let needs_patch: Vec<bool> = plan.sites().map(|(_, site)| !is_written(site.branch.flow)).collect();
    let written = plan.finish(|piece| ledger.address(piece), |index| slots.get(index.0).map(|slot| slot.address))?;

    let mut patches = Vec::new();
    for (patch, _) in written.patches.iter().zip(needs_patch).filter(|&(_, is_needed)| is_needed) {
        let outside = || Error::Mismatch(format!("the site at {} is outside the image", patch.address));
        let (offset, _) = image.code_at(patch.address).ok_or_else(outside)?;
        patches.push(CodePatch { offset, code: patch.code });
    }
    let generated = sections.into_iter().zip(slots).zip(written.sections);
    let generated = generated.map(|((section, slot), contents)| Generated { section, slot, contents }).collect();
    Ok(Changes { patches, generated, streams })
}

fn edit<'b>(
    session: &Session,
    run: &Run,
    bytes: &'b mut [u8],
    pools: &Pools,
    changes: &Changes,
) -> Result<Edits<'b>, FormatError> {
    let mut editor = ImageEditor::new(bytes);
    for patch in &changes.patches {
        editor.write(patch.offset, &patch.code)?;
    }
    for Generated { section, slot, contents } in &changes.generated {
        let update = SectionUpdate { name: &section.name, flags: section.flags(), address: slot.address, contents };
        editor.update_section(slot.section, update)?;
    }
    pools.retire_rest(changes.generated.iter().map(|generated| &generated.section), &mut editor)?;
    if let Some(Streams { records, descriptors, .. }) = &changes.streams {
        editor
            .repack_segment(MACHO_SEGMENT.as_bytes(), &[(MACHO_RECORDS, records), (MACHO_DESCRIPTORS, descriptors)])?;
    }
    session.linker.tidy(&mut editor)?;
    let traces = &session.traces;
    let may_name_scratch = run.lto.as_ref().is_some_and(|lto| lto.is_temporary);
    if may_name_scratch && editor.rename_debug_objects(|path| traces.are_in(path), traces.lto_name.as_bytes())? {
        editor.renew_uuid(|body| xxhash_rust::xxh3::xxh3_128(body).to_le_bytes())?;
    }
    editor.finish(session.linker.signing_identifier(session, run))
}
