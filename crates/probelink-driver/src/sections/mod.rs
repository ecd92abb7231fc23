//! Links for ELF and PE, whose linkers place whole sections.
//!
//! Probes are in sections that are not loaded, so no space is reserved. The linker runs on the user's own arguments, is
//! asked for [evidence](request), and its image is rewritten without the notes and records of code that is not in it.

mod account;
mod finish;
pub(crate) mod image;
pub(crate) mod map;
pub(crate) mod object;
pub(crate) mod placement;
mod request;
pub(crate) mod symbols;

use std::ffi::OsString;
use std::path::Path;

use image::Image;
use probelink::{Options, Plan};
use probelink_formats::{FileKind, FormatError};
use rayon::prelude::*;
use request::{Expected, Request};

use crate::command::arguments::Arguments;
use crate::command::elf_or_pe::CommandLine;
use crate::command::invocation::Invocation;
use crate::error::Error;
use crate::format::{Finished, Format, Linked, ListNeeded, SideFile, Step};
use crate::inputs::elf_or_pe_search::LibrarySearch;
use crate::inputs::lists::InputList;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{InputObject, InputStore};
use crate::ledger::ClosedLedger;
use crate::linkers::identify::{self, Identity};
use crate::linkers::interface::{ElfOrPeLinker, Evidence, Surroundings};
use crate::output::scratch::{DEPENDENCY_FILE, MAP, Scratch};
use crate::run::backend::LinkerCommand;
use crate::run::runner::{PreliminaryRun, Run, Runner};
use crate::run::threads::Foreground;

pub(crate) struct ElfOrPe {
    linker: &'static dyn ElfOrPeLinker,
    line: CommandLine,
    options: Options,
}

impl ElfOrPe {
    pub fn new(linker: &'static dyn ElfOrPeLinker, identity: &Identity, options: Options, runner: &mut Runner) -> Self {
        let variable = &mut |name: &str| runner.variable(name);
        let mut format = Self::parse(linker, &identity.arguments, &identity.program, variable, options);
        format.line.is_child = runner.is_child;
        format
    }

    /// `program` is the name of the linker's program, and `variable` reads its environment.
    pub fn parse(
        linker: &'static dyn ElfOrPeLinker,
        arguments: &Arguments,
        program: &str,
        variable: &mut dyn FnMut(&str) -> Option<OsString>,
        options: Options,
    ) -> Self {
        Self { linker, line: linker.parse(arguments, Surroundings { program, variable }), options }
    }

    /// For the part of a link that a compiler's arguments show. The compiler may have added any flag and any object.
    pub fn allow_for_hidden_arguments(&mut self) {
        self.line.collects_garbage = true;
        self.line.has_sources_with_probes = true;
    }
}

impl<'a> Format<'a> for ElfOrPe {
    type Setup = Request;

    fn invocation(&self) -> &Invocation {
        &self.line.invocation
    }

