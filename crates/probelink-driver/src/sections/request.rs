//! The least evidence that a run of the linker must be asked for.
//!
//! Each flag that we add costs time, and may break a link. Without garbage collection or folding no note can be dead,
//! and a map is needed for pseudo probes only if a function can be folded or overridden.

use std::borrow::Cow;
use std::ffi::OsString;

use probelink::Options;
use rayon::prelude::*;

use crate::command::elf_or_pe::{CommandLine, Plugin};
use crate::elf::folding::Folding;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::InputObject;
use crate::linkers::interface::{ElfOrPeLinker, Evidence};
use crate::output::scratch::Scratch;
use crate::records::by_image::{self, Overrides};
use crate::run::backend::LinkerCommand;

/// How pseudo-probe records are to be accounted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Records {
    /// There are none, or they are accounted for already.
    Settled,
    /// See [`by_image`]. That is right for weak functions only if the linker's list shows no input that the scan missed.
    ByImage {
        needs_input_list: bool,
    },
    ByMap,
}

/// The probes of a link, as its inputs suggest or as its image has shown.
#[derive(Debug, Clone, Copy)]
pub(super) struct Expected {
    pub has_notes: bool,
    /// Whether the image has shown that code of notes was dropped, whatever the command line says.
    pub has_dead_notes: bool,
    pub records: Records,
    pub has_lto: bool,
}

impl Expected {
    pub fn of(linker: &dyn ElfOrPeLinker, line: &CommandLine, inputs: &LinkInputs, options: Options) -> Self {
        Self {
            has_notes: inputs.has_unscanned_inputs || inputs.all.iter().any(|object| object.summary.has_notes),
            has_dead_notes: false,
            records: records_of(linker, line, inputs, options),
            has_lto: has_lto(line, inputs),
        }
    }
}

/// GCC passes its plug-in to every link, and clang only to one with LTO.
pub(super) fn has_lto(line: &CommandLine, inputs: &LinkInputs) -> bool {
    line.plugin == Some(Plugin::Llvm)
        || inputs.all.iter().any(|object| object.is_bitcode() || object.summary.is_gcc_lto)
}

fn records_of(linker: &dyn ElfOrPeLinker, line: &CommandLine, inputs: &LinkInputs, options: Options) -> Records {
    if !inputs.has_pseudo_probes() {
        return Records::Settled;
    }
    let habits = linker.habits(line);
    let offers = linker.offers(line);
    let has_only_live_records = habits.drops_records_with_code || !line.may_drop_code();
    let may_lack_live_records = line.is_pe || habits.loses_live_records && line.collects_garbage;
    // Only a map says which archive members were loaded, and so whose unused descriptors are to be kept.
    let has_map_anyway = offers.map && (line.map.is_some() || options.keep_unused_descriptors);
    if !has_only_live_records || may_lack_live_records || has_map_anyway {
        return Records::ByMap;
    }
    match by_image::overrides(line, inputs) {
        Overrides::Impossible => Records::ByImage { needs_input_list: false },
        Overrides::NoneAmongKnownInputs if offers.input_list && habits.always_lists_inputs => {
            Records::ByImage { needs_input_list: true }
        }
        Overrides::NoneAmongKnownInputs | Overrides::Possible => Records::ByMap,
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    /// The linker that it is meant for.
    pub(super) linker: &'static dyn ElfOrPeLinker,
    pub(super) evidence: Evidence,
    pub(super) records: Records,
    pub(super) folding: Folding,
    /// The object for the sake of whose [joined notes](crate::elf::joined) no garbage is collected.
    pub(super) keeps_garbage_for: Option<String>,
    /// Which notes an earlier run has marked. If that is known, this run marks none, and so shows which were folded.
    pub(super) earlier_marks: Option<Vec<bool>>,
    /// The flags with which the linker itself lays the image out for tracers.
    layout_flags: &'static [&'static str],
}

