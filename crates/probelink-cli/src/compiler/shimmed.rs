//! Runs the compiler with a [shim](crate::shims) in its linker's place.
//!
//! A script may hide its linker or insist on it. Its image then gets the pass afterwards, if it is ELF.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use probelink_driver::CompilerOutput;
use probelink_files::os::Supervisor;
use probelink_files::{At, os, path_of, read_text};

use crate::compiler::find::Compiler;
use crate::compiler::linker::Linker;
use crate::compiler::plan::Plan;
use crate::compiler::way_in::WayIn;
use crate::link;
use crate::names::CARGO_SETUP;
use crate::output::warn;
use crate::shims::{Ending, Shims};
use crate::tool::name_of;

/// What is known of a command before it runs with the pass.
pub enum History {
    New,
    /// It has run without the pass, and the user has seen its messages.
    HasRun(Option<Plan>),
}

/// The compiler reads its arguments twice, and a pipe can be read only once.
fn save_piped_arguments(arguments: &mut [OsString], directory: &Path) -> Result<()> {
    for (index, word) in arguments.iter_mut().enumerate() {
        if let Some(pipe) = word.as_encoded_bytes().strip_prefix(b"@").map(path_of).filter(|path| os::is_special(path))
        {
            let copy = directory.join(format!(".arguments-{index}"));
            fs::write(&copy, read_text(pipe)?).at(&copy)?;
            *word = OsString::from_iter(["@".as_ref(), copy.as_os_str()]);
        }
    }
    Ok(())
}

fn require_sdk(plan: &Plan, linker: &Linker) -> Result<()> {
    let is_question = plan.link.iter().any(|word| word == "-v" || word == "--version");
    ensure!(
        !linker.is_replaced || cfg!(target_vendor = "apple") || is_question || !plan.lacks_sdk(),
        "linking for {} needs an SDK with usr/lib/libSystem.tbd; set SDKROOT to its absolute path or pass -isysroot, \
         or compile with zig, which brings its own",
        plan.target,
    );
    Ok(())
}

/// Passes on the messages of a command that has run before. Only ours are new, unless it has failed.
fn show_new_messages(file: &Path, ending: &Ending) -> Result<()> {
    let messages = fs::read(file).at(file)?;
    for line in messages.lines_with_terminator() {
        if !ending.is_success() || line.starts_with(b"probelink: ") {
            io::stderr().write_all(line)?;
        }
    }
    Ok(())
}

fn run_compiler(compiler: &Compiler, way: Option<&WayIn>, shims: &mut Shims, has_run_before: bool) -> Result<Ending> {
    let mut command = compiler.command();
    if let Some(way) = way {
        way.set_variables(shims, &mut command)?;
        command.args(way.arguments(compiler));
    } else {
        command.args(&compiler.arguments);
    }
    let held_messages = shims.directory().join(".messages");
    if has_run_before {
        command.stdout(Stdio::null()).stderr(File::create(&held_messages).at(&held_messages)?);
    }
    let is_verbose = compiler.arguments.iter().any(|word| word == "-v" || word == "--verbose");
    let child = Shims::spawn(&mut command, is_verbose && way.is_some() && !has_run_before)?;
    let ending = shims.wait(child)?;
    if has_run_before {
        show_new_messages(&held_messages, &ending)?;
    }
    Ok(ending)
}

/// For a command that has succeeded without the pass, and has made no ELF file. `linker` is the one that it has named.
fn report_lack_of_pass(compiler: &Compiler, linker: Option<&Linker>) -> Result<()> {
    let name = name_of(&compiler.program);
    if let Some(linker) = linker {
        let linker = linker.program.display();
        bail!(
            "{name} insists on {linker}, so its link lacked the pass; have it run ld64.probelink or `probelink link`"
        );
    }
    if compiler.arguments.iter().any(|word| word == "-o" || word.as_encoded_bytes().starts_with(b"@")) {
        let message =
            format!("{name} does not tell its linker under -###, so any link of this command lacked the pass");
        // For rustc, it was a link.
        ensure!(std::env::var_os(CARGO_SETUP).is_none(), message);
        warn(message);
    }
    Ok(())
}

pub fn run(mut compiler: Compiler, history: History, supervisor: Supervisor) -> Result<Ending> {
    let mut shims = Shims::new(supervisor)?;
    save_piped_arguments(&mut compiler.arguments, shims.directory())?;
    let link = link::of_environment()?;
    // If the arguments cannot be read, the compiler says best why.
    let mut output = CompilerOutput::watch(&compiler.arguments, &link);
    let has_run_before = matches!(history, History::HasRun(_));
    let plan = match history {
        History::HasRun(plan) => plan,
        History::New => Plan::ask(compiler.command_for_question(), &compiler.arguments)?,
    };
    if let (Ok(output), Some(path)) = (&mut output, plan.as_ref().and_then(Plan::output_for_windows)) {
        output.also_watch(path);
    }

    let linker = plan.as_ref().and_then(Linker::of);
    let mut way = None;
    if let (Some(plan), Some(linker)) = (&plan, &linker) {
        require_sdk(plan, linker)?;
        way = WayIn::find(&compiler, plan, linker, &mut shims)?;
    }
    let ending = run_compiler(&compiler, way.as_ref(), &mut shims, has_run_before)?;

    let may_have_linked = plan.is_none() || linker.is_some();
    if ending.is_success() && may_have_linked && !shims.has_run() {
        let mut output = output?;
        match output.finish(&link)? {
            Some(outcome) => outcome.diagnostics.iter().for_each(warn),
            None => report_lack_of_pass(&compiler, linker.as_ref())?,
        }
        output.keep();
        return Ok(shims.pending_signal().unwrap_or(ending));
    }
    // What a compiler leaves when it reports a failure stays, as it would without us. What it leaves when killed does not.
    if let (Ok(output), Ending::Exited(_)) = (&mut output, &ending) {
        output.keep();
    }
    Ok(ending)
}
