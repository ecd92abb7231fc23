//! Enters the notes and records of an image into the ledger, or finds that the linker must give more evidence.

use foldhash::HashSet;
use probelink_files::At;
use probelink_formats::stapsdt::{self, Layout};

use crate::command::elf_or_pe::CommandLine;
use crate::elf::folding::{self, Folding};
use crate::elf::site::Probe;
use crate::elf::{joined, notes};
use crate::error::Error;
use crate::format::{Linked, Step};
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::Access;
use crate::ledger::{ClosedLedger, Ledger};
use crate::linkers::identify;
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, MapSource};
use crate::output::scratch::MAP;
use crate::records::by_image::{self, Overrides};
use crate::records::{by_map, by_symbols};
use crate::sections::image::{self, Image};
use crate::sections::map::Map;
use crate::sections::placement::Placement;
use crate::sections::request::{Expected, Records, Request, has_lto};
use crate::warning::{Warning, WarningKind};

/// Enough for a warning.
const MAX_NAMED_PROBES: usize = 6;
const JOINED_NOTES: &str = "GNU ld -r has tied their notes to one function, and ld.lld -r would not";

/// The linker that has made an image, and its map.
struct Maker<'m> {
    linker: &'static dyn ElfOrPeLinker,
    map: Option<Map<'m>>,
}

/// An image's signature counts for more than the name of the linker. But an input may have brought that signature
/// along, so a map counts for more still.
fn maker_of<'m, 'a: 'm>(
    image: &Image,
    named: &'static dyn ElfOrPeLinker,
    line: &CommandLine,
    map: Option<MapSource<'m, 'a>>,
) -> Result<Maker<'m>, Error> {
    let signer = identify::other_signer(&image.file, named, line);
    if let Some(source) = map {
        for linker in signer.into_iter().chain([named]) {
            if let Some(map) = linker.read_map(source)? {
                return Ok(Maker { linker, map: Some(map) });
            }
        }
    }
    Ok(Maker { linker: signer.unwrap_or(named), map: None })
}

/// Whether some note points at no `nop`, as that of dropped code mostly does.
fn has_dead_notes(image: &Image) -> Result<bool, Error> {
    if !image::has_notes(&image.file) {
        return Ok(false);
    }
    let layout = Layout::of(image.bytes).at(&image.path)?;
    Ok(stapsdt::of_image(&image.file).at(&image.path)?.iter().any(|note| !layout.has_no_op_at(note.site)))
}

/// Whether the image has pseudo probes, or lacks some that it should have.
fn may_have_records<'a>(image: &Image, habits: ElfOrPeHabits, inputs: &LinkInputs<'a>) -> Result<bool, Error> {
    if image::has_pseudo_probes(&image.file) || habits.loses_live_records && inputs.has_pseudo_probes() {
        return Ok(true);
    }
    for input in inputs.all.iter().filter(|input| input.has_records_in_machine_code()) {
        if input.elf_or_coff(&inputs.store.files)?.has_joined_records() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The records, if the run was to be judged by its image and the linker's list of inputs bears that out.
fn records_by_image<'r, 'a: 'r>(
    image: &Image,
    linked: &Linked<'r, 'a>,
    request: &Request,
    line: &CommandLine,
) -> Result<Option<Ledger<'r>>, Error> {
    let inputs = linked.inputs;
    let Records::ByImage { needs_input_list } = request.records else { return Ok(None) };
    let is_prediction_right = || inputs.unforeseen == 0 || by_image::overrides(line, inputs) != Overrides::Possible;
    if needs_input_list && !(inputs.is_complete && is_prediction_right()) {
        return Ok(None);
    }
    by_image::account(image, inputs)
}

