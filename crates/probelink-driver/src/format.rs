//! What [screening](crate::screen) and the [pipeline](crate::pipeline) need from a file format and its linker.

use std::path::{Path, PathBuf};

use probelink::{Options, Plan, Streams};
use probelink_formats::FormatError;

use crate::command::invocation::Invocation;
use crate::error::Error;
use crate::inputs::lists::InputList;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::InputStore;
use crate::ledger::{ClosedLedger, ProbeCounts};
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;
use crate::run::runner::{PreliminaryRun, Run};
use crate::run::threads::Threads;
use crate::warning::Warning;

/// What every format's link is given.
pub(crate) struct Job<'a> {
    pub store: &'a InputStore<'a>,
    pub options: Options,
    pub profile_directory: Option<PathBuf>,
    pub threads: Threads,
}

/// The phases of a link, in order. Each takes the results of earlier ones, and changes none of them.
pub(crate) trait Format<'a>: Sync {
    /// What a run of the linker is prepared for: the space that it reserves, or the evidence that it is asked for.
    type Setup: Send + Sync;

    fn invocation(&self) -> &Invocation;

    /// Predicts the objects that the linker will load.
    fn scan(&self, store: &'a InputStore<'a>) -> Result<LinkInputs<'a>, Error>;

    /// The runs that compile the sources of the command line, so that they can be scanned too.
    fn compilations(&self, scratch: &Scratch) -> Vec<PreliminaryRun>;

    /// What must be known of a link in which the scan has found no probes, beyond its image.
    fn list_needed(&self, inputs: &LinkInputs) -> ListNeeded;

    /// Where the user's own command has the linker list its inputs, if it does.
    fn users_input_list(&self) -> Option<&Path>;

    /// The user's command, with a request for the list of inputs in `scratch`.
    fn command_with_input_list(&self, scratch: &Scratch) -> LinkerCommand;

    /// Without the files that the link has made itself. `scratch` is set if the run was asked for evidence.
    fn read_input_list(&self, bytes: &[u8], scratch: Option<&Scratch>) -> InputList;

    /// Whether the image of the user's own command shows that the link may have had probes.
    fn shows_probes(&self, image: &[u8]) -> Result<bool, FormatError>;

    /// The setup of the user's own command, which reserves nothing and asks for nothing.
    fn setup_of_users_run(&self, inputs: &LinkInputs<'a>) -> Self::Setup;

    /// The setup of the first run that is asked for evidence.
    fn estimate(&self, inputs: &LinkInputs<'a>, scratch: &Scratch) -> Result<Self::Setup, Error>;

    /// Spells out a run that leaves its image and its evidence in `scratch`.
    fn describe_run<'r>(
        &self,
        inputs: &'r LinkInputs<'a>,
        setup: &'r Self::Setup,
        scratch: &Scratch,
    ) -> Result<Run<'r>, Error>;

    /// Reads the evidence for what has become of each probe.
    fn account<'r>(
        &self,
        linked: &Linked<'r, 'a>,
        setup: &Self::Setup,
    ) -> Result<Step<ClosedLedger<'r>, Self::Setup>, Error>;

    /// Writes a new file with the plan in it, if the plan fits the linker's image.
    fn finish(
        &self,
        linked: &Linked<'_, 'a>,
        setup: &Self::Setup,
        ledger: &ClosedLedger,
        plan: &Plan,
    ) -> Result<Step<Finished, Self::Setup>, Error>;

    /// The user's map and dependency file, as the linker would have written them by itself.
    fn side_files(&self, scratch: &Scratch) -> Result<Vec<SideFile>, Error>;
}

/// Why a link needs the linker's list of its inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListNeeded {
    No,
    /// The linker leaves no trace of some probes in its image.
    ForInputs,
    /// A linker script may name the output, and the list says which name that is.
    ForOutput,
}

/// A phase's result, unless it has found that the linker must run again with a better setup.
pub(crate) enum Step<T, Setup> {
    Done(T),
    LinkAgain(Setup),
}

/// A run of the linker that has made an image.
pub(crate) struct Linked<'r, 'a> {
    pub inputs: &'r LinkInputs<'a>,
    pub scratch: &'r Scratch,
    pub image: &'r [u8],
    /// If not, a phase asks for another run only when there is no other way.
    pub can_run_again: bool,
    /// Set if the linker has failed when it was asked for evidence. The image must then be judged as it is.
    pub refuses_evidence: bool,
}

/// An image that has yet to be verified.
pub(crate) struct Finished {
    /// In the scratch directory. It is the linker's own file if that needed no change.
    pub path: PathBuf,
    /// The exact pseudo-probe streams, with those that the format leaves out of the image.
    pub streams: Streams,
    /// What the ledger says that the image holds. None if it knows nothing of the image.
    pub counts: Option<ProbeCounts>,
    /// Whether the driver has just made the whole code signature.
    pub is_freshly_signed: bool,
    pub warnings: Vec<Warning>,
}

/// A file that the user has asked the linker for.
pub(crate) struct SideFile {
    /// None for the standard output.
    pub path: Option<PathBuf>,
    pub contents: Vec<u8>,
}
