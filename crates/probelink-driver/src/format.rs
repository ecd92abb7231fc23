//! What the [pipeline](crate::pipeline) needs from a file format and its linkers.

use std::path::PathBuf;

use probelink::{Plan, Streams};

use crate::error::Error;
use crate::inputs::LinkInputs;
use crate::invocation::Invocation;
use crate::ledger::{ClosedLedger, ProbeCounts};
use crate::linker::{PreliminaryRun, Run};
use crate::scratch::Scratch;
use crate::store::InputStore;
use crate::warning::Warning;

/// The phases of a link, in order. Each takes the results of earlier ones, and changes none of them.
pub(crate) trait Format<'a>: Sync {
    /// What a run of the linker is prepared for: the space that it reserves, or the evidence that it is asked for.
    type Setup: Send + Sync;

    fn invocation(&self) -> &Invocation;

    /// Finds the objects that the linker may load.
    fn scan(&self, store: &'a InputStore<'a>) -> Result<LinkInputs<'a>, Error>;

    /// What the linker must do apart from the link.
    fn preliminary_runs(&self, scratch: &Scratch) -> Vec<PreliminaryRun>;

    /// The setup of the first run.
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

    /// The user's map and dependency file, as the linker would have written them by itself. A failed link may lack any.
    fn side_files(&self, scratch: &Scratch) -> Result<Vec<SideFile>, Error>;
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
}

/// An image that has yet to be verified.
pub(crate) struct Finished {
    /// In the scratch directory. It is the linker's own file if that needed no change.
    pub path: PathBuf,
    /// The exact pseudo-probe streams, with those that the format leaves out of the image.
    pub streams: Streams,
    /// What the ledger says that the image holds.
    pub counts: ProbeCounts,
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