fn placement_of<'m, 'a>(
    map: &'m Map<'m>,
    linked: &Linked<'_, 'a>,
    request: &Request,
) -> Result<Placement<'m, 'a>, Error> {
    let placement = Placement::new(map, linked.inputs)?;
    let paths = request.linker.lto_objects(linked.scratch);
    if paths.is_empty() {
        return Ok(placement);
    }
    let mut objects = Vec::new();
    for opened in linked.inputs.store.open(&paths, Access::Copy).into_iter().flatten() {
        objects.extend(opened?);
    }
    Ok(placement.with_lto_objects(objects.into(), |label| request.linker.is_lto_label(label)))
}

/// None if no function with probes was folded into one that differs, or if the linker cannot be kept from that.
fn stricter_folding<'p, 'a: 'p>(
    mut merged: HashSet<Probe<'p>>,
    linked: &Linked<'_, 'a>,
    request: &Request,
    placement: Option<&Placement<'_, 'a>>,
    habits: ElfOrPeHabits,
) -> Result<Option<Folding>, Error> {
    let files = &linked.inputs.store.files;
    let objects = match placement {
        Some(placement) => placement.files().flat_map(|file| placement.objects_of(file)).copied().collect(),
        None => linked.inputs.all.clone(),
    };
    // Without a map, it is not known which objects were loaded, and a linker warns of a symbol that it does not have.
    let mut can_keep_unique = habits.can_keep_unique && placement.is_some();
    if matches!(request.folding, Folding::AsAsked) {
        let with_twins = folding::probes_with_twins(&objects, files)?;
        can_keep_unique &= with_twins.is_empty() || !habits.folds_into_unique;
        merged.extend(with_twins);
    }
    let habits = ElfOrPeHabits { can_keep_unique, ..habits };
    request.folding.stricter(&merged, &objects, habits, files)
}

/// Tells the user of each flag that `request` has undone.
fn undone_flags(image: &Image, request: &Request) -> Vec<Warning> {
    let mut reasons = Vec::new();
    if let Folding::Off(probes) = &request.folding {
        let names = Vec::from_iter(probes.iter().take(MAX_NAMED_PROBES).cloned()).join(", ");
        reasons.push(format!(
            "--icf, which would fold functions whose probes differ: {names}; the header of probelink dtrace keeps them apart"
        ));
    }
    if let Some(object) = &request.keeps_garbage_for {
        reasons.push(format!("--gc-sections, which would drop the probes of {object}; {JOINED_NOTES}"));
    }
    let output = image.path.display();
    let warning = |reason| Warning::new(WarningKind::FlagUndone, format!("{output}: it is linked without {reason}"));
    reasons.into_iter().map(warning).collect()
}

