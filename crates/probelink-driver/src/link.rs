//! The way in: a link to run, and how it ended.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use probelink::{Options, Streams};
use probelink_files::{At, directory_of, os};

use crate::error::Error;
use crate::format::{Format, Job};
use crate::inputs::pipes::SavedPipes;
use crate::inputs::store::InputStore;
use crate::linkers::dialect::Dialect;
use crate::linkers::identify::{Identity, identify, zig_script};
use crate::linkers::interface::AnyLinker;
use crate::macho::MachO;
use crate::output::publish::{self, Product};
use crate::pipeline;
use crate::run::backend::Backend;
use crate::run::find::find_linker;
use crate::run::process::Process;
use crate::run::runner::Runner;
use crate::run::threads::Threads;
use crate::screen::{Screening, run_without_expecting_image, screen};
use crate::sections::ElfOrPe;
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
    /// The kind of linker. Without one, its name, its arguments and its version tell.
    pub dialect: Option<Dialect>,
}

/// How a link that did not fail ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The image.
    pub output: PathBuf,
    /// What the user should hear of.
    pub diagnostics: Vec<Warning>,
}

impl Link {
    /// Links, with the linker as a child process. On failure no new image is left behind.
    pub fn run(&self) -> Result<Outcome, Error> {
        let program = find_linker(self.linker.as_deref())?;
        self.start(Some(&program.path), &mut Runner::new(&mut Process::new(&program), true))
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
        self.start(self.linker.as_deref().map(Path::new), &mut Runner::new(backend, false))
    }

    /// [`run`](Self::run), where the linker is a script around `zig cc` that compiles for `target`.
    #[doc(hidden)]
    pub fn run_zig_script(&self, target: &str) -> Result<Outcome, Error> {
        let program = find_linker(self.linker.as_deref())?;
        let identity = zig_script(target, &self.arguments)?;
        let product = self.choose_format(&identity, &mut Runner::new(&mut Process::new(&program), true))?;
        Ok(self.outcome(product))
    }

    fn start(&self, program: Option<&Path>, runner: &mut Runner) -> Result<Outcome, Error> {
        let identity = identify(self.dialect, program, &self.arguments, runner)?;
        tracing::debug!(?program, linker = identity.linker.common().name());
        Ok(self.outcome(self.choose_format(&identity, runner)?))
    }

    pub(crate) fn outcome(&self, Product { output, mut warnings }: Product) -> Outcome {
        warnings.retain(|warning| self.warn_hash_conflicts || warning.kind != WarningKind::HashConflict);
        Outcome { output, diagnostics: warnings }
    }

    fn choose_format(&self, identity: &Identity, runner: &mut Runner) -> Result<Product, Error> {
        match identity.linker {
            AnyLinker::MachO(linker) => {
                let format = MachO::new(linker, identity.arguments.clone(), self.options, runner.is_child)?;
                self.link(&format, &InputStore::new(format.cpu()), format.options(), identity, runner)
            }
            AnyLinker::ElfOrPe(linker) => {
                let format = ElfOrPe::new(linker, identity, self.options, runner);
                self.link(&format, &InputStore::new(None), self.options, identity, runner)
            }
        }
    }

    fn link<'a>(
        &self,
        format: &impl Format<'a>,
        store: &'a InputStore<'a>,
        options: Options,
        identity: &Identity,
        runner: &mut Runner,
    ) -> Result<Product, Error> {
        let invocation = format.invocation();
        runner.reads_pipe = invocation.reads_pipe;
        if !invocation.makes_image || !invocation.can_write_output() {
            let makes_image_after_all = run_without_expecting_image(invocation, runner)?;
            if !makes_image_after_all {
                return self.without_probes(&invocation.output, Vec::new());
            }
        }
        let threads = Threads::start(runner.is_child)?;
        let job = Job { store, options, profile_directory: self.profile_dir.clone(), threads };
        match screen(format, &job, runner)? {
            Screening::NoProbes(warnings) => self.without_probes(&invocation.output, warnings),
            Screening::Probes(suspects) => pipeline::link(format, &job, *suspects, runner),
            Screening::Pipes(pipes) => {
                let is_special = os::is_special(&invocation.output);
                let parent =
                    if is_special { os::temporary_directory() } else { directory_of(&invocation.output).into() };
                let saved = SavedPipes::save(pipes, &parent)?;
                self.start_again(identity, saved.substitute(&identity.arguments.words), runner)
            }
            Screening::OtherOutput(output) => {
                // Nobody has looked at this image, so it must not stay if the link now fails.
                std::fs::remove_file(&output).at(&output)?;
                let words = [&identity.arguments.words[..], &["-o".into(), output.into()]].concat();
                self.start_again(identity, words, runner)
            }
        }
    }

    fn start_again(&self, identity: &Identity, words: Vec<OsString>, runner: &mut Runner) -> Result<Product, Error> {
        let identity = Identity { arguments: identity.arguments.with_words(words), ..identity.clone() };
        self.choose_format(&identity, runner)
    }

    pub(crate) fn without_probes(&self, output: &Path, warnings: Vec<Warning>) -> Result<Product, Error> {
        publish::profile(self.profile_dir.as_deref(), &Streams::default())?;
        Ok(Product { output: output.to_owned(), warnings })
    }
}
