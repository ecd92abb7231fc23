//! What the drivers of all formats share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use probelink::{Plan, Streams};
use probelink_files::{At, write_whole};

use crate::arguments::{self, Arguments};
use crate::host::Host;
use crate::{Dialect, Error, Link, LinkerCommand, Warning, WarningKind, macho, sections, zig};

/// Where the driver runs.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'s> {
    /// The linker's path or name.
    pub linker: Option<&'s Path>,
    /// Whether the process exists for this link alone. It can then become the linker, and need not free its memory.
    pub owns_process: bool,
}

pub(crate) enum Ending {
    Linked {
        output: PathBuf,
        warnings: Vec<Warning>,
    },
    /// There is nothing for the pass to do, and the linker has yet to run.
    LeftToCaller {
        output: PathBuf,
        arguments: Vec<OsString>,
    },
}

pub(crate) struct Job<'j> {
    pub link: &'j Link,
    pub setting: Setting<'j>,
    pub host: &'j Host,
    pub arguments: Arguments,
}

impl<'j> Job<'j> {
    pub fn run(link: &'j Link, setting: Setting<'j>, host: &'j Host) -> Result<Ending, Error> {
        let (dialect, arguments) = Dialect::read_arguments(link, setting.linker)?;
        tracing::debug!(linker = ?setting.linker, ?dialect);
        let job = Job { link, setting, host, arguments };
        match dialect {
            Dialect::Ld64Lld => macho::link(job, &macho::Lld),
            Dialect::Ld64 => macho::link(job, &macho::Ld64),
            Dialect::Zig if zig::Command::parse(&job.arguments.words).is_for_apple() => macho::link(job, &macho::Zig),
            Dialect::Zig | Dialect::Gnu | Dialect::LdLld | Dialect::LldLink => sections::link(&job, dialect),
        }
    }

    pub fn command(&self, arguments: Vec<OsString>) -> LinkerCommand {
        LinkerCommand { arguments, is_quiet: false, quoting: self.arguments.quoting, traces: None, waits_for_us: false }
    }

    /// The arguments as the user gave them, unless the linker would misread one of their files.
    pub fn own_arguments(&self) -> Vec<OsString> {
        if self.arguments.tidied { self.arguments.words.clone() } else { self.link.arguments.clone() }
    }

    /// The link with nothing for the pass to do.
    pub fn unchanged(&self, output: &Path) -> Result<Ending, Error> {
        self.without_the_pass(self.own_arguments(), output)
    }

    pub fn without_the_pass(&self, arguments: Vec<OsString>, output: &Path) -> Result<Ending, Error> {
        let output = output.to_owned();
        if self.setting.owns_process && self.link.profile_dir.is_none() && arguments::fit_a_command(&arguments) {
            return Ok(Ending::LeftToCaller { output, arguments });
        }
        self.host.run(self.command(arguments))?;
        self.write_profile(&Streams::default())?;
        Ok(Ending::Linked { output, warnings: Vec::new() })
    }

    pub fn warnings(&self, plan: &Plan) -> Vec<Warning> {
        let mut warnings: Vec<_> = plan.warnings().iter().map(|own| Warning::new(WarningKind::Provider, own)).collect();
        if self.link.warn_hash_conflicts {
            warnings.extend(plan.hash_conflicts().iter().map(|own| Warning::new(WarningKind::HashConflict, own)));
        }
        warnings
    }

    pub fn write_profile(&self, streams: &Streams) -> Result<(), Error> {
        self.write_streams(&streams.records, &streams.descriptors)
    }

    /// The two files have the names that dsymutil gives them.
    pub fn write_streams(&self, records: &[u8], descriptors: &[u8]) -> Result<(), Error> {
        let Some(folder) = &self.link.profile_dir else { return Ok(()) };
        std::fs::create_dir_all(folder).at(folder)?;
        write_whole(&folder.join("pseudo_probes"), records)?;
        Ok(write_whole(&folder.join("pseudo_probe_descs"), descriptors)?)
    }

    /// Lets go of something large. Freeing and unmapping it takes longer than the exit that may follow.
    pub fn release<T>(&self, value: T) {
        if self.setting.owns_process {
            std::mem::forget(value);
        }
    }
}
