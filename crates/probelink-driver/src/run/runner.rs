//! The one place that runs the linker.
//!
//! It does so on the caller's thread, since a linker in the same process may need that thread's stack and state. However
//! often the linker runs, the user sees its messages once.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use probelink_files::{At, in_temporary_directory, os};

use crate::command::arguments::ResponseFiles;
use crate::command::invocation::Invocation;
use crate::error::Error;
use crate::output::scratch::Scratch;
use crate::output::watch::OutputWatch;
use crate::run::backend::{Backend, LinkerCommand, MovedFile};
use crate::run::threads::{Foreground, Threads};

/// A quiet run before the link, which compiles a source. If it fails, the link will say why.
pub(crate) struct PreliminaryRun {
    pub command: LinkerCommand,
    pub object: PathBuf,
}

/// What makes an image and its evidence.
pub(crate) struct Run<'r> {
    /// Mostly there is one command.
    pub commands: Vec<LinkerCommand>,
    /// Work for the time in which the linker runs. The link is right without it.
    pub background: Box<dyn FnOnce(&Foreground) + Send + 'r>,
}

impl Run<'_> {
    pub fn alone(commands: Vec<LinkerCommand>) -> Self {
        Self { commands, background: Box::new(|_| {}) }
    }
}

pub(crate) struct Runner<'b> {
    backend: &'b mut dyn Backend,
    /// Whether the linker is our child process, whose messages we can hold back.
    pub is_child: bool,
    /// Whether the linker reads a pipe, so that a second run would find it empty, or wait for ever.
    pub reads_pipe: bool,
    has_run: bool,
    has_shown_messages: bool,
}

impl<'b> Runner<'b> {
    pub fn new(backend: &'b mut dyn Backend, is_child: bool) -> Self {
        Self { backend, is_child, reads_pipe: false, has_run: false, has_shown_messages: false }
    }

    /// For a link whose linker has run already, and has shown its messages.
    pub fn after_a_run(backend: &'b mut dyn Backend) -> Self {
        Self { has_run: true, has_shown_messages: true, ..Self::new(backend, false) }
    }

    /// Fails if the link is to stop. It must come before the first temporary file: signals are caught from then on.
    pub fn check_cancelled(&mut self) -> Result<(), Error> {
        self.backend.check_cancelled()
    }

    pub fn variable(&mut self, name: &str) -> Option<OsString> {
        self.backend.variable(name)
    }

    pub fn can_run_again(&mut self) -> bool {
        !self.has_run || !self.reads_pipe && self.backend.can_run_again()
    }

    /// Whether `error` is a failure of the linker that another command might avoid.
    pub fn may_retry_after(&mut self, error: &Error) -> bool {
        matches!(error, Error::LinkerFailed(status) if !os::was_killed(*status)) && self.can_run_again()
    }

    /// If there can be no scratch directory, the output can hardly be written either, and the linker says so best.
    pub fn create_scratch(&mut self, invocation: &Invocation) -> Result<Scratch, Error> {
        match Scratch::create(invocation, || self.check_cancelled()) {
            Err(Error::File(error)) if self.can_run_again() => {
                let _removes_image = OutputWatch::new(&invocation.output);
                self.link(&LinkerCommand::new(invocation.users_arguments.clone(), invocation.response_files))?;
                Err(error.into())
            }
            result => result,
        }
    }

    fn run(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        let _span = tracing::debug_span!("linker").entered();
        tracing::trace!(arguments = ?command.arguments);
        self.check_cancelled()?;
        let result = self.backend.run(command);
        for MovedFile { from, to } in command.moved_files.iter().filter(|file| file.from.exists()) {
            fs::copy(from, to).and_then(|_| fs::remove_file(from)).at(from)?;
        }
        self.check_cancelled().and(result)
    }

    /// What a child prints for a question such as `--version`, on either stream and whatever its status.
    pub fn ask(&mut self, question: Vec<OsString>) -> Result<String, Error> {
        self.check_cancelled()?;
        let answer = in_temporary_directory(|directory| tempfile::NamedTempFile::new_in(directory))?.into_temp_path();
        let mut command = LinkerCommand::new(question, ResponseFiles::default()).quiet();
        command.is_question = true;
        command.standard_output = Some(answer.to_path_buf());
        command.standard_error = Some(answer.to_path_buf());
        match self.run(&command) {
            Ok(()) | Err(Error::LinkerFailed(_)) => Ok(String::from_utf8_lossy(&fs::read(&answer).at(&answer)?).into()),
            Err(error) => Err(error),
        }
    }

    /// Gives the objects that the runs were to compile.
    pub fn run_preliminary(&mut self, runs: Vec<PreliminaryRun>) -> Result<Vec<PathBuf>, Error> {
        let mut objects = Vec::new();
        for PreliminaryRun { command, object } in runs {
            match self.run(&command.quiet()) {
                Ok(()) | Err(Error::LinkerFailed(_)) => objects.push(object),
                Err(error) => return Err(error),
            }
        }
        Ok(objects)
    }

    /// Runs a link, which is quiet if the user has seen the messages of another.
    pub fn link(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        if !self.can_run_again() {
            return Err(Error::CannotRunAgain);
        }
        self.has_run = true;
        let mut command = command.clone();
        command.is_quiet = self.has_shown_messages;
        // The messages of a run that may fail through our fault are held back only if another run can follow.
        command.may_be_refused &= self.is_child && !self.reads_pipe;
        let result = self.run(&command);
        self.has_shown_messages |= result.is_ok() || !command.may_be_refused;
        result
    }

    pub fn link_with_evidence(&mut self, run: Run, scratch: &Scratch, threads: &Threads) -> Result<(), Error> {
        threads.with_background(run.background, || {
            for mut command in run.commands {
                command.may_be_refused = true;
                command.scratch_paths = Some(scratch.paths().clone());
                match self.link(&command) {
                    Err(error) if command.has_unused_optional_arguments() && self.may_retry_after(&error) => {
                        self.link(&command.without_optional_arguments())?;
                    }
                    result => result?,
                }
            }
            Ok(())
        })
    }
}