impl Request {
    pub(super) fn new(linker: &'static dyn ElfOrPeLinker, line: &CommandLine, expected: Expected) -> Self {
        let habits = linker.habits(line);
        let offers = linker.offers(line);
        let may_have_dead_notes = !habits.keeps_code_of_notes && (line.may_drop_code() || expected.has_dead_notes);
        let notes_need_evidence = expected.has_notes && !line.is_pe && (may_have_dead_notes || line.folds);
        // Marks cost nothing, but do not tell a folded function from a dead one. A map does, if it can be read against
        // all objects.
        let needs_map_for_folding = line.folds && (!expected.has_lto || offers.lto_objects);
        let dead_note_marks = notes_need_evidence && offers.dead_note_marks && !needs_map_for_folding;
        let notes_need_map = notes_need_evidence && !dead_note_marks;
        let records_need_map = expected.records == Records::ByMap;
        let map = offers.map && (notes_need_map || records_need_map);

        let records_need_objects = records_need_map && (line.folds || !habits.drops_records_with_code);
        let lto_objects = map && offers.lto_objects && expected.has_lto && (notes_need_map || records_need_objects);
        let records_need_list = expected.records == (Records::ByImage { needs_input_list: true });
        let may_hide_records = habits.loses_live_records && !map;
        let input_list = offers.input_list && (records_need_list || may_hide_records);
        let evidence = Evidence { dead_note_marks, map, lto_objects, input_list };
        Self { evidence, ..Self::of_users_run(linker, expected) }
    }

    pub(super) fn of_users_run(linker: &'static dyn ElfOrPeLinker, expected: Expected) -> Self {
        Self {
            linker,
            evidence: Evidence::default(),
            records: expected.records,
            folding: Folding::AsAsked,
            keeps_garbage_for: None,
            earlier_marks: None,
            layout_flags: &[],
        }
    }

    /// Adds the flags that spare the image an edit. They move addresses, so a link gets them only if it is sure to have notes.
    pub(super) fn with_layout_flags(mut self, line: &CommandLine, inputs: &LinkInputs) -> Self {
        let flags = self.linker.layout_for_tracers(line);
        let has_notes = |input: &&InputObject| {
            input.summary.has_notes || inputs.has_unscanned_inputs && input.is_bitcode_with_notes()
        };
        if !flags.is_empty() && inputs.direct.as_slice().par_iter().any(has_notes) {
            self.layout_flags = flags;
        }
        self
    }

    /// What the user's arguments mean, with ours after them.
    pub(super) fn line<'l>(&self, of_user: &'l CommandLine) -> Cow<'l, CommandLine> {
        let mut line = Cow::Borrowed(of_user);
        if matches!(self.folding, Folding::Off(_)) {
            line.to_mut().folds = false;
        }
        if self.keeps_garbage_for.is_some() {
            line.to_mut().collects_garbage = false;
        }
        line
    }

    /// The request for a run that folds less.
    pub(super) fn with_folding(&self, folding: Folding, line: &CommandLine, seen: Expected) -> Self {
        let mut next = Self { folding, earlier_marks: None, ..self.clone() };
        // Without folding, other evidence may be the cheapest.
        next.evidence = next.evidence.or(Self::new(self.linker, &next.line(line), seen).evidence);
        next
    }

    /// The request for a run that gives what `earlier` asked for as well. None if that is all that this one asks.
    pub(super) fn beyond(self, earlier: &Self) -> Option<Self> {
        // What another linker was asked for says nothing of this one.
        if self.linker.name() != earlier.linker.name() {
            return (self.evidence != Evidence::default()).then_some(self);
        }
        let evidence = self.evidence.or(earlier.evidence);
        (evidence != earlier.evidence).then(|| Self { evidence, records: self.records, ..earlier.clone() })
    }

    /// The link, with its image and its evidence in `scratch`. Of two flags of one name, linkers take the last.
    pub(super) fn command(&self, line: &CommandLine, scratch: &Scratch) -> LinkerCommand {
        let mut command = LinkerCommand::new(line.words.clone(), line.invocation.response_files);
        if !scratch.is_in_place() {
            command.arguments.extend(self.linker.output_flags(scratch.linker_output()));
        }
        // The user's own files would name the scratch directory, so the user gets a clean copy of ours.
        let for_user =
            Evidence { map: line.map.is_some(), input_list: line.dependency_file.is_some(), ..Evidence::default() };
        let mut evidence = self.evidence.or(for_user);
        evidence.dead_note_marks &= self.earlier_marks.is_none();
        self.linker.ask(evidence, line, scratch, &mut command);
        command.arguments.extend(self.folding.flags());
        if self.keeps_garbage_for.is_some() {
            command.arguments.push("--no-gc-sections".into());
        }
        command.arguments.extend(self.layout_flags.iter().map(OsString::from));
        command.arguments.extend_from_slice(&line.default_names);
        command
    }
}