/// `named` is the linker that the program's name or version stands for.
pub(super) fn account<'r, 'a>(
    linked: &Linked<'r, 'a>,
    request: &Request,
    named: &'static dyn ElfOrPeLinker,
    line: &CommandLine,
) -> Result<Step<ClosedLedger<'r>, Request>, Error> {
    let _span = tracing::debug_span!("account").entered();
    let inputs = linked.inputs;
    let image = Image::parse(&line.invocation.output, linked.image)?;
    // A map that only the user has asked for is evidence too, but reading it would take time.
    let text = if request.evidence.map { linked.scratch.read(MAP)? } else { None };
    let source = text.as_deref().map(|bytes| MapSource { bytes, image_base: image.base(), store: inputs.store });
    let Maker { linker, map } = maker_of(&image, named, line, source)?;
    let habits = linker.habits(line);
    let is_as_expected = linker.name() == request.linker.name();
    let proven_records = if is_as_expected { records_by_image(&image, linked, request, line)? } else { None };

    let with_lost_notes = if line.collects_garbage { joined::object_with_lost_notes(&image, inputs)? } else { None };
    if let Some(object) = with_lost_notes.filter(|_| linked.can_run_again) {
        let mut without_collecting = request.clone();
        without_collecting.keeps_garbage_for = Some(object.label().into());
        return Ok(Step::LinkAgain(without_collecting));
    }

    let has_open_records = proven_records.is_none() && may_have_records(&image, habits, inputs)?;
    let shows_lto = map.iter().flat_map(|map| &map.labels).any(|label| linker.is_lto_label(label));
    let seen = Expected {
        has_notes: image::has_notes(&image.file),
        has_dead_notes: !habits.keeps_code_of_notes && has_dead_notes(&image)?,
        records: if has_open_records { Records::ByMap } else { Records::Settled },
        has_lto: shows_lto || has_lto(line, inputs),
    };
    let better_request = |seen: Expected| {
        let mut needed = Request::new(linker, line, seen);
        needed.evidence.input_list &= !inputs.is_complete;
        if proven_records.is_some() {
            needed.records = request.records;
        }
        needed.beyond(request).filter(|_| linked.can_run_again)
    };
    if let Some(better) = better_request(seen) {
        return Ok(Step::LinkAgain(better));
    }
    // If notes turn out to lack evidence, that may be for objects of LTO that were not foreseen.
    let request_with_lto = better_request(Expected { has_lto: true, ..seen });

    let placement = map.as_ref().map(|map| placement_of(map, linked, request)).transpose()?;
    let mut ledger = match (proven_records, &placement) {
        (Some(ledger), _) => ledger,
        (None, Some(_)) if !has_open_records => Ledger::default(),
        (None, Some(placement)) => {
            let accounted = by_map::account(&image, placement, habits, line, inputs)?;
            let can_list = linker.offers(line).input_list && !request.evidence.input_list && linked.can_run_again;
            if accounted.has_unknown_members && can_list {
                let mut better = request.clone();
                better.evidence.input_list = true;
                return Ok(Step::LinkAgain(better));
            }
            accounted.ledger
        }
        (None, None) => by_symbols::account(&image, habits, line, inputs)?,
    };
    let dead_are_marked = is_as_expected && request.evidence.dead_note_marks;
    if dead_are_marked && line.folds && request.earlier_marks.is_none() && linked.can_run_again {
        // A mark does not tell a folded function from a dead one.
        let marks = notes::marks_of(&image)?;
        if marks.contains(&true) {
            let mut without_marks = request.clone();
            without_marks.earlier_marks = Some(marks);
            return Ok(Step::LinkAgain(without_marks));
        }
    }
    let evidence = notes::Evidence {
        image: &image,
        placement: placement.as_ref(),
        line,
        inputs,
        dead_are_marked,
        earlier_marks: request.earlier_marks.as_deref(),
        may_have_dead_notes: !habits.keeps_code_of_notes && (line.may_drop_code() || seen.has_dead_notes),
        has_lto: seen.has_lto,
    };
    let merged = evidence.account(&mut ledger)?;

    let unproven = ledger.count_unproven();
    if unproven > 0 {
        if let Some(better) = request_with_lto {
            return Ok(Step::LinkAgain(better));
        }
        let reason = if map.is_some() { "its map does not tell" } else { "it gave no map to tell" };
        let output = image.path.display();
        let message = format!(
            "{output}: {unproven} probes stay as the linker left them, since {reason} what became of their code"
        );
        ledger.warnings.push(Warning::new(WarningKind::Unproven, message));
    }
    if line.folds
        && seen.has_notes
        && linked.can_run_again
        && let Some(folding) = stricter_folding(merged, linked, request, placement.as_ref(), habits)?
    {
        return Ok(Step::LinkAgain(request.with_folding(folding, line, seen)));
    }
    if let Some(object) = with_lost_notes {
        let (output, object) = (image.path.display(), object.label());
        let message = format!("{output}: --gc-sections may have dropped the probes of {object}; {JOINED_NOTES}");
        ledger.warnings.push(Warning::new(WarningKind::Untraceable, message));
    }
    ledger.warnings.extend(undone_flags(&image, request));
    ledger.close().map(Step::Done)
}
