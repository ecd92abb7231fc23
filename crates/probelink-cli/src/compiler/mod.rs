//! `probelink cc` and `probelink c++`: the user's compiler, with the pass in each link.
//!
//! Whatever does not link becomes the bare compiler at once. For the rest, the compiler is asked which linker it would
//! run, and is then given probelink in that linker's place. zig has its linker inside, so it runs under `probelink link`.

mod find;
mod plan;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
pub use find::{C, CXX, Compiler, Language};
use plan::Plan;
use probelink_driver::{CompilerCommand, find_tool};
use probelink_files::{directory_of, is_self};

use crate::link::{self, AS_LINKER};
use crate::output::{Out, warn};
use crate::tool::{become_command, name_of};

const LLD: &str = "ld64.lld";

#[derive(clap::Args)]
pub struct Arguments {
    /// The compiler's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<OsString>,
}

/// The linker that the pass goes around.
struct Linker {
    program: PathBuf,
    /// Whether clang must be told to pass lld's flags.
    needs_lld_flags: bool,
}

impl Linker {
    fn choose(plan: &Plan) -> Self {
        let of_compiler = PathBuf::from(&plan.link[0]);
        // Where no linker is for Mach-O, clang falls back on the system's.
        let is_foreign = plan.is_for_apple() && !cfg!(target_vendor = "apple") && name_of(&of_compiler) == "ld";
        let beside_compiler = plan.tools.as_ref().map(|directory| directory.join(LLD)).filter(|path| path.exists());
        let program = match std::env::var_os("PROBELINK_LINKER").filter(|name| !name.is_empty()) {
            Some(named) if plan.is_for_apple() => named.into(),
            _ if is_foreign => beside_compiler.or_else(|| find_tool(LLD)).unwrap_or(LLD.into()),
            _ => of_compiler,
        };
        Self { needs_lld_flags: plan.is_for_apple() && name_of(&program).contains("lld"), program }
    }
}

/// This program, under a name that CMake takes for a linker's if there is one.
fn own_path() -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find this program's own path")?;
    let as_linker = program.with_file_name("ld64.probelink");
    Ok(if is_self(&as_linker) { as_linker } else { program })
}

fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_iter([flag.as_ref(), path.as_os_str()])
}

/// The flags and variables with which the compiler runs probelink for its link.
fn interpose(plan: &Plan, command: &mut Command) -> Result<()> {
    if plan.is_gcc {
        let program = std::env::current_exe()?;
        let has_comma = program.as_os_str().as_encoded_bytes().contains(&b',');
        ensure!(!has_comma, "gcc cannot run {}, since its path has a comma", program.display());
        command.arg("-wrapper").arg(OsString::from_iter([program.as_os_str(), ",gcc-step".as_ref()]));
        return Ok(());
    }
    let linker = Linker::choose(plan);
    if linker.needs_lld_flags {
        command.arg("-fuse-ld=lld");
    }
    let this_program = own_path()?;
    if plan.target.contains("msvc") {
        // For this target clang takes no path, only a name to look for.
        command.arg(joined("-B", directory_of(&this_program))).arg(format!("-fuse-ld={}", name_of(&this_program)));
    } else {
        command.arg(joined("--ld-path=", &this_program));
    }
    command.env(AS_LINKER, "1").env("PROBELINK_LINKER", linker.program);
    Ok(())
}

/// libtool chooses its flags by this answer, and would take the system's GNU ld for the linker of a macOS build.
fn print_linker(compiler: &Compiler, arguments: &[OsString], out: &mut Out) -> Result<bool> {
    let is_question = |word: &OsString| word == "-print-prog-name=ld" || word == "--print-prog-name=ld";
    if !arguments.iter().any(is_question) {
        return Ok(false);
    }
    let link: Vec<_> = arguments.iter().filter(|word| !is_question(word)).cloned().chain(["-lc".into()]).collect();
    let plan = Plan::ask(compiler, &link)?.filter(|plan| plan.is_for_apple() && !plan.link.is_empty());
    let Some(plan) = plan else { return Ok(false) };
    out.write_all(Linker::choose(&plan).program.as_os_str().as_encoded_bytes())?;
    writeln!(out)?;
    Ok(true)
}

/// For a compiler that does not say what it would do. Mostly it has found an error, which it now reports itself.
fn run_unplanned(mut command: Command) -> Result<ExitCode> {
    let name = name_of(command.get_program());
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    let has_output = command.get_args().any(|word| word == "-o");
    if status.success() && has_output {
        warn(format_args!("{name} does not tell its linker under -###, so any link of this command lacked the pass"));
    }
    Ok(link::pass_on(status))
}

pub fn run(language: Language, Arguments { arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let compiler = Compiler::find(language)?;
    let mut command = compiler.command();
    if !CompilerCommand::parse(&arguments).links {
        return become_command(command.args(arguments));
    }
    if compiler.is_zig() {
        return link::around(compiler.program.as_os_str(), [compiler.leading, arguments].concat(), out);
    }
    if print_linker(&compiler, &arguments, out)? {
        return Ok(ExitCode::SUCCESS);
    }
    let Some(plan) = Plan::ask(&compiler, &arguments)? else {
        command.args(arguments);
        return run_unplanned(command);
    };
    // After `--` every word is an input.
    let (flags, inputs) = arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    command.args(flags);
    if plan.link.first().is_some_and(|linker| !is_self(linker.as_ref())) {
        let is_question = plan.link.iter().any(|word| word == "-v" || word == "--version");
        ensure!(
            cfg!(target_vendor = "apple") || is_question || !plan.lacks_sdk(),
            "linking for {} needs an SDK with usr/lib/libSystem.tbd; set SDKROOT to its absolute path or pass \
             -isysroot, or set {}=zig, which brings its own",
            plan.target,
            language.variable
        );
        interpose(&plan, &mut command)?;
    }
    become_command(command.args(inputs))
}

/// gcc runs each of its steps through this.
pub fn run_gcc_step(Arguments { arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let (program, arguments) = arguments.split_first().context("gcc named no program")?;
    if name_of(program) == "collect2" || name_of(program) == "ld" {
        return link::around(program, arguments.to_vec(), out);
    }
    become_command(Command::new(program).args(arguments))
}
