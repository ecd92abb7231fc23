//! Runs the probelink pass around an existing linker: ld64.lld, Apple's ld64, zig, lld-link, ld.lld or GNU ld.
//!
//! [`Link::run`] is the engine of `probelink link`. It starts the linker as a program and catches signals, so it belongs
//! in a process of its own. [`Link::run_with`] is for a host that runs the linker itself, through a [`Backend`].

mod arguments;
mod backend;
mod cores;
mod descriptors;
mod dialect;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod host;
mod inputs;
mod job;
mod macho;
mod names;
mod process;
mod same_code;
mod scratch;
mod sections;
mod stamp;
mod verify;
mod warning;
mod zig;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

pub use backend::{Backend, LinkerCommand};
pub use dialect::Dialect;
pub use error::Error;
use job::{Ending, Job, Setting};
use probelink::Options;
use process::Process;
pub use process::find_tool;
pub use warning::{Warning, WarningKind};

/// A link to run. Start from `Link::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Link {
    /// The linker. Without one, [`run`](Self::run) takes `PROBELINK_LINKER`, else `ld64.lld` on the PATH, else the one
    /// of the Rust toolchain. [`run_with`](Self::run_with) uses only its name, to tell the dialect.
    pub linker: Option<OsString>,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// A folder in which to write the exact pseudo-probe streams.
    pub profile_dir: Option<PathBuf>,
    /// The options of the pass.
    pub options: Options,
    /// Warn of functions that are left with descriptors of two hashes.
    pub warn_hash_conflicts: bool,
    /// The kind of linker. Without one, its name and arguments tell.
    pub dialect: Option<Dialect>,
}

/// How a link that did not fail ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// If [`Link::run`] finds no probes to care for, the linker has not run: this command is the whole link.
    pub remaining: Option<Command>,
    /// The image.
    pub output: PathBuf,
    /// What the user should hear of.
    pub warnings: Vec<String>,
    /// The same warnings, each with its kind.
    pub diagnostics: Vec<Warning>,
}

impl Outcome {
    fn new(output: PathBuf, diagnostics: Vec<Warning>) -> Self {
        let warnings = diagnostics.iter().map(ToString::to_string).collect();
        Self { remaining: None, output, warnings, diagnostics }
    }
}

impl Link {
    /// Links, with the linker as a child process. On failure no new image is left behind.
    pub fn run(&self) -> Result<Outcome, Error> {
        let linker = process::find_linker(self.linker.as_deref())?;
        let setting = Setting { linker: Some(&linker.path), owns_process: true };
        match host::serve(&mut Process::new(&linker), setting, |host| Job::run(self, setting, host))? {
            Ending::Linked { output, warnings } => Ok(Outcome::new(output, warnings)),
            Ending::LeftToCaller { output, arguments } => {
                let mut command = linker.command();
                command.args(arguments);
                Ok(Outcome { remaining: Some(command), ..Outcome::new(output, Vec::new()) })
            }
        }
    }

    /// Links, with `backend` running the linker on this thread, mostly once. On failure no new image is left behind.
    ///
    /// It starts no process, installs no signal handler and reads no environment variable. Its threads have ended and
    /// its memory is free when it returns.
    ///
    /// ```no_run
    /// use probelink_driver::{Backend, Dialect, Error, Link, LinkerCommand};
    ///
    /// struct MyLinker;
    ///
    /// impl Backend for MyLinker {
    ///     fn run(&mut self, command: &LinkerCommand) -> Result<(), Error> {
    ///         # let link_in_this_process = |_: &[std::ffi::OsString]| 0;
    ///         match link_in_this_process(command.arguments()) {
    ///             0 => Ok(()),
    ///             status => Err(Error::linker_failed(status)),
    ///         }
    ///     }
    /// }
    ///
    /// let mut link = Link::default();
    /// link.dialect = Some(Dialect::Ld64Lld);
    /// link.arguments = std::env::args_os().skip(1).collect();
    /// link.run_with(&mut MyLinker)?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn run_with(&self, backend: &mut dyn Backend) -> Result<Outcome, Error> {
        let setting = Setting { linker: self.linker.as_deref().map(AsRef::as_ref), owns_process: false };
        match host::serve(backend, setting, |host| Job::run(self, setting, host))? {
            Ending::Linked { output, warnings } => Ok(Outcome::new(output, warnings)),
            Ending::LeftToCaller { output, .. } => Ok(Outcome::new(output, Vec::new())),
        }
    }
}
