//! The one place that runs the linker.
//!
//! It does so on the caller's thread, since a linker in the same process may need that thread's stack and state.

use std::path::PathBuf;

use crate::backend::{Backend, LinkerCommand};
use crate::error::Error;
use crate::threads::{Foreground, Threads};

/// A quiet run before the link. If it fails, the link will say why.
pub(crate) struct PreliminaryRun {
    pub command: LinkerCommand,
    /// The object that it compiles, if that is its purpose.
    pub object: Option<PathBuf>,
}

/// What makes an image and its evidence.
pub(crate) struct Run<'r> {
    /// Mostly one.
    pub commands: Vec<LinkerCommand>,
    /// Work for the time in which the linker runs. The link is right without it.
    pub background: Box<dyn FnOnce(&Foreground) + Send + 'r>,
}

impl Run<'_> {
    pub fn alone(commands: Vec<LinkerCommand>) -> Self {
        Self { commands, background: Box::new(|_| {}) }
    }
}

pub(crate) struct Linker<'b> {
    backend: &'b mut dyn Backend,
    has_run: bool,
    /// Whether the user has seen the messages of a link.
    has_linked: bool,
}

impl<'b> Linker<'b> {
    pub fn new(backend: &'b mut dyn Backend) -> Self {
        Self { backend, has_run: false, has_linked: false }
    }

    /// Fails if the link is to stop. It must come before the first temporary file: signals are caught from then on.
    pub fn check_cancelled(&mut self) -> Result<(), Error> {
        self.backend.check_cancelled()
    }

    pub fn can_run_again(&mut self) -> bool {
        !self.has_run || self.backend.can_run_again()
    }

    pub fn run(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        if !self.can_run_again() {
            return Err(Error::CannotRunAgain);
        }
        let _span = tracing::debug_span!("linker").entered();
        tracing::trace!(arguments = ?command.arguments);
        self.check_cancelled()?;
        self.has_run = true;
        let result = self.backend.run(command);
        self.check_cancelled().and(result)
    }

    /// Gives the objects that the runs were to compile.
    pub fn run_preliminary(&mut self, runs: Vec<PreliminaryRun>) -> Result<Vec<PathBuf>, Error> {
        let mut objects = Vec::new();
        for PreliminaryRun { command, object } in runs {
            match self.run(&command.quiet()) {
                Ok(()) | Err(Error::LinkerFailed(_)) => objects.extend(object),
                Err(error) => return Err(error),
            }
        }
        Ok(objects)
    }

    pub fn link(&mut self, run: Run, threads: &Threads) -> Result<(), Error> {
        threads.with_background(run.background, || run.commands.iter().try_for_each(|command| self.link_once(command)))
    }

    /// The user sees the messages of the first link, and of a later one only if it fails.
    fn link_once(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        let is_repeat = std::mem::replace(&mut self.has_linked, true);
        let result = if is_repeat { self.run(&command.quiet()) } else { self.run(command) };
        let has_refused = matches!(&result, Err(Error::LinkerFailed(status)) if status.code().is_some());
        if has_refused && (is_repeat || command.has_unused_optional_arguments()) && self.can_run_again() {
            return self.run(&command.without_optional_arguments());
        }
        result
    }
}
