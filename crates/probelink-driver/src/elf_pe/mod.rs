//! ELF and PE links.
//!
//! Probes live in sections that are not loaded, so no space is reserved. The linker runs on the user's own arguments,
//! is asked for [evidence](request), and its image is rewritten without the notes and records of code that is not there.

mod bitcode_descriptors;
pub(crate) mod command_line;
mod finish;
mod folding;
mod functions;
pub(crate) mod gnu;
mod gnu_options;
mod image;
pub(crate) mod lld_link;
pub(crate) mod map;
mod note_sections;
mod notes;
pub(crate) mod object;
mod placement;
mod records;
mod request;
pub(crate) mod script;
mod search;
mod side_files;
mod symbols;
mod tracers;
mod without_map;

use std::path::Path;

use command_line::{CommandLine, LinkerKind, Syntax};
use image::Image;
use map::Map;
use placement::Placement;
use probelink::{Options, Plan};
use rayon::prelude::*;
use request::{Records, Request};
use search::LibrarySearch;

use crate::arguments::Arguments;
use crate::backend::Backend;
use crate::dialect::Dialect;
use crate::error::Error;
use crate::format::{Finished, Format, Linked, SideFile, Step};
use crate::inputs::LinkInputs;
use crate::invocation::Invocation;
use crate::ledger::ClosedLedger;
use crate::linker::{PreliminaryRun, Run};
use crate::scratch::{MAP, Scratch};
use crate::store::InputStore;
use crate::threads::Foreground;
use crate::warning::{Warning, WarningKind};

pub(crate) struct ElfOrPe {
    command: CommandLine,
    options: Options,
}

impl ElfOrPe {
    /// `linker` is the linker's path or name, and `backend` knows its environment.
    pub fn new(
        dialect: Dialect,
        arguments: Arguments,
        linker: Option<&Path>,
        is_child: bool,
        options: Options,
        backend: &mut dyn Backend,
    ) -> Self {
        let mut command = match dialect {
            Dialect::LldLink => lld_link::parse(&arguments, |name| backend.variable(name)),
            Dialect::Zig => gnu::parse_zig(&arguments),
            _ => gnu::parse(&arguments, dialect == Dialect::LdLld, linker),
        };
        command.is_child = is_child;
        command.invocation.bare_arguments = arguments.for_linker();
        command.invocation.quoting = arguments.quoting;
        command.invocation.may_remove_output = command.syntax == Syntax::Gnu;
        command.invocation.unnamed_lto_object = "/tmp/lto.o";
        Self { command, options }
    }
}

impl<'a> Format<'a> for ElfOrPe {
    type Setup = Request;

    fn invocation(&self) -> &Invocation {
        &self.command.invocation
    }

