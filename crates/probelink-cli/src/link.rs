//! `probelink link`

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use clap::Parser;
use probelink_driver::{Error, Link, Outcome, bare_linker, find_tool, is_inside_pass, named_linker};
use probelink_files::os;

use crate::list;
use crate::options::{HashConflicts, PassFlags};
use crate::output::{Out, report_error, warn};
use crate::tool::become_command;

#[derive(Parser)]
pub struct Arguments {
    /// The linker [default: PROBELINK_LINKER, else ld64.lld on the PATH, else that of the Rust toolchain]
    #[arg(long, value_name = "PROGRAM")]
    linker: Option<OsString>,
    /// Write the exact pseudo-probe streams there, as pseudo_probes and pseudo_probe_descs
    #[arg(long, env = "PROBELINK_PROFILE_DIR", value_name = "DIR")]
    profile_dir: Option<PathBuf>,
    /// Show the image's probes afterwards
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    pass: PassFlags,
    /// The linker's own arguments
    #[arg(last = true, required = true)]
    linker_args: Vec<OsString>,
}

/// The linker's own status. For one that a signal killed, it is what a shell would report.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    if status.code().is_none() {
        report_error(Error::LinkerFailed(status));
    }
    ExitCode::from(os::shell_exit_code(status))
}

impl Arguments {
    /// With the options that the environment sets.
    fn of_environment() -> Result<Self> {
        Ok(Self::try_parse_from(["link", "--", ""])?)
    }

    fn link(&self) -> Link {
        let mut link = Link::default();
        link.profile_dir = self.profile_dir.clone();
        link.options = self.pass.options();
        link.warn_hash_conflicts = self.pass.hash_conflicts == HashConflicts::Warn;
        link
    }
}

/// A link with the options that the environment sets, and no linker yet.
pub fn of_environment() -> Result<Link> {
    Ok(Arguments::of_environment()?.link())
}

/// Runs the pass around `linker`, with the options that the environment sets.
pub fn around(linker: &OsStr, linker_args: Vec<OsString>, out: &mut Out) -> Result<ExitCode> {
    run(Arguments { linker: Some(linker.into()), linker_args, ..Arguments::of_environment()? }, out)
}

/// The same for a script around `zig cc` that compiles for `target`.
pub fn around_zig_script(script: &OsStr, target: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut link = of_environment()?;
    link.linker = Some(script.into());
    link.arguments = arguments;
    report(link.run_zig_script(target), |_| Ok(()))
}

/// The arguments of `ld.probelink`.
#[derive(clap::Args)]
pub struct ForElf {
    #[arg(last = true)]
    linker_args: Vec<OsString>,
}

/// `link`, around `PROBELINK_LINKER`, else ld.lld on the PATH, else the system's `ld`.
pub fn run_for_elf(ForElf { linker_args }: ForElf, out: &mut Out) -> Result<ExitCode> {
    let linker = named_linker().or_else(|| find_tool("ld.lld").map(OsString::from)).unwrap_or("ld".into());
    around(&linker, linker_args, out)
}

/// Ends as the link has. `after_success` gets the image.
fn report(result: Result<Outcome, Error>, after_success: impl FnOnce(PathBuf) -> Result<()>) -> Result<ExitCode> {
    let outcome = match result {
        Err(Error::LinkerFailed(status)) => return Ok(pass_on(status)),
        Err(Error::Interrupted(signal)) => {
            // Whoever sent it must see that it worked.
            os::end_by_signal(signal)?;
            return Ok(ExitCode::FAILURE);
        }
        outcome => outcome?,
    };
    outcome.diagnostics.iter().for_each(warn);
    after_success(outcome.output)?;
    Ok(ExitCode::SUCCESS)
}

pub fn run(arguments: Arguments, out: &mut Out) -> Result<ExitCode> {
    if is_inside_pass() {
        return become_command(bare_linker(arguments.linker.as_deref())?.args(arguments.linker_args));
    }
    let mut link = arguments.link();
    link.linker = arguments.linker;
    link.arguments = arguments.linker_args;
    report(link.run(), |image| if arguments.list { list::run(&list::Arguments::of(image), out) } else { Ok(()) })
}
