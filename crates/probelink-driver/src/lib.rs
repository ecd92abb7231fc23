//! Runs the probelink pass around an existing linker: ld64.lld, Apple's ld64, zig, lld-link, ld.lld or GNU ld.
//!
//! This crate is the engine of `probelink link`, and uses only the public API of the `probelink` crate. A link catches
//! SIGINT and SIGTERM from then on, so it belongs in a process of its own.

mod arguments;
mod error;
mod find;
mod inputs;
mod macho;
mod names;
mod process;
mod scratch;
mod sections;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use arguments::{Arguments, Quoting};
pub use error::Error;
use find::Flavor;
use probelink::{Options, Plan, Streams};
use probelink_files::{At, write_whole};

/// A link to run. Start from `Link::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Link {
    /// The linker. Without one: `PROBELINK_LINKER`, else `ld64.lld` on the PATH, else the one of the Rust toolchain.
    pub linker: Option<OsString>,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// A folder in which to write the exact pseudo-probe streams.
    pub profile_dir: Option<PathBuf>,
    /// The options of the pass.
    pub options: Options,
    /// Warn of functions that are left with descriptors of two hashes.
    pub warn_hash_conflicts: bool,
}

/// How a link that did not fail ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// If there are no probes to care for, the linker has not run: this command is the whole link.
    pub remaining: Option<Command>,
    /// The image.
    pub output: PathBuf,
    /// What the user should hear of.
    pub warnings: Vec<String>,
}

/// What the drivers of all formats share.
struct Job<'l> {
    link: &'l Link,
    linker: PathBuf,
    arguments: Arguments,
}

impl Link {
    /// Links. On failure no new image is left behind.
    pub fn run(&self) -> Result<Outcome, Error> {
        let linker = find::linker(self.linker.as_deref())?;
        let by_name = Flavor::of_name(&linker, &self.arguments);
        let quoting = if matches!(by_name, Some(Flavor::Coff | Flavor::Zig)) { Quoting::Windows } else { Quoting::Gnu };
        let arguments = Arguments::expand(&self.arguments, quoting)?;
        let flavor = by_name.unwrap_or_else(|| Flavor::of_arguments(&arguments.words));
        tracing::debug!(linker = %linker.display(), ?flavor);
        let job = Job { link: self, linker, arguments };
        match flavor {
            Flavor::Lld => macho::link(job, &macho::Lld),
            Flavor::Ld64 => macho::link(job, &macho::Ld64),
            Flavor::Zig => macho::link(job, &macho::Zig),
            Flavor::Elf => sections::elf::link(&job),
            Flavor::Coff => sections::coff::link(&job),
        }
    }
}

impl Job<'_> {
    /// The link with nothing for the pass to do.
    fn unchanged(&self, output: &Path) -> Result<Outcome, Error> {
        let mut outcome = Outcome { remaining: None, output: output.to_owned(), warnings: Vec::new() };
        let words = if self.arguments.tidied { &self.arguments.words } else { &self.link.arguments };
        if self.link.profile_dir.is_none() && arguments::fit_a_command(words) {
            outcome.remaining.insert(Command::new(&self.linker)).args(words);
        } else {
            process::Runner::new(self)?.run(words, process::Messages::Shown)?;
            self.write_profile(&Streams::default())?;
        }
        Ok(outcome)
    }

    fn warnings(&self, plan: &Plan) -> Vec<String> {
        let conflicts = if self.link.warn_hash_conflicts { plan.hash_conflicts() } else { Vec::new() };
        plan.warnings().iter().map(ToString::to_string).chain(conflicts.iter().map(ToString::to_string)).collect()
    }

    /// The two files have the names that dsymutil gives them.
    fn write_profile(&self, streams: &Streams) -> Result<(), Error> {
        let Some(folder) = &self.link.profile_dir else { return Ok(()) };
        std::fs::create_dir_all(folder).at(folder)?;
        write_whole(&folder.join("pseudo_probes"), &streams.records)?;
        Ok(write_whole(&folder.join("pseudo_probe_descs"), &streams.descriptors)?)
    }
}

/// Entry points for the fuzz targets, which must not panic on any bytes.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    use crate::arguments::{Arguments, Quoting};
    use crate::macho::{Linker, Lld, Zig, map::Map};

    /// Parses a linker's map.
    pub fn map(bytes: &[u8]) {
        Map::parse(bytes).into_iter().flat_map(|map| map.parts(probelink::Address(u64::MAX))).flatten().for_each(drop);
    }

    /// Splits a response file, checks that its words survive being written again, and parses them for each linker.
    pub fn arguments(bytes: &[u8]) {
        for quoting in [Quoting::Gnu, Quoting::Windows] {
            let Ok(mut words) = quoting.split(bytes) else { continue };
            assert_eq!(quoting.split(&quoting.join(&words)).as_ref(), Ok(&words));
            words.retain(|word| word != "-filelist");
            crate::sections::elf::parse(&words);
            crate::sections::coff::parse(&words);
            let arguments = || Arguments { words: words.clone(), tidied: false, quoting };
            _ = (Lld.parse(&mut arguments()), Zig.parse(&mut arguments()));
        }
    }
}
