//! A whole link, for every format.

use std::path::PathBuf;

use probelink::{Options, Pass};
use probelink_files::Files;

use crate::error::Error;
use crate::format::{Format, Linked, Step};
use crate::linker::Linker;
use crate::publish::{self, Product};
use crate::scratch::Scratch;
use crate::store::InputStore;
use crate::threads::Threads;
use crate::verify::verify;

/// One run may show inputs that only the linker knew of, the next how much their probes need, and the last has that.
const MAX_RUNS: usize = 3;

/// What every format's link is given.
pub(crate) struct Job<'a> {
    pub store: &'a InputStore<'a>,
    pub options: Options,
    pub profile_directory: Option<PathBuf>,
    pub threads: Threads,
}

/// Links, and gives the image its name. If no input can have probes, it returns `None` and the linker has not run.
pub(crate) fn link<'a>(format: &impl Format<'a>, job: Job<'a>, linker: &mut Linker) -> Result<Option<Product>, Error> {
    let Job { store, options, profile_directory, threads } = job;
    let invocation = format.invocation();
    let inputs = threads.run(|| format.scan(store))?;
    if !inputs.may_have_probes() {
        return Ok(None);
    }
    let scratch = Scratch::create(invocation, || linker.check_cancelled())?;
    let compiled = linker.run_preliminary(format.preliminary_runs(&scratch))?;
    let inputs = threads.run(|| inputs.with_compiled(&compiled));
    if !inputs.may_have_probes() {
        return Ok(None);
    }

    let mut setup = threads.run(|| format.estimate(&inputs, &scratch))?;
    for _ in 0..MAX_RUNS {
        scratch.prepare_for_run()?;
        let run = format.describe_run(&inputs, &setup, &scratch)?;
        linker.link(run, &threads).or_else(|error| publish::after_failure(format, &scratch, error))?;
        let files = Files::default();
        let Some(image) = scratch.map_image(&files)? else {
            return publish::without_image(format, &scratch, profile_directory.as_deref()).map(Some);
        };
        let linked = Linked { inputs: &inputs, scratch: &scratch, image, can_run_again: linker.can_run_again() };

        let ledger = match threads.run(|| format.account(&linked, &setup))? {
            Step::Done(ledger) => ledger,
            Step::LinkAgain(better) => {
                setup = better;
                continue;
            }
        };
        let pass = Pass::new(ledger.objects(), options)?;
        let plan = pass.plan(&ledger.liveness(&pass))?;
        match threads.run(|| format.finish(&linked, &setup, &ledger, &plan))? {
            Step::LinkAgain(better) => setup = better,
            Step::Done(finished) => {
                let warnings = threads.run(|| verify(&finished, &ledger, &plan, options, &invocation.output))?;
                linker.check_cancelled()?;
                return publish::image(format, &scratch, &finished, warnings, profile_directory.as_deref()).map(Some);
            }
        }
    }
    Err(Error::Mismatch(format!("{}: each run of the linker kept other probes", invocation.output.display())))
}
