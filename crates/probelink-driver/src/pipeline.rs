//! A link that may have probes, for every format.
//!
//! Whatever we add to the user's command can break a link that works without us. So there are up to three attempts:
//!
//! 1. The linker writes into a scratch directory, and is asked for evidence.
//! 2. If that fails, the user's own command runs, and its failure is the link's. If it succeeds, the scratch directory
//!    may have been at fault, so the linker is asked for evidence again, and writes to the real output.
//! 3. If that fails too, the image of the user's own command is judged by what it shows itself.

use probelink::Pass;
use probelink_files::{Files, os};

use crate::error::Error;
use crate::format::{Format, Job, Linked, Step};
use crate::inputs::scan::LinkInputs;
use crate::output::publish::{self, Product};
use crate::output::scratch::{DEPENDENCY_FILE, Scratch};
use crate::output::verify::verify;
use crate::output::watch::OutputWatch;
use crate::run::runner::Runner;
use crate::screen::{Suspects, unproven, users_command};

/// Each image can teach one thing, which the next run then takes into account: that the link has probes, which inputs
/// the scan has missed, what evidence is needed, which notes are dead, which functions must not be merged, that none may be,
/// and how much space the probes need. The last image is right.
const MAX_IMAGES: usize = 8;

/// Where the first image of an attempt comes from.
enum Start {
    RunWithEvidence,
    UsersImage(OutputWatch),
}

struct Pipeline<'p, 'a, F> {
    format: &'p F,
    job: &'p Job<'a>,
    inputs: LinkInputs<'a>,
    scratch: Scratch,
    refuses_evidence: bool,
}

/// Links, and gives the image its name.
pub(crate) fn link<'a>(
    format: &impl Format<'a>,
    job: &Job<'a>,
    suspects: Suspects<'a>,
    runner: &mut Runner,
) -> Result<Product, Error> {
    let invocation = format.invocation();
    if invocation.output_is_an_input() {
        return Err(Error::Unsupported(format!("{} is both an input and the output", invocation.output.display())));
    }
    let mut scratch = runner.create_scratch(invocation)?;
    if invocation.needs_real_output {
        scratch.have_linker_write_in_place();
    }
    let mut pipeline = Pipeline { format, job, inputs: suspects.inputs, scratch, refuses_evidence: false };

    let start = match suspects.users_image {
        Some(image) => Start::UsersImage(image),
        None if invocation.needs_users_run => pipeline.run_users_command(runner)?,
        None => Start::RunWithEvidence,
    };
    match pipeline.attempt(start, runner) {
        Err(error) if runner.may_retry_after(&error) => tracing::debug!(%error, "trying the user's own command"),
        result => return result,
    }

    let users_image = pipeline.run_users_command(runner)?;
    pipeline.refuses_evidence = pipeline.scratch.is_in_place() || os::is_special(&invocation.output);
    if pipeline.refuses_evidence {
        return pipeline.attempt(users_image, runner);
    }
    drop(users_image);
    pipeline.scratch.have_linker_write_in_place();
    match pipeline.attempt(Start::RunWithEvidence, runner) {
        Err(error) if runner.may_retry_after(&error) => tracing::debug!(%error, "the linker gives no evidence"),
        result => return result,
    }

    pipeline.refuses_evidence = true;
    let users_image = pipeline.run_users_command(runner)?;
    pipeline.attempt(users_image, runner)
}

impl<'a, F: Format<'a>> Pipeline<'_, 'a, F> {
    fn run_users_command(&self, runner: &mut Runner) -> Result<Start, Error> {
        let invocation = self.format.invocation();
        let watch = OutputWatch::new(&invocation.output);
        runner.link(&users_command(invocation))?;
        Ok(Start::UsersImage(watch))
    }

    fn attempt(&mut self, start: Start, runner: &mut Runner) -> Result<Product, Error> {
        let Self { format, job, .. } = *self;
        let invocation = format.invocation();
        let mut setup;
        match start {
            Start::UsersImage(_) if os::is_special(&invocation.output) => {
                let reason = "any probes stay as the linker left them, since it has written to a device";
                return Ok(Product { output: invocation.output.clone(), warnings: vec![unproven(invocation, reason)] });
            }
            Start::UsersImage(image) => {
                self.scratch.prepare_for_run()?;
                self.scratch.take_image(image)?;
                setup = job.threads.run(|| format.setup_of_users_run(&self.inputs));
            }
            Start::RunWithEvidence => {
                setup = job.threads.run(|| format.estimate(&self.inputs, &self.scratch))?;
                self.run_with_evidence(&setup, runner)?;
            }
        }
        for _ in 0..MAX_IMAGES {
            match self.finish(&setup, runner)? {
                Step::Done(product) => return Ok(product),
                Step::LinkAgain(better) => setup = better,
            }
            self.run_with_evidence(&setup, runner)?;
        }
        Err(Error::Mismatch(format!("{}: each run of the linker kept other probes", invocation.output.display())))
    }

    fn run_with_evidence(&mut self, setup: &F::Setup, runner: &mut Runner) -> Result<(), Error> {
        let Self { format, job, .. } = *self;
        let scratch = &self.scratch;
        scratch.prepare_for_run()?;
        let watch = scratch.is_in_place().then(|| OutputWatch::new(&format.invocation().output));
        let run = format.describe_run(&self.inputs, setup, scratch)?;
        runner.link_with_evidence(run, scratch, &job.threads)?;
        if let Some(image) = watch {
            scratch.take_image(image)?;
        }
        if let Some(bytes) = scratch.read(DEPENDENCY_FILE)? {
            let list = format.read_input_list(&bytes, Some(scratch));
            job.threads.run(|| self.inputs.add_listed(&list.files));
        }
        Ok(())
    }

    /// Accounts for the image in the scratch directory, writes the plan into it, verifies it and publishes it.
    fn finish(&self, setup: &F::Setup, runner: &mut Runner) -> Result<Step<Product, F::Setup>, Error> {
        let Self { format, job, ref inputs, ref scratch, refuses_evidence } = *self;
        let Job { options, ref threads, .. } = *job;
        let profile_directory = job.profile_directory.as_deref();
        let files = Files::default();
        let Some(image) = scratch.map_image(&files)? else {
            return publish::without_image(format, scratch, profile_directory).map(Step::Done);
        };
        let can_run_again = !refuses_evidence && runner.can_run_again();
        let linked = Linked { inputs, scratch, image, can_run_again, refuses_evidence };

        let ledger = match threads.run(|| format.account(&linked, setup))? {
            Step::Done(ledger) => ledger,
            Step::LinkAgain(better) => return Ok(Step::LinkAgain(better)),
        };
        let pass = Pass::new(ledger.objects(), options)?;
        let plan = pass.plan(&ledger.liveness(&pass))?;
        let finished = match threads.run(|| format.finish(&linked, setup, &ledger, &plan))? {
            Step::Done(finished) => finished,
            Step::LinkAgain(better) => return Ok(Step::LinkAgain(better)),
        };
        let output = &format.invocation().output;
        let warnings = threads.run(|| verify(&finished, &ledger, &plan, options, output))?;
        runner.check_cancelled()?;
        publish::image(format, scratch, &finished, warnings, profile_directory).map(Step::Done)
    }
}
