//! `probelink wrap`, `cc` and `c++`: the user's compiler, with the pass in each link.
//!
//! Whatever does not link becomes the bare compiler at once. A link that is unlikely to have probes is tried
//! [without the pass](bare). For the rest, the compiler is asked which linker it would run, and then finds a
//! [shim](shimmed) of that name. zig has its linker inside, so it runs under `probelink link`, as does a script around it.

mod bare;
mod find;
mod linker;
mod name;
mod plan;
mod shimmed;
mod way_in;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use bare::BareRun;
pub use find::{C, CXX, Compiler, Language};
use linker::Linker;
use name::CACHES;
pub use name::{CompilerName, is_launcher};
use plan::Plan;
use probelink_driver::{CompilerCommand, is_inside_pass};
use probelink_files::os::Supervisor;
use probelink_files::{is_self, os};
use shimmed::History;

use crate::link;
use crate::output::Out;
use crate::shims::Ending;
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
    let plan = Plan::ask(compiler.command_for_question(), &link)?.filter(Plan::is_for_apple);
    let Some(linker) = plan.as_ref().and_then(Linker::of) else { return Ok(false) };
    out.write_all(linker.program.as_os_str().as_encoded_bytes())?;
    writeln!(out)?;
    Ok(true)
}

/// A cache that runs us takes probelink for the compiler, and would keep its objects when the real compiler changes.
///
/// ccache takes this failure for a command that it cannot cache, and becomes that command, which then succeeds.
fn refuse_cache_as_parent() -> Result<()> {
    if let Some(cache) = os::parent_program().map(name_of).filter(|name| CACHES.contains(&name.as_str())) {
        bail!(
            "{cache} would take probelink for the compiler; put it after probelink, as in `probelink wrap {cache} clang`"
        );
    }
    Ok(())
}

fn launch(compiler: Compiler, out: &mut Out) -> Result<ExitCode> {
    refuse_cache_as_parent()?;
    let links =
        CompilerCommand::parse(&compiler.arguments).links && (!compiler.is_zig() || compiler.has_zig_subcommand());
    let has_the_pass = || is_inside_pass() || which::which(&compiler.program).is_ok_and(|path| is_self(&path));
    if !links || has_the_pass() {
        return become_command(compiler.command().args(&compiler.arguments));
    }
    if compiler.is_zig() {
        return link::around(compiler.program.as_os_str(), compiler.arguments, out);
    }
    if print_linker(&compiler, out)? {
        return Ok(ExitCode::SUCCESS);
    }
    let mut supervisor = Supervisor::new()?;
    let history = match bare::try_without_pass(&compiler, &mut supervisor)? {
        BareRun::Ended(ending) => return ending.imitate(),
        BareRun::NeedsPass(plan) => History::HasRun(plan),
        BareRun::NotTried => History::New,
    };
    let may_be_zig = !matches!(history, History::HasRun(Some(_))) && compiler.is_opaque();
    if may_be_zig && let Some(target) = Plan::target_of_zig(compiler.command_for_question())? {
        if let Err(interrupted) = supervisor.check() {
            return Ending::Signal(interrupted.signal).imitate();
        }
        return link::around_zig_script(compiler.program.as_os_str(), &target, compiler.arguments);
    }
    shimmed::run(compiler, history, supervisor)?.imitate()
}

pub fn wrap(Wrapped { command }: Wrapped, out: &mut Out) -> Result<ExitCode> {
    launch(Compiler::of(command)?, out)
}

pub fn run(language: Language, Arguments { arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let mut compiler = Compiler::find(language)?;
    compiler.arguments.extend(arguments);
    launch(compiler, out)
}
