//! Tells whether a link has probes, at the least cost to one that has none.
//!
//! If the scan finds none, the user's own command runs. Its image, or the linker's list of what it has read, then shows
//! whether the scan was right. So a wrong prediction costs another link, and never gives a wrong image.

use std::fs;
use std::path::{Path, PathBuf};

use object::{Object, ObjectKind};
use probelink_files::{At, Files, os};

use crate::command::invocation::Invocation;
use crate::error::Error;
use crate::format::{Format, Job, ListNeeded};
use crate::inputs::lists::InputList;
use crate::inputs::scan::LinkInputs;
use crate::output::scratch::DEPENDENCY_FILE;
use crate::output::watch::{OutputWatch, possible_images};
use crate::run::backend::LinkerCommand;
use crate::run::runner::Runner;
use crate::warning::{Warning, WarningKind};

pub(crate) enum Screening<'a> {
    /// The user's own command has run, and its image is right as it is.
    NoProbes(Vec<Warning>),
    Probes(Box<Suspects<'a>>),
    /// These inputs are pipes. The link must start again with copies of them.
    Pipes(Vec<PathBuf>),
    /// A script has given the output this name. The link must start again with that name on its command line.
    OtherOutput(PathBuf),
}

/// A link that may have probes.
pub(crate) struct Suspects<'a> {
    pub inputs: LinkInputs<'a>,
    /// Set if the user's own command has made an image already.
    pub users_image: Option<OutputWatch>,
}

pub(crate) fn screen<'a>(format: &impl Format<'a>, job: &Job<'a>, runner: &mut Runner) -> Result<Screening<'a>, Error> {
    let invocation = format.invocation();
    let mut inputs = job.threads.run(|| format.scan(job.store))?;
    if !inputs.pipes.is_empty() {
        return Ok(Screening::Pipes(inputs.pipes));
    }
    if inputs.pending_sources > 0 {
        let scratch = runner.create_scratch(invocation)?;
        let objects = runner.run_preliminary(format.compilations(&scratch))?;
        job.threads.run(|| inputs.add_compiled(objects));
    }

    let list_needed = format.list_needed(&inputs);
    let can_ask_for_list = !invocation.needs_users_run;
    // The image of a device cannot be read back, and a pipe gives nothing to a second run.
    let can_check_afterwards = !os::is_special(&invocation.output)
        && !invocation.reads_pipe
        && (list_needed == ListNeeded::No || can_ask_for_list);
    let must_learn_output = list_needed == ListNeeded::ForOutput;
    if !can_check_afterwards || inputs.may_have_probes() && !must_learn_output {
        return Ok(Screening::Probes(Box::new(Suspects { inputs, users_image: None })));
    }

    let mut watch = OutputWatch::new(&invocation.output);
    let mut warnings = Vec::new();
    if list_needed == ListNeeded::No {
        watch.after_users_run(runner.link(&users_command(invocation)))?;
    } else if let Some(list) = watch.after_users_run(link_and_list_inputs(format, runner))? {
        // GNU ld lists the name from a script even if it has read that script too late to use the name.
        let is_elsewhere = must_learn_output && watch.new_image().is_none();
        if let Some(output) = list.output.filter(|path| is_elsewhere && *path != invocation.output && path.is_file()) {
            return Ok(Screening::OtherOutput(output));
        }
        job.threads.run(|| inputs.add_listed(&list.files));
    } else if list_needed == ListNeeded::ForInputs && watch.new_image().is_some() {
        let reason = "the linker has not listed its inputs, so probes that they may have are not accounted for";
        warnings.push(unproven(invocation, reason));
    }

    if inputs.may_have_probes() || image_shows_probes(format, &watch, &mut warnings)? {
        let users_image = watch.new_image().is_some().then_some(watch);
        return Ok(Screening::Probes(Box::new(Suspects { inputs, users_image })));
    }
    runner.check_cancelled()?;
    watch.keep();
    Ok(Screening::NoProbes(warnings))
}

/// Runs a command that should write no image, such as one with `-r` or `--version`, and tells whether it has written
/// one. Such an image is removed, since nobody has looked at its probes.
pub(crate) fn run_without_expecting_image(invocation: &Invocation, runner: &mut Runner) -> Result<bool, Error> {
    let mut watch = OutputWatch::new(&invocation.output);
    watch.after_users_run(runner.link(&users_command(invocation)))?;
    if let Some(path) = watch.new_image() {
        let files = Files::default();
        let file = object::File::parse(files.map(path)?);
        if file.is_ok_and(|file| matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic)) {
            return Ok(true);
        }
    }
    watch.keep();
    Ok(false)
}

pub(crate) fn users_command(invocation: &Invocation) -> LinkerCommand {
    LinkerCommand::new(invocation.users_arguments.clone(), invocation.response_files)
}

pub(crate) fn unproven(invocation: &Invocation, reason: &str) -> Warning {
    Warning::new(WarningKind::Unproven, format!("{}: {reason}", invocation.output.display()))
}

/// Runs the user's command, with at most a request for the list of inputs. None if the linker has given no list.
fn link_and_list_inputs<'a>(format: &impl Format<'a>, runner: &mut Runner) -> Result<Option<InputList>, Error> {
    let invocation = format.invocation();
    let read = |path: &Path| {
        let bytes = path.is_file().then(|| fs::read(path).at(path)).transpose()?;
        Ok(bytes.map(|bytes| format.read_input_list(&bytes, None)))
    };
    if let Some(path) = format.users_input_list() {
        runner.link(&users_command(invocation))?;
        return read(path);
    }
    let scratch = runner.create_scratch(invocation)?;
    let mut command = format.command_with_input_list(&scratch);
    if command.may_be_refused {
        command.scratch_paths = Some(scratch.paths().clone());
    }
    match runner.link(&command) {
        Err(error) if command.may_be_refused && runner.may_retry_after(&error) => {
            runner.link(&users_command(invocation)).map(|()| None)
        }
        result => result.and_then(|()| read(&scratch.path(DEPENDENCY_FILE))),
    }
}

/// An image that seems old is looked at too, since a file system may not show that it was written twice in one second.
fn image_shows_probes<'a>(
    format: &impl Format<'a>,
    watch: &OutputWatch,
    warnings: &mut Vec<Warning>,
) -> Result<bool, Error> {
    let invocation = format.invocation();
    let old_images = possible_images(&invocation.output);
    let Some(path) = watch.new_image().or(old_images.iter().find(|path| path.is_file()).map(PathBuf::as_path)) else {
        if !invocation.names_output {
            warnings.push(unproven(invocation, "the linker wrote no such file; if a script names the output, add -o"));
        }
        return Ok(false);
    };
    match format.shows_probes(Files::default().map(path)?) {
        Ok(shows_probes) => Ok(shows_probes),
        Err(cause) => {
            warnings.push(unproven(
                invocation,
                &format!("it stays as the linker left it, since it cannot be read: {cause}"),
            ));
            Ok(false)
        }
    }
}
