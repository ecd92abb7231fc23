//! `probelink wrap`, `cc` and `c++`: the user's compiler, with the pass in each link.
//!
//! Whatever does not link becomes the bare compiler at once. A link that is unlikely to have probes is tried
//! [without the pass](bare). For the rest, the compiler is asked which linker it would run, and then finds a
//! [shim](crate::shims) of that name. zig has its linker inside, so it runs under `probelink link`.

mod bare;
mod find;
mod linker;
mod plan;
mod way_in;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, ensure};
use bare::BareRun;
use bstr::ByteSlice;
pub use find::{C, CXX, Compiler, Language};
use linker::Linker;
use plan::Plan;
use probelink_driver::CompilerCommand;
use probelink_files::os::Supervisor;
use probelink_files::{At, is_self, os, path_of, read_text};
use way_in::{SEARCH_PATH, WayIn};

use crate::link;
use crate::names::CARGO_SETUP;
use crate::output::{Out, warn};
use crate::shims::{Ending, Shims};
use crate::tool::{become_command, name_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// The compiler's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Wrapped {
    /// The compiler and its arguments, after any ccache or sccache
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMPILER ARGUMENTS")]
    pub command: Vec<OsString>,
}

/// libtool chooses its flags by this answer, and would take the system's GNU ld for the linker of a macOS build.
fn print_linker(compiler: &Compiler, out: &mut Out) -> Result<bool> {
    let is_question = |word: &OsString| word == "-print-prog-name=ld" || word == "--print-prog-name=ld";
    if !compiler.arguments.iter().any(is_question) {
        return Ok(false);
    }
    let link: Vec<_> =
        compiler.arguments.iter().filter(|word| !is_question(word)).cloned().chain(["-lc".into()]).collect();
    let plan = Plan::ask(Command::new(&compiler.program), &link)?.filter(Plan::is_for_apple);
    let Some(linker) = plan.as_ref().and_then(Linker::of) else { return Ok(false) };
    out.write_all(linker.program.as_os_str().as_encoded_bytes())?;
    writeln!(out)?;
    Ok(true)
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

/// None if the compiler is to run as it is.
fn find_way_in(compiler: &Compiler, plan: Option<&Plan>, shims: &mut Shims) -> Result<Option<WayIn>> {
    let Some((plan, linker)) = plan.zip(plan.and_then(Linker::of)) else { return Ok(None) };
    let is_question = plan.link.iter().any(|word| word == "-v" || word == "--version");
    ensure!(
        !linker.is_replaced || cfg!(target_vendor = "apple") || is_question || !plan.lacks_sdk(),
        "linking for {} needs an SDK with usr/lib/libSystem.tbd; set SDKROOT to its absolute path or pass -isysroot, \
         or compile with zig, which brings its own",
        plan.target,
    );
    WayIn::find(compiler, plan, &linker, shims).map(Some)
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

fn run_with_pass(compiler: &Compiler, plan: Option<Plan>, mut shims: Shims, has_run_before: bool) -> Result<Ending> {
    let way = find_way_in(compiler, plan.as_ref(), &mut shims)?;

    let mut command = compiler.command();
    if let Some(way) = &way {
        shims.put_first(SEARCH_PATH, &mut command)?;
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

    if ending.is_success() {
        let name = name_of(&compiler.program);
        ensure!(
            way.is_none() || shims.has_run(),
            "{name} did not start the linker that it had named, so its link lacked the pass"
        );
        let may_link = compiler.arguments.iter().any(|word| word == "-o" || word.as_encoded_bytes().starts_with(b"@"));
        if plan.is_none() && may_link {
            let message =
                format!("{name} does not tell its linker under -###, so any link of this command lacked the pass");
            // rustc shows no warning of a linker's.
            ensure!(std::env::var_os(CARGO_SETUP).is_none(), message);
            warn(message);
        }
    }
    Ok(ending)
}

fn launch(mut compiler: Compiler, out: &mut Out) -> Result<ExitCode> {
    let has_the_pass = || which::which(&compiler.program).is_ok_and(|path| is_self(&path));
    if !CompilerCommand::parse(&compiler.arguments).links || has_the_pass() {
        return become_command(compiler.command().args(&compiler.arguments));
    }
    if compiler.is_zig() {
        return link::around(compiler.program.as_os_str(), compiler.arguments, out);
    }
    if print_linker(&compiler, out)? {
        return Ok(ExitCode::SUCCESS);
    }
    let mut supervisor = Supervisor::new()?;
    let ending = match bare::try_without_pass(&compiler, &mut supervisor)? {
        BareRun::Ended(ending) => ending,
        BareRun::NeedsPass(plan) => run_with_pass(&compiler, plan, Shims::new(supervisor)?, true)?,
        BareRun::NotTried => {
            let shims = Shims::new(supervisor)?;
            save_piped_arguments(&mut compiler.arguments, shims.directory())?;
            let plan = Plan::ask(Command::new(&compiler.program), &compiler.arguments)?;
            run_with_pass(&compiler, plan, shims, false)?
        }
    };
    ending.imitate()
}

pub fn wrap(Wrapped { command }: Wrapped, out: &mut Out) -> Result<ExitCode> {
    launch(Compiler::of(command)?, out)
}

pub fn run(language: Language, Arguments { arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let mut compiler = Compiler::find(language)?;
    compiler.arguments.extend(arguments);
    launch(compiler, out)
}
