//! The image of a compiler that may start its linker without the pass, as a script can.
//!
//! An ELF image is then judged by what it shows itself, like that of a linker that we do not know. No other may stay.

use std::ffi::OsString;
use std::path::Path;

use object::{Object, ObjectKind};
use probelink_files::{At, Files};
use probelink_formats::{FileKind, FormatError};

use crate::command::arguments::{Arguments, ResponseFiles};
use crate::command::compiler::CompilerCommand;
use crate::error::Error;
use crate::format::{Format, Job};
use crate::inputs::store::InputStore;
use crate::link::{Link, Outcome};
use crate::linkers::identify;
use crate::output::watch::OutputWatch;
use crate::pipeline;
use crate::run::backend::{Backend, LinkerCommand};
use crate::run::runner::Runner;
use crate::run::threads::Threads;
use crate::screen::Suspects;
use crate::sections::ElfOrPe;

/// Made before the compiler runs. Dropping it removes the compiler's image. It is not released API.
pub struct CompilerOutput {
    format: ElfOrPe,
    watch: OutputWatch,
}

/// The linker has run, and we cannot reach it.
struct OutOfReach;

impl Backend for OutOfReach {
    fn run(&mut self, _command: &LinkerCommand) -> Result<(), Error> {
        Err(Error::CannotRunAgain)
    }

    fn can_run_again(&mut self) -> bool {
        false
    }
}

enum Contents {
    NotElf,
    NoProbes,
    Probes,
}

impl CompilerOutput {
    /// `arguments` lack the compiler's name, and name no pipe as a response file. `link` has the options of the pass.
    pub fn watch(arguments: &[OsString], link: &Link) -> Result<Self, Error> {
        let all = Arguments::expand(arguments, ResponseFiles { may_be_utf16: true, ..ResponseFiles::default() })?;
        let for_linker = all.with_words(CompilerCommand::parse(&all.words).linker_words);
        let mut format = ElfOrPe::parse(identify::hidden_in_compiler(), &for_linker, "", &mut |_| None, link.options);
        format.allow_for_hidden_arguments();
        let watch = OutputWatch::new(&format.invocation().output);
        Ok(Self { format, watch })
    }

    /// Watches `output` too, which the compiler says that it will write.
    pub fn also_watch(&mut self, output: &Path) {
        self.watch.add(output);
    }

    /// Leaves the compiler's output as it is.
    pub fn keep(&mut self) {
        self.watch.forget();
    }

    fn contents(&self) -> Result<Contents, Error> {
        let path = &self.format.invocation().output;
        if self.watch.new_image() != Some(path) {
            return Ok(Contents::NotElf);
        }
        let files = Files::default();
        let bytes = files.map(path)?;
        if FileKind::of(bytes) != FileKind::Elf {
            return Ok(Contents::NotElf);
        }
        let is_image =
            object::File::parse(bytes).map_err(FormatError::from).at(path)?.kind() != ObjectKind::Relocatable;
        Ok(if is_image && self.format.shows_probes(bytes).at(path)? { Contents::Probes } else { Contents::NoProbes })
    }

    /// Gives the pass to an image that was linked without it. None if the compiler has written no ELF file.
    pub fn finish(&mut self, link: &Link) -> Result<Option<Outcome>, Error> {
        let product = match self.contents()? {
            Contents::NotElf => return Ok(None),
            Contents::NoProbes => {
                let product = link.without_probes(&self.format.invocation().output, Vec::new())?;
                self.keep();
                product
            }
            Contents::Probes => {
                let store = InputStore::new(None);
                let threads = Threads::start(true)?;
                let inputs = threads.run(|| self.format.scan(&store))?;
                let profile_directory = link.profile_dir.clone();
                let job = Job { store: &store, options: link.options, profile_directory, threads };
                let suspects = Suspects { inputs, users_image: Some(std::mem::take(&mut self.watch)) };
                pipeline::link(&self.format, &job, suspects, &mut Runner::after_a_run(&mut OutOfReach))?
            }
        };
        Ok(Some(link.outcome(product)))
    }
}
