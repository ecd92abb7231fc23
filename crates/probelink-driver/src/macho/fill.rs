//! Plans with what the ledger says, and has the result written if it fits the linker's image.

use probelink::comdat::pseudo::ByteOrder;
use probelink::section_names::{MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{Object, Pass, Plan, Streams};
use probelink_files::{At, Files};
use probelink_formats::macho::MachO;

use super::forecast::Forecast;
use super::ledger::Closed;
use super::pool::Pools;
use super::reserve::Room;
use super::write::Writer;
use super::{Run, Session};
use crate::{Error, Warning, WarningKind, descriptors};

pub(super) enum Filled {
    /// The exact pseudo-probe streams.
    Done(Streams),
    /// The link must be repeated with just this room.
    NeedsOtherRoom(Vec<Room>),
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
    let mut own_pass = None;
    let plan = match forecast.and_then(|forecast| forecast.confirm(ledger)) {
        Some(plan) => plan,
        None => {
            let pass = own_pass.insert(Pass::new(ledger.objects(), session.options())?);
            pass.plan(&ledger.liveness(pass))?
        }
    };

    let files = Files::default();
    let image = MachO::parse(files.map(session.scratch.image())?).at(output)?;
    let exact_room = || Ok(Filled::NeedsOtherRoom(plan.generated().iter().map(Room::from).collect()));
    let pools = match Pools::find(&image, &run.reservation) {
        // A linker may have found a way around the gate.
        Err(_) if run.reservation.gate().is_some() => return exact_room(),
        pools => pools?,
    };
    let slots = match pools.allot(plan.generated()) {
        Some(slots) if !(is_too_roomy(run, &image, &plan) && session.job.host.can_run()?) => slots,
        _ => return exact_room(),
    };
    warnings.extend(session.job.warnings(&plan));
    let all_streams = exact_streams(session, ledger, &plan, warnings);
    let streams = streams_of_image(session, ledger, &image, &all_streams, warnings)?;

    let placed = plan.place(|piece| ledger.address(piece), |index| slots.get(index.0).map(|slot| slot.address))?;
    let patches = match ledger.sites_are_no_ops() {
        true => placed.branches_to_thunks().collect::<Result<_, _>>()?,
        false => placed.patches().collect::<Result<_, _>>()?,
    };
    let writer = Writer { session, run, pools, sections: plan.generated(), slots, placed, patches, streams };
    writer.write(&image)?;
    session.job.release(plan);
    session.job.release(files);
    Ok(Filled::Done(all_streams))
}

/// Whether sites that never reached the image have made it so much larger that a second link is worth its time.
fn is_too_roomy(run: &Run, image: &MachO, plan: &Plan) -> bool {
    const PAGE: u64 = 16 << 10;
    let needed: u64 = plan.generated().iter().map(|section| section.size).sum();
    let waste = run.reservation.size().saturating_sub(needed);
    // A link that compiles takes far longer.
    let share = if run.lto.is_some() { 4 } else { 16 };
    let hollow: u64 = run.reservation.rooms.iter().filter(|room| room.is_hollow).map(|room| room.size).sum();
    run.is_first && waste > 2 * PAGE && waste > (image.size() + hollow) / share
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
