//! `probelink cargo`: cargo with its own arguments, and with probelink as [rustc's wrapper](rustc).

mod config;
pub mod rustc;
mod settings;
mod setup;
mod usdt;
mod words;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use probelink_driver::find_tool;
use probelink_files::program_file;

use crate::cargo::config::Cargo;
use crate::cargo::settings::{Settings, operands};
use crate::cargo::setup::Setup;
use crate::link;
use crate::masquerade::{self, Kind};
use crate::names::{CARGO_SETUP, RUSTC_WRAPPER, RUSTDOC};
use crate::tool::{become_command, name_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// Cargo's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Whether the workspace of `settings` has the `usdt` crate.
fn has_usdt(cargo: &Cargo, settings: &Settings) -> Result<bool> {
    let mut command = cargo.quiet_command();
    command.args(["tree", "--workspace", "--target=all", "--invert", usdt::PACKAGE]);
    for manifest in operands(&settings.words, "--manifest-path") {
        command.arg("--manifest-path").arg(manifest);
    }
    Ok(command.status().context("cannot run cargo")?.success())
}

/// Whether cargo finds no fault with its own config.
fn accepts_config(cargo: &Cargo, arguments: &[OsString]) -> Result<bool> {
    let mut command = cargo.quiet_command();
    for operand in operands(arguments, "--config") {
        command.arg("--config").arg(operand);
    }
    // To expand an alias, it must load all of it.
    command.args(["--config", "alias.probelink-test = 'version'", "probelink-test"]);
    Ok(command.status().context("cannot run cargo")?.success())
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
fn cargo_for(cargo: &Cargo, settings: &Settings, targets: &[String]) -> Result<Command> {
    // Cargo asks rustc again if its wrapper's path changes, and this one stays.
    let names = masquerade::directory_of_own_names()?;
    // Under another `probelink cargo`, the user's own programs are those that it has found.
    let outer = Setup::of_environment()?;
    let users = |program: &Option<PathBuf>, ours: &str, of_outer: Option<OsString>| match program {
        Some(program) if name_of(program) == ours => of_outer,
        program => program.clone().map(OsString::from).filter(|program| !program.is_empty()),
    };
    let setup = Setup {
        users_wrapper: users(&settings.rustc_wrapper, RUSTC_WRAPPER, outer.users_wrapper),
        users_rustdoc: users(&settings.rustdoc, RUSTDOC, outer.users_rustdoc),
    };

    let mut command = cargo.command();
    let others = masquerade::search_path().into_iter().filter(|it| Kind::of_directory(it) != Some(Kind::Cargo));
    command.env("PATH", env::join_paths([names.clone()].into_iter().chain(others))?);
    command
        .env("RUSTC_WRAPPER", names.join(program_file(RUSTC_WRAPPER)))
        .env("RUSTDOC", names.join(program_file(RUSTDOC)));
    command.env(CARGO_SETUP, serde_json::to_string(&setup)?);
    let of_apple = || targets.iter().filter(|target| target.contains("-apple-"));
    command.env(usdt::TARGET, of_apple().next().map_or("", String::as_str));
    // cargo-zigbuild names its own tools.
    if !cfg!(target_vendor = "apple") && settings.subcommand.as_ref().is_none_or(|name| name != "zigbuild") {
        of_apple().for_each(|target| set_c_tools(target, &names, &mut command));
    }
    Ok(command)
}

/// `usdt`'s macros serve one target at a time, so this is the one case in which cargo does not get its own arguments.
fn run_for_each_target(cargo: &Cargo, settings: &Settings, arguments: &[OsString]) -> Result<ExitCode> {
    let is_target = |index: usize| {
        let word = &settings.words[index];
        word == "--target"
            || word.as_encoded_bytes().starts_with(b"--target=")
            || index > 0 && settings.words[index - 1] == "--target"
    };
    let others = (0..settings.words.len()).filter(|&index| !is_target(index)).map(|index| &settings.words[index]);
    for target in &settings.targets {
        let mut command = cargo_for(cargo, settings, std::slice::from_ref(target))?;
        command.args(others.clone()).args(["--target", target]).args(arguments.iter().skip_while(|word| *word != "--"));
        let status = command.status().context("cannot run cargo")?;
        if !status.success() {
            return Ok(link::pass_on(status));
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn run(Arguments { arguments }: Arguments) -> Result<ExitCode> {
    run_program(&masquerade::unmasked("cargo".into())?, &arguments)
}

/// `program` is cargo.
pub fn run_program(program: &OsStr, arguments: &[OsString]) -> Result<ExitCode> {
    let toolchain = arguments.first().filter(|word| word.as_encoded_bytes().starts_with(b"+"));
    let cargo = &Cargo { program, toolchain };
    let settings = match Settings::read(cargo, arguments) {
        // Cargo says best what is wrong with its config.
        Err(_) if !accepts_config(cargo, arguments)? => return become_command(cargo.command().args(arguments)),
        settings => settings?,
    };
    let builds = ["build", "b", "check", "c", "clippy", "test", "t", "bench", "rustc", "zigbuild"];
    if settings.targets.len() > 1
        && settings.targets.iter().any(|target| target.contains("-apple-"))
        && settings.subcommand.as_ref().is_some_and(|name| builds.iter().any(|build| name == build))
        && has_usdt(cargo, &settings)?
    {
        return run_for_each_target(cargo, &settings, arguments);
    }
    become_command(cargo_for(cargo, &settings, &settings.targets)?.args(arguments))
}
