//! Mach-O links.
//!
//! Only the linker knows which functions survive and where they land, and it alone can make space in `__TEXT`. So it
//! gets the user's own objects, which keeps the debug map true, and one more that reserves sections. Afterwards its
//! map or symbol table must account for every function with probes, before the reserved sections are filled.

mod accounts;
mod estimate;
mod fill;
mod likely_members;
pub(crate) mod linkers_dof;
mod lto;
pub(crate) mod lto_pipe;
pub(crate) mod map;
mod names;
pub(crate) mod object;
mod reservation;
mod same_name;
mod side_files;
pub(crate) mod signing;
mod slots;
pub(crate) mod stubs;
mod symbols;
mod unproven;

use std::path::Path;

use accounts::SiteForm;
use probelink::{Options, Plan};
use probelink_files::{At, Files};
use probelink_formats::FormatError;
use probelink_formats::macho::{self, Cpu};
use reservation::Reservation;

use crate::command::arguments::Arguments;
use crate::command::darwin::CommandLine;
use crate::command::invocation::Invocation;
use crate::error::Error;
use crate::format::{Finished, Format, Linked, ListNeeded, SideFile, Step};
use crate::inputs::darwin_search::LibrarySearch;
use crate::inputs::lists::InputList;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{InputObject, InputStore, ObjectList};
use crate::ledger::ClosedLedger;
use crate::linkers::interface::{MachOLinker, MachORun, Merging, Sites};
use crate::output::scratch::{DEPENDENCY_FILE, MAP, Scratch};
use crate::run::backend::LinkerCommand;
use crate::run::runner::{PreliminaryRun, Run};

pub(crate) struct MachO {
    linker: &'static dyn MachOLinker,
    line: CommandLine,
    options: Options,
    is_child: bool,
}

/// What a run of the linker is prepared for. The user's own command is prepared for nothing.
type Setup<'a> = Option<Reservation<'a>>;

impl MachO {
    pub fn new(
        linker: &'static dyn MachOLinker,
        arguments: Arguments,
        mut options: Options,
        is_child: bool,
    ) -> Result<Self, Error> {
        let mut line = linker.parse(arguments)?;
        options.omit_dof |= line.has("-no_dtrace_dof");
        // A host has only named a dialect, and its linker may be one that fails under this flag.
        if is_child && line.invocation.makes_image {
            line.invocation.users_arguments.extend(linker.flag_to_pass_over_sites().map(Into::into));
        }
        Ok(Self { linker, line, options, is_child })
    }

    pub fn cpu(&self) -> Option<Cpu> {
        self.line.cpu
    }

    /// The user's options, with what the linker's arguments add.
    pub fn options(&self) -> Options {
        self.options
    }

    fn reserve<'a>(
        &self,
        inputs: &LinkInputs<'a>,
        expected: ObjectList<'a>,
        scratch: &Scratch,
    ) -> Result<Setup<'a>, Error> {
        estimate::reservation(&self.line, self.linker.habits(), self.options, inputs, expected, scratch).map(Some)
    }

    fn account_by_map<'r, 'a>(
        &self,
        linked: &Linked<'r, 'a>,
        reservation: &Reservation<'a>,
    ) -> Result<Step<ClosedLedger<'r>, Setup<'a>>, Error> {
        let Linked { inputs, scratch, .. } = *linked;
        let habits = self.linker.habits();
        let output = &self.line.invocation.output;
        if !scratch.path(MAP).exists() {
            return Err(Error::Mismatch(format!("{}: the linker wrote no map", output.display())));
        }
        let files = Files::default();
        let map = map::Map::parse(files.map(&scratch.path(MAP))?)?;
        let of_lto = reservation.lto.as_ref().map(|lto| lto.new_objects(inputs)).transpose()?;
        let loaded = map::Loaded::find(&map, inputs, of_lto.as_deref())?;

        // A map may not name bitcode that was loaded, and the list of inputs does.
        let bitcode = inputs.all.iter().filter(|object| object.is_bitcode() && object.has_probes());
        if loaded.with_probes.iter().copied().chain(bitcode).any(|object| !reservation.is_prepared_for(object)) {
            let expected = reservation.expected.iter().chain(loaded.with_probes).collect();
            return self.reserve(inputs, expected, scratch).map(Step::LinkAgain);
        }
        let has_no_probes = loaded.with_probes.is_empty() && loaded.objects.is_empty();
        let image = macho::MachO::parse(linked.image).at(output)?;
        let form = match habits.sites {
            Sites::NoOpsAndDof if self.line.has("-no_dtrace_dof") => SiteForm::Anything,
            Sites::NoOpsAndDof => SiteForm::NoOpAtCalls,
            _ => SiteForm::NoOp,
        };
        let rules =
            map::Rules { form, may_fold: self.line.folds, lists_replaced_as_dead: habits.lists_replaced_as_dead };
        let may_have_merged = habits.merging != Merging::Never && !reservation.keeps_functions_apart;
        let ledger = match map::account(&map, &image, loaded, rules) {
            // Two functions with different sites at one address are unaccounted for.
            Err(Error::Unaccounted { .. }) if may_have_merged && linked.can_run_again => {
                return Ok(Step::LinkAgain(Some(reservation.keeping_functions_apart()?)));
            }
            ledger => ledger?,
        };
        // Without LTO it costs little to get the image that the linker makes by itself.
        let is_cheap = linked.can_run_again && !inputs.all.iter().any(InputObject::is_bitcode);
        if has_no_probes && reservation.will_edit && is_cheap {
            return Ok(Step::LinkAgain(Some(reservation.nothing())));
        }
        Ok(Step::Done(ledger))
    }
}

impl<'a> Format<'a> for MachO {
    type Setup = Setup<'a>;

