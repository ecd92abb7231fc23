//! Writes the plan into a copy of the linker's image, if it fits the reserved sections.

use probelink::comdat::pseudo::ByteOrder;
use probelink::dtrace::Symbol;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{Fate, GeneratedIndex, Object, ObjectId, Options, Pass, Patch, PieceId, Placed, Plan, Streams};
use probelink_files::{At, map_private};
use probelink_formats::FormatError;
use probelink_formats::macho::{ImageEditor, MachO, SectionUpdate};
use rayon::prelude::*;

use crate::command::darwin::CommandLine;
use crate::error::Error;
use crate::format::{Finished, Linked, Step};
use crate::ledger::{ClosedLedger, ProbeCounts};
use crate::linkers::interface::{MachOLinker, Sites};
use crate::macho::linkers_dof;
use crate::macho::reservation::Reservation;
use crate::macho::signing;
use crate::macho::slots::Layout;
use crate::records::missing_descriptors;
use crate::warning::{Warning, WarningKind};

pub(super) struct Filler<'f, 'a> {
    pub linker: &'f dyn MachOLinker,
    pub line: &'f CommandLine,
    pub options: Options,
    pub linked: &'f Linked<'f, 'a>,
    pub reservation: &'f Reservation<'a>,
    pub ledger: &'f ClosedLedger<'f>,
    pub plan: &'f Plan<'f, 'f>,
}

/// Pseudo-probe streams with a descriptor for each function.
#[derive(Clone)]
struct CompleteStreams {
    streams: Streams,
    record_count: usize,
    warnings: Vec<Warning>,
}

/// What goes into the image.
struct Contents {
    /// Those that the linker has not made itself.
    patches: Vec<Patch>,
    /// One for each generated section of the plan.
    sections: Vec<Vec<u8>>,
    /// Whether the DOFs that the linker has made itself stay.
    keeps_linkers_dofs: bool,
    /// Set if the image has a segment of pseudo probes.
    streams: Option<CompleteStreams>,
}

