//! The `probelink` command. Under each of its other names it is one of its subcommands.

mod apply;
mod btf;
mod cargo;
mod check;
mod compiler;
mod dtrace;
mod install;
mod layout;
mod link;
mod list;
mod masquerade;
mod names;
mod options;
mod output;
mod profile;
mod progress;
mod query;
mod repair;
mod run;
mod shims;
mod symbolize;
mod tool;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::names::{NAMES, PRIVATE_NAMES};
use crate::output::Out;

/// The commands that pass all of their arguments on, even those that probelink has too.
const WRAPPERS: [&str; 3] = ["cc", "c++", "cargo"];

/// A linker pass for probes: working DTrace probes in Mach-O, and exact pseudo probes in Mach-O, ELF and PE
#[derive(Parser)]
#[command(
    name = "probelink",
    version,
    after_help = "Exit status: 0; 1 for bad input or a failed check; 2 for bad usage."
)]
struct Cli {
    /// Log each phase and its time; twice for more. RUST_LOG also works
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a build, with the pass in each link of its compilers and of cargo
    Run(run::Arguments),
    /// Run a compiler command, with the pass in its link
    Wrap(compiler::Wrapped),
    /// Run the C compiler, with the pass in each link: PROBELINK_CC, else clang, else zig
    Cc(compiler::Arguments),
    /// Run the C++ compiler, with the pass in each link: PROBELINK_CXX, else clang++, else zig
    #[command(name = "c++")]
    Cxx(compiler::Arguments),
    /// Run cargo, with the pass in each link
    Cargo(cargo::Arguments),
    /// Run a linker, and give its image working probes
    Link(link::Arguments),
    /// Repair the SystemTap probes of finished ELF images, whoever has linked them
    Repair(repair::Arguments),
    /// Patch the sites of an object, archive or universal file for good, and remove its DTrace symbols
    Apply(apply::Arguments),
    /// Show the probes of an object, archive or image
    List(list::Arguments),
    /// Tell whether a file has the probes that it should, and whether tracers and profilers would take them
    Check(check::Arguments),
    /// Show what COMDAT selection keeps, where it lands, and why the rest is dropped
    Layout(layout::Arguments),
    /// Make a C header from a provider file, with the flags of Apple's and SystemTap's dtrace
    #[command(disable_help_flag = true)]
    Dtrace(dtrace::Arguments),
    /// Turn addresses into functions and lines, as llvm-symbolizer does
    Symbolize(symbolize::Arguments),
    /// Ask an image about its lines, frames, files, functions and probes
    Query(query::Arguments),
    /// Turn a recording of perf, samply or xctrace into a profile for the compiler
    Profile(profile::Arguments),
    /// Write the signatures of an image's probes as BTF
    Btf(btf::Arguments),
    /// Create `probelink-cc`, `probelink-c++`, `ld.probelink`, `ld64.probelink` and `dtrace` as links to this program
    InstallNames(install::Names),
    /// Print a completion script for a shell
    Completions(install::Completions),
    /// Print the manual page
    Manual,
    #[command(hide = true)]
    LinkElf(link::ForElf),
    #[command(hide = true)]
    RustdocWrapper(cargo::rustc::Arguments),
    #[command(hide = true)]
    RustcWrapper(cargo::rustc::Arguments),
}

/// The command that this run stands for, if its arguments do not name one.
fn implied_command(words: &[OsString]) -> Option<&'static str> {
    let called = tool::name_of(words.first()?);
    NAMES.iter().chain(&PRIVATE_NAMES).find(|(name, _)| called == *name).map(|(_, command)| *command)
}

/// The arguments, as `probelink COMMAND` would have them.
fn respell(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.first().is_some_and(|called| tool::name_of(called).starts_with(symbolize::LLVM_NAME)) {
        let asks_version = words.iter().any(|word| word == "--version" || word == "-v");
        let command = if asks_version { ["probelink", "--version"] } else { ["probelink", "symbolize"] };
        let of_environment = tool::words_of_variable("LLVM_SYMBOLIZER_OPTS").into_iter().flatten();
        words.splice(..1, command.into_iter().chain(["--as-llvm"]).map(OsString::from).chain(of_environment));
    }
    if words.get(1).is_some_and(|command| command == "symbolize") {
        words = symbolize::respell(words);
    } else if let Some(command) = implied_command(&words) {
        words.splice(..1, ["probelink", command, "--"].map(OsString::from));
    } else if words.get(1).is_some_and(|word| WRAPPERS.iter().any(|command| word == command)) {
        words.insert(2, "--".into());
    }
    words
}

