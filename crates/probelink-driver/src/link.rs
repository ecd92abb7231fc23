//! The way in: a link to run, and how it ended.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use probelink::{Options, Streams};

use crate::arguments::{Arguments, fit_a_command};
use crate::backend::{Backend, LinkerCommand};
use crate::compiler_command::CompilerCommand;
use crate::dialect::Dialect;
use crate::elf_pe::ElfOrPe;
use crate::error::Error;
use crate::format::Format;
use crate::invocation::Invocation;
use crate::linker::Linker;
use crate::macho::{MachO, MachOLinker};
use crate::pipeline::{self, Job};
use crate::process::{Process, Program, find_linker};
use crate::publish;
use crate::spare;
use crate::store::InputStore;
use crate::threads::Threads;
use crate::warning::{Warning, WarningKind};

/// A link to run. Start from `Link::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Link {
    /// The linker. Without one, [`run`](Self::run) takes `PROBELINK_LINKER`, else `ld64.lld` on the PATH, else the one
    /// of the Rust toolchain. [`run_with`](Self::run_with) uses only its name, to tell the dialect.
    pub linker: Option<OsString>,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// A directory in which to write the exact pseudo-probe streams.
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
        let program = find_linker(self.linker.as_deref())?;
        self.choose_format(&mut Process::new(&program), Some(&program))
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
        self.choose_format(backend, None)
    }

    /// `program` is set if the linker is a child of this process.
    fn choose_format(&self, backend: &mut dyn Backend, program: Option<&Program>) -> Result<Outcome, Error> {
        let name = program.map(|program| &*program.path).or(self.linker.as_deref().map(Path::new));
        let (dialect, arguments) = Dialect::read_arguments(self.dialect, name, &self.arguments)?;
        tracing::debug!(linker = ?name, ?dialect);
        let macho_linker = match dialect {
            Dialect::Ld64Lld => Some(MachOLinker::Lld),
            Dialect::Ld64 if program.map_or(Ok(false), Program::is_ld_prime)? => Some(MachOLinker::LdPrime),
            Dialect::Ld64 => Some(MachOLinker::Ld64),
            Dialect::Zig if CompilerCommand::of_zig(&arguments.words).is_for_apple() => Some(MachOLinker::Zig),
            Dialect::Zig | Dialect::Gnu | Dialect::LdLld | Dialect::LldLink => None,
        };
        match macho_linker {
            Some(linker) => {
                let format = MachO::new(linker, arguments, self.options)?;
                self.link(&format, &InputStore::new(format.cpu()), format.options(), backend, program)
            }
            None => {
                let format = ElfOrPe::new(dialect, arguments, name, program.is_some(), self.options, backend);
                self.link(&format, &InputStore::new(None), self.options, backend, program)
            }
        }
    }

    /// None unless an argument is one of `files`.
    fn without(&self, files: &[&Path], invocation: &Invocation) -> Result<Option<Self>, Error> {
        if files.is_empty() {
            return Ok(None);
        }
        let mut arguments = Arguments::expand(&invocation.bare_arguments, invocation.quoting, true)?.words;
        let count = arguments.len();
        arguments.retain(|word| !files.contains(&Path::new(word)));
        Ok((arguments.len() < count).then(|| Self { arguments, ..self.clone() }))
    }

    fn link<'a>(
        &self,
        format: &impl Format<'a>,
        store: &'a InputStore<'a>,
        options: Options,
        backend: &mut dyn Backend,
        program: Option<&Program>,
    ) -> Result<Outcome, Error> {
        let invocation = format.invocation();
        let takes_part = invocation.makes_image && invocation.can_write_output();
        let threads = takes_part.then(|| Threads::start(program.is_some())).transpose()?;
        if let Some(threads) = &threads {
            let foreign = threads.run(|| spare::foreign_objects(store, &invocation.inputs));
            if let Some(link) = self.without(&foreign, invocation)? {
                return link.choose_format(backend, program);
            }
        }
        let linker = &mut Linker::new(backend);
        if let Some(threads) = threads {
            let job = Job { store, options, profile_directory: self.profile_dir.clone(), threads };
            if let Some(mut product) = pipeline::link(format, job, linker)? {
                product
                    .warnings
                    .retain(|warning| self.warn_hash_conflicts || warning.kind != WarningKind::HashConflict);
                return Ok(Outcome::new(product.output, product.warnings));
            }
        }
        let mut outcome = Outcome::new(invocation.output.clone(), Vec::new());
        match program {
            Some(program) if self.profile_dir.is_none() && fit_a_command(&invocation.bare_arguments) => {
                outcome.remaining.insert(program.command()).args(&invocation.bare_arguments);
            }
            _ => {
                linker.run(&LinkerCommand::new(invocation.bare_arguments.clone(), invocation.quoting))?;
                publish::profile(self.profile_dir.as_deref(), &Streams::default())?;
            }
        }
        Ok(outcome)
    }
}
