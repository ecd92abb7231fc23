//! Mach-O links.
//!
//! Only the linker knows which functions survive and where they land, and it alone can make space in `__TEXT`. So it
//! gets the user's own objects, which keeps the debug map true, and one more that reserves sections. Afterwards its
//! map or symbol table must account for every function with probes, before the reserved sections are filled.

mod accounts;
mod arguments;
pub(crate) mod command_line;
mod estimate;
mod fill;
mod likely_members;
mod lto;
mod lto_pipe;
pub(crate) mod map;
mod names;
pub(crate) mod object;
mod platform;
mod reservation;
mod same_name;
mod search;
mod side_files;
mod signing;
mod slots;
mod symbols;
mod zig;

use command_line::CommandLine;
pub(crate) use command_line::MachOLinker;
use probelink::{Options, Plan};
use probelink_files::{At, Files};
use probelink_formats::macho::{self, Cpu};
use reservation::Reservation;
use search::LibrarySearch;

use crate::arguments::Arguments;
use crate::error::Error;
use crate::format::{Finished, Format, Linked, SideFile, Step};
use crate::inputs::LinkInputs;
use crate::invocation::Invocation;
use crate::ledger::ClosedLedger;
use crate::linker::{PreliminaryRun, Run};
use crate::scratch::{MAP, Scratch};
use crate::store::{InputObject, InputStore};

pub(crate) struct MachO {
    command: CommandLine,
    options: Options,
}

impl MachO {
    pub fn new(linker: MachOLinker, arguments: Arguments, mut options: Options) -> Result<Self, Error> {
        let command = CommandLine::parse(linker, arguments)?;
        options.omit_dof |= command.has("-no_dtrace_dof");
        Ok(Self { command, options })
    }

    pub fn cpu(&self) -> Option<Cpu> {
        self.command.cpu
    }

    /// The user's options, with what the linker's arguments add.
    pub fn options(&self) -> Options {
        self.options
    }

    fn account_by_map<'r, 'a>(
        &self,
        linked: &Linked<'r, 'a>,
        reservation: &Reservation<'a>,
    ) -> Result<Step<ClosedLedger<'r>, Reservation<'a>>, Error> {
        let Linked { inputs, scratch, .. } = *linked;
        let output = &self.command.invocation.output;
        if !scratch.path(MAP).exists() {
            return Err(Error::Mismatch(format!("{}: the linker wrote no map", output.display())));
        }
        let files = Files::default();
        let map = map::Map::parse(files.map(&scratch.path(MAP))?)?;
        let of_lto = reservation.lto.as_ref().map(|lto| lto.new_objects(inputs)).transpose()?;
        let loaded = map::Loaded::find(&map, inputs, of_lto.as_deref())?;

        let is_unexpected = |object: &&InputObject| !reservation.is_prepared_for(object);
        if loaded.with_probes.iter().any(is_unexpected) {
            let expected = reservation.expected.iter().chain(loaded.with_probes).collect();
            return estimate::reservation(&self.command, self.options, inputs, expected, scratch).map(Step::LinkAgain);
        }
        let has_no_probes = loaded.with_probes.is_empty() && loaded.objects.is_empty();
        let image = macho::MachO::parse(linked.image).at(output)?;
        let ledger = map::account(&map, &image, loaded, self.command.may_fold())?;
        // Without LTO it costs little to get the image that the linker makes by itself.
        let is_cheap = linked.can_run_again && !inputs.all.iter().any(InputObject::is_bitcode);
        if has_no_probes && reservation.will_edit && is_cheap {
            return Ok(Step::LinkAgain(reservation.nothing()));
        }
        Ok(Step::Done(ledger))
    }
}

impl<'a> Format<'a> for MachO {
    type Setup = Reservation<'a>;

    fn invocation(&self) -> &Invocation {
        &self.command.invocation
    }

    fn scan(&self, store: &'a InputStore<'a>) -> Result<LinkInputs<'a>, Error> {
        let mut inputs = LinkInputs::scan(store, &self.command.invocation.inputs, &LibrarySearch::new(&self.command));
        if let Some(error) = inputs.damage.take() {
            return Err(error);
        }
        if let Some(compiler) = &self.command.zig {
            inputs.pending_sources = zig::readable_sources(compiler).count();
            inputs.has_unscanned_inputs |= inputs.pending_sources < compiler.sources.len();
        }
        Ok(inputs)
    }

    fn preliminary_runs(&self, scratch: &Scratch) -> Vec<PreliminaryRun> {
        match &self.command.zig {
            Some(compiler) => zig::compilations(compiler, self.command.invocation.quoting, scratch),
            None => Vec::from_iter(arguments::reproducer_run(&self.command, scratch)),
        }
    }

    fn estimate(&self, inputs: &LinkInputs<'a>, scratch: &Scratch) -> Result<Self::Setup, Error> {
        let expected = likely_members::expected_objects(inputs, &self.command);
        estimate::reservation(&self.command, self.options, inputs, expected, scratch)
    }

    fn describe_run<'r>(
        &self,
        inputs: &'r LinkInputs<'a>,
        reservation: &'r Self::Setup,
        scratch: &Scratch,
    ) -> Result<Run<'r>, Error> {
        let object = reservation.write_object(scratch)?;
        if self.command.zig.is_some() {
            return Ok(Run::alone(zig::commands(&self.command, object, scratch)?));
        }
        let command = arguments::command(&self.command, inputs, reservation, object, scratch);
        match reservation.grows_after_lto {
            true => lto_pipe::run(command, inputs, reservation, scratch),
            false => Ok(Run::alone(vec![command])),
        }
    }

    fn account<'r>(
        &self,
        linked: &Linked<'r, 'a>,
        reservation: &Self::Setup,
    ) -> Result<Step<ClosedLedger<'r>, Self::Setup>, Error> {
        let _span = tracing::debug_span!("locate").entered();
        match self.command.linker {
            MachOLinker::Zig => zig::account(&self.command.invocation.output, linked, reservation).map(Step::Done),
            MachOLinker::Lld | MachOLinker::Ld64 | MachOLinker::LdPrime => self.account_by_map(linked, reservation),
        }
    }

    fn finish(
        &self,
        linked: &Linked<'_, 'a>,
        reservation: &Self::Setup,
        ledger: &ClosedLedger,
        plan: &Plan,
    ) -> Result<Step<Finished, Self::Setup>, Error> {
        fill::Filler { command: &self.command, options: self.options, linked, reservation, ledger, plan }.fill()
    }

    fn side_files(&self, scratch: &Scratch) -> Result<Vec<SideFile>, Error> {
        side_files::of(&self.command, scratch)
    }
}