    fn invocation(&self) -> &Invocation {
        &self.line.invocation
    }

    fn scan(&self, store: &'a InputStore<'a>) -> Result<LinkInputs<'a>, Error> {
        let search = LibrarySearch::new(&self.line, self.linker.flags());
        let mut inputs = LinkInputs::scan(store, &self.line.invocation.inputs, &search);
        if let Some(error) = inputs.damage.take() {
            return Err(error);
        }
        if let Some(compiler) = &self.line.compiler {
            inputs.pending_sources = compiler.sources.iter().filter(|source| !source.is_pipe()).count();
            inputs.has_unscanned_inputs |= compiler.reads_pipe();
        }
        Ok(inputs)
    }

    fn compilations(&self, scratch: &Scratch) -> Vec<PreliminaryRun> {
        self.linker.compilations(&self.line, scratch)
    }

    fn list_needed(&self, _inputs: &LinkInputs) -> ListNeeded {
        if self.linker.habits().lists_inputs { ListNeeded::ForInputs } else { ListNeeded::No }
    }

    fn users_input_list(&self) -> Option<&Path> {
        self.line.dependency_info.as_deref()
    }

    fn command_with_input_list(&self, scratch: &Scratch) -> LinkerCommand {
        let invocation = &self.line.invocation;
        let mut arguments = invocation.users_arguments.clone();
        if !self.is_child {
            arguments.extend(self.linker.flag_to_pass_over_sites().map(Into::into));
        }
        arguments.extend(["-dependency_info".into(), scratch.path(DEPENDENCY_FILE).into()]);
        LinkerCommand::new(arguments, invocation.response_files)
    }

    fn read_input_list(&self, bytes: &[u8], scratch: Option<&Scratch>) -> InputList {
        let mut list = InputList::of_dependency_info(bytes);
        // LTO's objects are listed too, under the path that was given or under the real one.
        let mut of_lto = Vec::new();
        for place in ["-object_path_lto", "-cache_path_lto"].into_iter().filter_map(|flag| self.line.value(flag)) {
            of_lto.push(Path::new(place).to_owned());
            of_lto.extend(Path::new(place).canonicalize());
        }
        let is_ours = |path: &Path| scratch.is_some_and(|it| it.paths().are_in(path.as_os_str().as_encoded_bytes()));
        let is_of_lto =
            |path: &Path| lto::is_named_like_its_objects(path) && of_lto.iter().any(|it| path.starts_with(it));
        list.files.retain(|path| !is_ours(path) && !is_of_lto(path) && !of_lto.contains(path));
        list
    }

    fn shows_probes(&self, image: &[u8]) -> Result<bool, FormatError> {
        unproven::shows_probes(image)
    }

    fn setup_of_users_run(&self, _inputs: &LinkInputs<'a>) -> Self::Setup {
        None
    }

    fn estimate(&self, inputs: &LinkInputs<'a>, scratch: &Scratch) -> Result<Self::Setup, Error> {
        self.reserve(inputs, likely_members::expected_objects(inputs, &self.line), scratch)
    }

    fn describe_run<'r>(
        &self,
        inputs: &'r LinkInputs<'a>,
        setup: &'r Self::Setup,
        scratch: &Scratch,
    ) -> Result<Run<'r>, Error> {
        let Some(reservation) = setup else { return Ok(Run::alone(Vec::new())) };
        let is_signed_by_driver = signing::identifier(self.linker, &self.line, reservation).is_some();
        let run = MachORun {
            generated_object: reservation.write_object(scratch)?,
            lto_objects: reservation.lto.as_ref().filter(|lto| lto.is_temporary).map(|lto| &*lto.path),
            has_lto: reservation.lto.is_some(),
            keeps_functions_apart: reservation.keeps_functions_apart,
            signing_flags: if is_signed_by_driver { &signing::FLAGS } else { &[] },
        };
        let mut commands = self.linker.commands(&self.line, run, scratch)?;
        match commands.pop_if(|_| reservation.grows_after_lto) {
            Some(command) => lto_pipe::run(command, inputs, reservation, scratch),
            None => Ok(Run::alone(commands)),
        }
    }

    fn account<'r>(
        &self,
        linked: &Linked<'r, 'a>,
        setup: &Self::Setup,
    ) -> Result<Step<ClosedLedger<'r>, Self::Setup>, Error> {
        let _span = tracing::debug_span!("locate").entered();
        let output = &self.line.invocation.output;
        let sites = self.linker.habits().sites;
        match setup {
            None if linked.refuses_evidence || sites == Sites::Unknown => {
                unproven::account(output, linked, self.options).map(Step::Done)
            }
            None => self.estimate(linked.inputs, linked.scratch).map(Step::LinkAgain),
            Some(reservation) if sites == Sites::Calls => {
                stubs::account(self.linker.name(), output, linked, reservation).map(Step::Done)
            }
            Some(reservation) => self.account_by_map(linked, reservation),
        }
    }

    fn finish(
        &self,
        linked: &Linked<'_, 'a>,
        setup: &Self::Setup,
        ledger: &ClosedLedger,
        plan: &Plan,
    ) -> Result<Step<Finished, Self::Setup>, Error> {
        let Self { linker, ref line, options, .. } = *self;
        let Some(reservation) = setup else { return unproven::finish(&line.invocation.output, linked).map(Step::Done) };
        Ok(match (fill::Filler { linker, line, options, linked, reservation, ledger, plan }).fill()? {
            Step::Done(finished) => Step::Done(finished),
            Step::LinkAgain(better) => Step::LinkAgain(Some(better)),
        })
    }

    fn side_files(&self, scratch: &Scratch) -> Result<Vec<SideFile>, Error> {
        side_files::of(&self.line, scratch)
    }
}