    /// A damaged input is the linker's to report.
    fn scan(&self, store: &'a InputStore<'a>) -> Result<LinkInputs<'a>, Error> {
        let line = &self.line;
        let mut inputs = LinkInputs::scan(store, &line.invocation.inputs, &LibrarySearch(line));
        inputs.working_directory.clone_from(&line.invocation.working_directory);
        let bitcode: Vec<_> = inputs.all.iter().filter(|object| object.is_bitcode() && !line.is_pe).collect();
        let has_notes_in_bitcode = !bitcode.is_empty() && bitcode.par_iter().any(|it| it.is_bitcode_with_notes());
        inputs.has_unscanned_inputs |= line.has_sources_with_probes || has_notes_in_bitcode;
        Ok(inputs)
    }

    fn compilations(&self, _scratch: &Scratch) -> Vec<PreliminaryRun> {
        Vec::new()
    }

    fn list_needed(&self, inputs: &LinkInputs) -> ListNeeded {
        let line = &self.line;
        let is_script = |input: &InputObject| input.kind == FileKind::Other && !input.member.bytes.is_empty();
        // The C library comes with a script, by `-l`, and that names no output.
        let is_own_script = |input: &InputObject| is_script(input) && !input.label().ends_with(".so");
        let has_script = || line.has_script || inputs.direct.iter().any(is_own_script);
        if !self.linker.offers(line).input_list {
            ListNeeded::No
        } else if !line.invocation.names_output && !line.is_pe && has_script() {
            ListNeeded::ForOutput
        } else if self.linker.habits(line).loses_live_records {
            ListNeeded::ForInputs
        } else {
            ListNeeded::No
        }
    }

    fn users_input_list(&self) -> Option<&Path> {
        self.line.dependency_file.as_deref()
    }

    fn command_with_input_list(&self, scratch: &Scratch) -> LinkerCommand {
        let invocation = &self.line.invocation;
        let mut command = LinkerCommand::new(invocation.users_arguments.clone(), invocation.response_files);
        self.linker.ask(Evidence { input_list: true, ..Evidence::default() }, &self.line, scratch, &mut command);
        command
    }

    fn read_input_list(&self, bytes: &[u8], _scratch: Option<&Scratch>) -> InputList {
        self.linker.read_input_list(bytes, &self.line)
    }

    fn shows_probes(&self, image: &[u8]) -> Result<bool, FormatError> {
        if !matches!(FileKind::of(image), FileKind::Elf | FileKind::Pe) {
            return Ok(false);
        }
        let file = ::object::File::parse(image)?;
        // Such a linker was not expected, and so was not asked for its list of inputs.
        let signer = identify::other_signer(&file, self.linker, &self.line);
        let may_hide_probes = signer.is_some_and(|signer| signer.habits(&self.line).loses_live_records);
        Ok(image::has_notes(&file) || image::has_pseudo_probes(&file) || may_hide_probes)
    }

    fn setup_of_users_run(&self, inputs: &LinkInputs<'a>) -> Request {
        Request::of_users_run(self.linker, Expected::of(self.linker, &self.line, inputs, self.options))
    }

    fn estimate(&self, inputs: &LinkInputs<'a>, _scratch: &Scratch) -> Result<Request, Error> {
        let expected = Expected::of(self.linker, &self.line, inputs, self.options);
        Ok(Request::new(self.linker, &self.line, expected).with_layout_flags(&self.line, inputs))
    }

    fn describe_run<'r>(
        &self,
        inputs: &'r LinkInputs<'a>,
        request: &'r Request,
        scratch: &Scratch,
    ) -> Result<Run<'r>, Error> {
        // Accounting will need the objects. One thread reads them, so that the linker keeps the other cores.
        let read_ahead = |_: &Foreground| {
            for object in inputs.direct.iter().filter(|object| object.has_records_in_machine_code()) {
                // A fault comes up again when the object is needed.
                _ = object.elf_or_coff(&inputs.store.files);
            }
        };
        Ok(Run { commands: vec![request.command(&self.line, scratch)], background: Box::new(read_ahead) })
    }

    fn account<'r>(
        &self,
        linked: &Linked<'r, 'a>,
        request: &Request,
    ) -> Result<Step<ClosedLedger<'r>, Request>, Error> {
        account::account(linked, request, self.linker, &request.line(&self.line))
    }

    fn finish(
        &self,
        linked: &Linked<'_, 'a>,
        _request: &Request,
        ledger: &ClosedLedger,
        plan: &Plan,
    ) -> Result<Step<Finished, Request>, Error> {
        let image = Image::parse(&self.line.invocation.output, linked.image)?;
        finish::finish(&image, ledger, plan, linked.scratch).map(Step::Done)
    }

    fn side_files(&self, scratch: &Scratch) -> Result<Vec<SideFile>, Error> {
        let line = &self.line;
        let mut files = Vec::new();
        if line.invocation.needs_users_run {
            return Ok(files);
        }
        for (path, name) in [(&line.dependency_file, DEPENDENCY_FILE), (&line.map, MAP)] {
            if path.is_some()
                && let Some(text) = scratch.read(name)?
            {
                files.push(SideFile { path: path.clone(), contents: scratch.paths().remove_from(&text) });
            }
        }
        if self.linker.prints_map(line)
            && let Some(text) = scratch.read(MAP)?
        {
            files.push(SideFile { path: None, contents: scratch.paths().remove_from(map::before_columns(&text)) });
        }
        Ok(files)
    }
}
