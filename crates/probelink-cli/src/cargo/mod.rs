//! `probelink cargo`: cargo with its own arguments, and with probelink as [rustc's wrapper](rustc).

pub mod rustc;
mod settings;
mod setup;
mod usdt;
mod words;

use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use probelink_driver::find_tool;
use probelink_files::program_file;

use crate::cargo::settings::{Settings, operands};
use crate::cargo::setup::Setup;
use crate::install::link_to_self;
use crate::link;
use crate::names::{CARGO_SETUP, NAMES, PRIVATE_NAMES, RUSTC_WRAPPER, RUSTDOC, ZIG};
use crate::output::Out;
use crate::tool::{become_command, name_of, own_path, zig_of_python};

#[derive(clap::Args)]
pub struct Arguments {
    /// Cargo's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Whether a quiet cargo succeeds with `question`, and with the `+toolchain` and the workspace of `arguments`.
fn cargo_accepts(arguments: &[OsString], question: &[&str]) -> Result<bool> {
    let mut command = Command::new("cargo");
    command.args(arguments.first().filter(|word| word.as_encoded_bytes().starts_with(b"+"))).args(question);
    for manifest in operands(arguments, "--manifest-path") {
        command.arg("--manifest-path").arg(manifest);
    }
    Ok(command.stdout(Stdio::null()).stderr(Stdio::null()).status().context("cannot run cargo")?.success())
}

/// A directory with this program's other names. Cargo asks rustc again if its wrapper's path changes, so that stays.
fn directory_of_names(cargo_home: Option<&Path>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    own_path()?.hash(&mut hasher);
    let make_in = |parent: &Path| {
        let directory = parent.join(format!("probelink/{:016x}", hasher.finish()));
        for (name, _) in NAMES.iter().chain(&PRIVATE_NAMES) {
            link_to_self(&directory.join(program_file(name)))?;
        }
        anyhow::Ok(directory)
    };
    // Cargo can work with a home that is read-only.
    cargo_home.context("cargo has no home").and_then(make_in).or_else(|_| make_in(&tempfile::tempdir()?.keep()))
}

/// zig, where cargo-zigbuild would look for it.
fn find_zig() -> Result<OsString> {
    if let Some(zig) = find_tool(env::var_os("CARGO_ZIGBUILD_ZIG_PATH").unwrap_or("zig".into())) {
        return Ok(zig.into());
    }
    let python = env::var_os("CARGO_ZIGBUILD_PYTHON_PATH").unwrap_or("python3".into());
    let zig = zig_of_python(&python)
        .context("zig is neither on the PATH nor installed for Python; set CARGO_ZIGBUILD_ZIG_PATH")?;
    Ok(zig.into())
}

/// Tells the `cc` crate of tools for an Apple target, unless the user has.
fn set_c_tools(target: &str, names: &Path, command: &mut Command) {
    let compiler = |name| Some(names.join(program_file(name)));
    for (tool, program) in
        [("CC", compiler("probelink-cc")), ("CXX", compiler("probelink-c++")), ("AR", find_tool("llvm-ar"))]
    {
        let variable = format!("{tool}_{}", target.replace('-', "_"));
        let spellings = [&variable, &format!("{tool}_{target}"), &format!("TARGET_{tool}")];
        if spellings.iter().all(|name| env::var_os(name).is_none()) {
            command.envs(program.map(|program| (variable, program)));
        }
    }
}

/// Cargo without arguments, in an environment for `targets`.
fn cargo_for(settings: &Settings, targets: &[String]) -> Result<Command> {
    let names = directory_of_names(settings.home.as_deref())?;
    // Under another `probelink cargo`, the user's own programs are those that it has found.
    let outer = Setup::of_environment()?;
    let users = |program: &Option<PathBuf>, ours: &str, of_outer: Option<OsString>| match program {
        Some(program) if name_of(program) == ours => of_outer,
        program => program.clone().map(OsString::from).filter(|program| !program.is_empty()),
    };
    let is_zigbuild = settings.subcommand.as_ref().is_some_and(|name| name == "zigbuild");
    let setup = Setup {
        users_wrapper: users(&settings.rustc_wrapper, RUSTC_WRAPPER, outer.users_wrapper),
        users_rustdoc: users(&settings.rustdoc, RUSTDOC, outer.users_rustdoc),
        zig: is_zigbuild.then(find_zig).transpose()?,
    };

    let mut command = Command::new("cargo");
    let path = env::var_os("PATH").context("PATH is not set")?;
    command.env("PATH", env::join_paths([names.clone()].into_iter().chain(env::split_paths(&path)))?);
    command
        .env("RUSTC_WRAPPER", names.join(program_file(RUSTC_WRAPPER)))
        .env("RUSTDOC", names.join(program_file(RUSTDOC)));
    command.env(CARGO_SETUP, serde_json::to_string(&setup)?);
    let of_apple = || targets.iter().filter(|target| target.contains("-apple-"));
    command.env(usdt::TARGET, of_apple().next().map_or("", String::as_str));
    if is_zigbuild {
        command
            .env("CARGO_ZIGBUILD_ZIG_PATH", names.join(program_file(ZIG)))
            .env("CARGO_ZIGBUILD_PYTHON_PATH", "false");
    } else if !cfg!(target_vendor = "apple") {
        of_apple().for_each(|target| set_c_tools(target, &names, &mut command));
    }
    Ok(command)
}

/// `usdt`'s macros serve one target at a time, so this is the one case in which cargo does not get its own arguments.
fn run_for_each_target(settings: &Settings, arguments: &[OsString]) -> Result<ExitCode> {
    let is_target = |index: usize| {
        let word = &settings.words[index];
        word == "--target"
            || word.as_encoded_bytes().starts_with(b"--target=")
            || index > 0 && settings.words[index - 1] == "--target"
    };
    let others = (0..settings.words.len()).filter(|&index| !is_target(index)).map(|index| &settings.words[index]);
    for target in &settings.targets {
        let mut command = cargo_for(settings, std::slice::from_ref(target))?;
        command.args(others.clone()).args(["--target", target]).args(arguments.iter().skip_while(|word| *word != "--"));
        let status = command.status().context("cannot run cargo")?;
        if !status.success() {
            return Ok(link::pass_on(status));
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn run(Arguments { arguments }: Arguments) -> Result<ExitCode> {
    let settings = match Settings::read(&arguments) {
        // Cargo says best what is wrong with its config.
        Err(_) if !cargo_accepts(&arguments[..arguments.len().min(1)], &["--list"])? => {
            return become_command(Command::new("cargo").args(arguments));
        }
        settings => settings?,
    };
    let builds = ["build", "b", "check", "c", "clippy", "test", "t", "bench", "rustc", "zigbuild"];
    if settings.targets.len() > 1
        && settings.targets.iter().any(|target| target.contains("-apple-"))
        && settings.subcommand.as_ref().is_some_and(|name| builds.iter().any(|build| name == build))
        && cargo_accepts(&settings.words, &["tree", "--workspace", "--target=all", "--invert", usdt::PACKAGE])?
    {
        return run_for_each_target(&settings, &arguments);
    }
    become_command(cargo_for(&settings, &settings.targets)?.args(arguments))
}

/// zig, for cargo-zigbuild.
pub fn run_zig(Arguments { arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let zig = Setup::of_environment()?.zig.context("this name is only for `probelink cargo zigbuild` to run")?;
    if arguments.first().is_some_and(|word| word == "cc" || word == "c++") {
        return link::around(&zig, arguments, out);
    }
    become_command(Command::new(zig).args(arguments))
}