/// Every compile passes through here, and is spared the time of building the whole command line.
fn parse(mut words: Vec<OsString>) -> Cli {
    let command = match &words[..] {
        [_, name, dashes, ..] if name == "cc" && dashes == "--" => {
            Command::Cc(compiler::Arguments { arguments: words.split_off(3) })
        }
        [_, name, dashes, ..] if name == "c++" && dashes == "--" => {
            Command::Cxx(compiler::Arguments { arguments: words.split_off(3) })
        }
        [_, name, program, ..] if name == "wrap" && !program.as_encoded_bytes().starts_with(b"-") => {
            Command::Wrap(compiler::Wrapped { command: words.split_off(2) })
        }
        _ => return Cli::parse_from(words),
    };
    Cli { verbose: 0, command }
}

fn start_log(verbose: u8) {
    let filter = match verbose {
        0 => std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok()),
        1 => Some(Targets::new().with_default(Level::DEBUG)),
        _ => Some(Targets::new().with_default(Level::TRACE)),
    };
    if let Some(filter) = filter {
        let format = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_span_events(FmtSpan::CLOSE);
        let format = format.with_timer(tracing_subscriber::fmt::time::uptime());
        _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(format).with(filter));
    }
}

fn run(command: Command, out: &mut Out) -> anyhow::Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Run(arguments) => run::run(arguments, out),
        Command::Cc(arguments) => compiler::run(compiler::C, arguments, out),
        Command::Cxx(arguments) => compiler::run(compiler::CXX, arguments, out),
        Command::Wrap(arguments) => compiler::wrap(arguments, out),
        Command::Cargo(arguments) => cargo::run(arguments),
        Command::RustcWrapper(arguments) => cargo::rustc::run(arguments, out),
        Command::RustdocWrapper(arguments) => cargo::rustc::run_rustdoc(arguments),
        Command::Link(arguments) => link::run(arguments, out),
        Command::LinkElf(arguments) => link::run_for_elf(arguments, out),
        Command::Repair(arguments) => repair::run(&arguments, out),
        Command::Apply(arguments) => apply::run(&arguments).map(done),
        Command::List(arguments) => list::run(&arguments, out).map(done),
        Command::Check(arguments) => check::run(&arguments, out),
        Command::Layout(arguments) => layout::run(&arguments, out).map(done),
        Command::Dtrace(arguments) => dtrace::run(&arguments, out),
        Command::Symbolize(arguments) => symbolize::run(&arguments, out).map(done),
        Command::Query(arguments) => query::run(&arguments, out).map(done),
        Command::Profile(arguments) => profile::run(&arguments, out).map(done),
        Command::Btf(arguments) => btf::run(&arguments).map(done),
        Command::InstallNames(arguments) => install::names(&arguments, out).map(done),
        Command::Completions(arguments) => install::completions(&arguments, Cli::command(), out).map(done),
        Command::Manual => install::manual(Cli::command(), out).map(done),
    }
}

/// Does what the name by which this program was started stands for. `words` start with that name.
fn dispatch(words: Vec<OsString>, out: &mut Out) -> anyhow::Result<ExitCode> {
    if let Some(shim) = shims::find(&words[0]) {
        return shims::run(&shim, &words[1..]);
    }
    probelink_files::os::survive_file_size_limit()?;
    if let Some(real) = masquerade::of_this_process(&words[0])? {
        start_log(0);
        return run::stand_in(real, &words[1..], out);
    }
    let cli = parse(respell(words));
    start_log(cli.verbose);
    run(cli.command, out)
}

fn run_and_flush() -> anyhow::Result<ExitCode> {
    let words = Vec::from_iter([probelink_files::os::invoked_as()].into_iter().chain(std::env::args_os().skip(1)));
    let out = &mut io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let status = dispatch(words, out);
    let flushed = out.flush();
    let status = status?;
    // A failure stays one, even if its output went to a closed pipe.
    if status == ExitCode::SUCCESS {
        flushed?;
    }
    Ok(status)
}

fn main() -> ExitCode {
    run_and_flush().unwrap_or_else(|error| {
        // The reader of a pipe has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::report_error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