    fn scan(&self, store: &'a InputStore<'a>) -> Result<LinkInputs<'a>, Error> {
        // A damaged input is the linker's to report.
        let mut inputs = LinkInputs::scan(store, &self.command.invocation.inputs, &LibrarySearch::new(&self.command));
        let has_notes_in_bitcode = || inputs.all.as_slice().par_iter().any(|object| object.is_bitcode_with_notes());
        let is_unscanned = self.command.has_sources_with_probes || !self.command.is_pe && has_notes_in_bitcode();
        inputs.has_unscanned_inputs |= is_unscanned;
        Ok(inputs)
    }

    fn preliminary_runs(&self, scratch: &Scratch) -> Vec<PreliminaryRun> {
        Vec::from_iter(request::reproducer_run(&self.command, scratch))
    }

    fn estimate(&self, inputs: &LinkInputs<'a>, _scratch: &Scratch) -> Result<Request, Error> {
        let line = &self.command;
        let is_ld_lld = line.linker == Some(LinkerKind::Lld) && line.syntax == Syntax::Gnu && !line.is_pe;
        // Only a map says which archive members were loaded, and so whose unused descriptors are to be kept.
        let can_spare_map = is_ld_lld && line.map.is_none() && !self.options.keep_unused_descriptors;
        let records = if !inputs.all.iter().any(|object| object.summary.has_pseudo_probes) {
            Records::NotExpected
        } else if can_spare_map && without_map::is_enough(line, inputs) {
            Records::ByImage
        } else {
            Records::ByMap
        };
        Ok(Request::new(line, inputs, line.linker, records))
    }

    fn describe_run<'r>(
        &self,
        inputs: &'r LinkInputs<'a>,
        request: &'r Request,
        scratch: &Scratch,
    ) -> Result<Run<'r>, Error> {
        // Accounting will need the objects. One thread reads them, so that the linker keeps the others.
        let read_ahead = |_: &Foreground| {
            for object in inputs.direct.iter().filter(|object| object.summary.has_pseudo_probes && !object.is_bitcode())
            {
                // A fault comes up again when the object is needed.
                _ = object.elf_or_coff(&inputs.store.files);
            }
        };
        Ok(Run { commands: vec![request.command(&self.command, scratch)], background: Box::new(read_ahead) })
    }

    fn account<'r>(
        &self,
        linked: &Linked<'r, 'a>,
        request: &Request,
    ) -> Result<Step<ClosedLedger<'r>, Request>, Error> {
        let _span = tracing::debug_span!("account").entered();
        let output = &self.command.invocation.output;
        let image = Image::parse(output, linked.image)?;
        let text = linked.scratch.read(MAP)?;
        let map = text.as_deref().and_then(|text| Map::parse(text, image.base()));
        let mut placement = map.as_ref().map(|map| Placement::new(map, linked.inputs)).transpose()?;

        let (line, inputs) = (&self.command, linked.inputs);
        let by_image = if request.records == Records::ByImage { without_map::account(&image, inputs)? } else { None };
        let mut ledger = match by_image {
            Some(ledger) => ledger,
            None => records::account(&image, placement.as_ref(), line, inputs)?,
        };
        let records = if ledger.pieces().is_empty() { Records::NotExpected } else { Records::ByMap };
        let dead_are_marked = request.marks_dead_notes;
        let files = &inputs.store.files;
        if request.wants_lto_objects && request.linker == Some(LinkerKind::Lld) {
            let objects = request::lto_objects_of_lld(inputs, linked.scratch)?;
            placement = placement.map(|placement| placement.with_lto_objects(objects));
        }
        let evidence = notes::Evidence { image: &image, placement: placement.as_ref(), line, dead_are_marked, files };
        let merged = evidence.account(&mut ledger)?;

        let unproven = ledger.count_unproven();
        if unproven > 0 {
            // The map shows which linker this is, and the image whether there are records.
            let better = Request::new(line, inputs, map.as_ref().map(|map| map.linker).or(request.linker), records);
            if linked.can_run_again && better.asks_more_than(request) {
                return Ok(Step::LinkAgain(better));
            }
            let reason = if map.is_some() { "its map does not tell" } else { "it wrote no map to tell" };
            let message = format!(
                "{}: {unproven} probes stay as the linker left them, since {reason} what became of their code",
                output.display()
            );
            ledger.warnings.push(Warning::new(WarningKind::Unproven, message));
        }
        if let Some(placement) = &placement
            && linked.can_run_again
            && request.unique_symbols.is_empty()
        {
            let unique_symbols = folding::symbols_to_keep_unique(&merged, placement, files)?;
            if !unique_symbols.is_empty() {
                return Ok(Step::LinkAgain(Request { unique_symbols, ..request.clone() }));
            }
        }
        ledger.close().map(Step::Done)
    }

    fn finish(
        &self,
        linked: &Linked<'_, 'a>,
        _request: &Request,
        ledger: &ClosedLedger,
        plan: &Plan,
    ) -> Result<Step<Finished, Request>, Error> {
        let image = Image::parse(&self.command.invocation.output, linked.image)?;
        finish::finish(&image, ledger, plan, linked.scratch).map(Step::Done)
    }

    fn side_files(&self, scratch: &Scratch) -> Result<Vec<SideFile>, Error> {
        side_files::of(&self.command, scratch)
    }
}