impl<'a> Filler<'_, 'a> {
    pub fn fill(&self) -> Result<Step<Finished, Reservation<'a>>, Error> {
        let _span = tracing::debug_span!("fill").entered();
        let Self { linked, reservation, plan, .. } = *self;
        let output = &self.line.invocation.output;
        let image = MachO::parse(linked.image).at(output)?;
        let sites = self.linker.habits().sites;
        let keeps_linkers_dofs = sites == Sites::NoOpsAndDof
            && reservation.sections.is_empty()
            && !self.options.omit_dof
            && linkers_dof::are_right(linked, self.ledger, plan)?;
        let generated = if keeps_linkers_dofs { &[] } else { plan.generated() };
        let layout = match Layout::find(&image, &reservation.sections, generated)? {
            Some(layout) if !(linked.can_run_again && self.wastes_too_much(&layout, &image)) => layout,
            _ => return reservation.exactly(generated).map(Step::LinkAgain),
        };
        let all_streams = self.complete(plan, self.ledger.objects());
        let streams = self.streams_of_image(&image, &all_streams)?;
        let mut contents = Contents { patches: Vec::new(), sections: Vec::new(), keeps_linkers_dofs, streams };
        if !keeps_linkers_dofs {
            let address_of_piece = |piece| Some(self.ledger.place(piece)?.address);
            let placed = plan.place(address_of_piece, |index| Some(layout.slots.get(index.0)?.address))?;
            contents.patches = match sites {
                Sites::NoOps => placed.branches_to_thunks().collect::<Result<_, _>>()?,
                _ => placed.patches().collect::<Result<_, _>>()?,
            };
            contents.sections = section_contents(&placed, layout.slots.len())?;
        }

        let signing_identifier = signing::identifier(self.linker, self.line, reservation);
        let mut copy = map_private(&linked.scratch.finished_image(None)?)?;
        let editor = self.edit(ImageEditor::new(&mut copy), &image, &layout, &contents).at(output)?;
        let is_changed = editor.is_changed() || signing_identifier.is_some();
        let file = is_changed.then(|| editor.into_file(signing_identifier)).transpose().at(output)?;
        let CompleteStreams { streams, mut warnings, .. } = all_streams;
        let mut counts =
            ProbeCounts { sites: if self.options.omit_dof { 0 } else { self.live_sites() }, ..Default::default() };
        if let Some(in_image) = contents.streams {
            counts.records = in_image.record_count;
            warnings.extend(in_image.warnings);
        }
        let path = linked.scratch.finished_image(file.as_ref())?;
        Ok(Step::Done(Finished {
            path,
            streams,
            counts: Some(counts),
            is_freshly_signed: signing_identifier.is_some(),
            warnings,
        }))
    }

    fn live_sites(&self) -> usize {
        let objects = (0..).map(ObjectId).zip(self.ledger.objects());
        let pieces = objects.flat_map(|(id, object)| object.sites().iter().map(move |site| id.piece(site.piece)));
        pieces.filter(|&piece| self.ledger.state(piece).is_kept()).count()
    }

    /// Whether sites that never reached the image have made it so much larger that a second link is worth its time.
    fn wastes_too_much(&self, layout: &Layout, image: &MachO) -> bool {
        const PAGE: u64 = 16 << 10;
        // A link that compiles takes far longer.
        let share = if self.reservation.lto.is_some() { 4 } else { 16 };
        self.reservation.is_estimate && layout.unused_bytes > 2 * PAGE && layout.unused_bytes > image.size() / share
    }

    /// `objects` are those of `plan`.
    fn complete<'o>(&self, plan: &Plan, objects: impl Iterator<Item = &'o Object<'o>> + Clone) -> CompleteStreams {
        let symbols = objects.clone().flat_map(Object::definitions).map(|definition| definition.name);
        let output = &self.line.invocation.output;
        let supplied = missing_descriptors::supply(plan.missing_descriptors(), symbols, ByteOrder::Little, output);
        let mut streams = plan.streams();
        streams.descriptors.extend(supplied.stream);
        let objects = (0..).map(ObjectId).zip(objects);
        let records = objects.flat_map(|(id, object)| object.record_pieces().map(move |piece| id.piece(piece)));
        let mut kept: Vec<PieceId> = records.filter(|&piece| plan.fates()[piece] == Fate::Kept).collect();
        // Readers match the records of static functions of one name to their symbols by order.
        if self.linker.habits().sorts_symbols {
            let piece = |id: PieceId| &self.ledger.object(id.object)[id.piece];
            let place = |record: PieceId| self.ledger.place(record.object.piece(piece(record).parent?));
            kept.sort_by_cached_key(|&record| place(record).map(|place| place.address));
            streams.records = kept.iter().flat_map(|&record| piece(record).contents).copied().collect();
        }
        CompleteStreams { streams, record_count: kept.len(), warnings: supplied.warnings }
    }

    /// The streams that belong in the image. Linkers leave out those that are in segment `__LLVM`.
    fn streams_of_image(&self, image: &MachO, all: &CompleteStreams) -> Result<Option<CompleteStreams>, Error> {
        let Some(segment) = image.segments().iter().find(|segment| segment.name == MACHO_SEGMENT.as_bytes()) else {
            return Ok(None);
        };
        let is_left_out = |object: &Object| {
            let mut records = object.sections().iter().filter(|section| section.name == MACHO_RECORDS.as_bytes());
            records.any(|section| section.output.segment != MACHO_SEGMENT.as_bytes())
        };
        let fits = |streams: &Streams| (streams.records.len() + streams.descriptors.len()) as u64 <= segment.file_size;
        if fits(&all.streams) && !self.ledger.objects().any(is_left_out) {
            return Ok(Some(CompleteStreams { warnings: Vec::new(), ..all.clone() }));
        }
        let nothing = Object::new("", None);
        let objects = self.ledger.objects().map(|object| if is_left_out(object) { &nothing } else { object });
        let pass = Pass::new(objects.clone(), self.options)?;
        let plan = pass.plan(&self.ledger.liveness(&pass))?;
        let mut in_image = CompleteStreams { warnings: Vec::new(), ..self.complete(&plan, objects) };
        if !fits(&in_image.streams) {
            let output = self.line.invocation.output.display();
            let message = format!("{output}: there is no space to add the descriptors that are missing");
            in_image.warnings.push(Warning::new(WarningKind::MissingDescriptor, message));
            in_image.streams.descriptors = plan.streams().descriptors;
        }
        Ok(Some(in_image))
    }

    /// `image` is as the linker left it.
    fn edit<'b>(
        &self,
        mut editor: ImageEditor<'b>,
        image: &MachO,
        layout: &Layout,
        contents: &Contents,
    ) -> Result<ImageEditor<'b>, FormatError> {
        for patch in &contents.patches {
            let outside = || FormatError::new(format!("the site at {} is outside the image", patch.address));
            editor.write(image.code_at(patch.address).ok_or_else(outside)?.0, &patch.code)?;
        }
        if !contents.keeps_linkers_dofs {
            linkers_dof::hide(&mut editor, image)?;
        }
        for ((section, slot), contents) in self.plan.generated().iter().zip(&layout.slots).zip(&contents.sections) {
            let update = SectionUpdate { name: &section.name, flags: section.flags(), address: slot.address, contents };
            editor.update_section(slot.section, update)?;
        }
        // Removing a section's header means rewriting every symbol. That pays only after LTO, which is slow anyway and
        // leaves many unused headers.
        layout.empty_unused_sections(&mut editor, self.reservation.grows_after_lto)?;
        if let Some(CompleteStreams { streams, .. }) = &contents.streams {
            let sections = [(MACHO_RECORDS, &streams.records[..]), (MACHO_DESCRIPTORS, &streams.descriptors[..])];
            editor.repack_segment(MACHO_SEGMENT.as_bytes(), &sections)?;
        }
        if self.linker.habits().sites == Sites::Calls && self.reservation.will_edit {
            editor.drop_symbols(|symbol| symbol.section().is_some() && Symbol::is_dtrace(symbol.name()))?;
        }
        if signing::identifier(self.linker, self.line, self.reservation).is_some() {
            editor.remove_run_path(signing::PLACEHOLDER_RUN_PATH.as_bytes())?;
        }
        let paths = self.linked.scratch.paths();
        if self.reservation.lto.as_ref().is_some_and(|lto| lto.is_temporary)
            && editor.rename_debug_objects(|path| paths.are_in(path), paths.unnamed_lto_object.as_bytes())?
        {
            editor.renew_uuid(|body| xxhash_rust::xxh3::xxh3_128(body).to_le_bytes())?;
        }
        Ok(editor)
    }
}

fn section_contents(placed: &Placed, count: usize) -> Result<Vec<Vec<u8>>, probelink::Error> {
    let write = |index| {
        let mut bytes = Vec::new();
        placed.write_section(GeneratedIndex(index), &mut bytes).map(|()| bytes)
    };
    // Collected first, so that the error does not depend on the threads.
    (0..count).into_par_iter().map(write).collect::<Vec<_>>().into_iter().collect()
}
