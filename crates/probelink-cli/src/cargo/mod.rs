//! `probelink cargo`: cargo, with the linker, the C compiler and `dtrace` set up for its target.
//!
//! Cargo shares what it builds for the host between targets and between runs, and does not notice a wrapper. So each
//! target gets a build directory of its own. Finished programs are where cargo always puts them.

pub mod rustc;
mod setup;
mod usdt;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use probelink_driver::find_tool;
use probelink_files::{is_self, path_of};
use serde::Deserialize;

use crate::cargo::setup::{SETUP, Setup};
use crate::install::link_to_self;
use crate::link;
use crate::names::{NAMES, RUSTC_WRAPPER, ZIG};
use crate::output::Out;
use crate::tool::become_command;

#[derive(clap::Args)]
pub struct Arguments {
    /// Cargo's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Removes `flag` and its operands from cargo's own part of `arguments`, and gives the operands.
fn take_operands(arguments: &mut Vec<OsString>, flag: &str) -> Vec<OsString> {
    let mut operands = Vec::new();
    let mut words = std::mem::take(arguments).into_iter();
    while let Some(word) = words.next() {
        match word.as_encoded_bytes().strip_prefix(flag.as_bytes()) {
            Some([]) => operands.extend(words.next()),
            Some([b'=', joined @ ..]) => operands.push(path_of(joined).into()),
            _ if word == "--" => arguments.extend([word].into_iter().chain(&mut words)),
            _ => arguments.push(word),
        }
    }
    operands
}

fn operands(arguments: &[OsString], flag: &str) -> Vec<OsString> {
    take_operands(&mut arguments.to_vec(), flag)
}

/// `cargo`, with the `+toolchain` of `arguments`.
fn cargo(arguments: &[OsString]) -> Command {
    let mut command = Command::new("cargo");
    command.args(arguments.first().filter(|word| word.as_encoded_bytes().starts_with(b"+")));
    command
}

/// Where cargo would keep what it builds on the way.
fn build_directory(arguments: &[OsString], config: &cargo_config2::Config) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        build_directory: Option<PathBuf>,
    }
    let mut command = cargo(arguments);
    command.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::null());
    for flag in ["--manifest-path", "--config"] {
        for operand in operands(arguments, flag) {
            command.arg(flag).arg(operand);
        }
    }
    command.envs(operands(arguments, "--target-dir").pop().map(|directory| ("CARGO_TARGET_DIR", directory)));
    let told = command.output().context("cannot run cargo")?;
    if !told.status.success() {
        // There is no workspace, as for `cargo install`, or a faulty one, of which cargo will tell.
        let home = config.cargo_home().context("cargo has no home directory")?;
        return Ok(config.build.target_dir.clone().unwrap_or(home.join("build")));
    }
    let metadata: Metadata = serde_json::from_slice(&told.stdout).context("cannot read cargo's metadata")?;
    metadata.build_directory.context("probelink cargo needs cargo 1.91 or later")
}

/// zig, where cargo-zigbuild would look for it.
fn find_zig() -> Result<OsString> {
    if let Some(zig) = find_tool(env::var_os("CARGO_ZIGBUILD_ZIG_PATH").unwrap_or("zig".into())) {
        return Ok(zig.into());
    }
    let python = env::var_os("CARGO_ZIGBUILD_PYTHON_PATH").unwrap_or("python3".into());
    match Command::new(python).args(["-c", "import ziglang; print(ziglang.__path__[0])"]).output() {
        Ok(told) if told.status.success() => Ok(path_of(told.stdout.trim_ascii_end()).join("zig").into()),
        _ => bail!("zig is neither on the PATH nor installed for Python; set CARGO_ZIGBUILD_ZIG_PATH"),
    }
}

/// Tells the `cc` crate of tools for an Apple target, unless the user has.
fn set_c_tools(setup: &Setup, command: &mut Command) {
    let compiler = |name| Some(setup.programs.join(name));
    for (tool, program) in
        [("CC", compiler("probelink-cc")), ("CXX", compiler("probelink-c++")), ("AR", find_tool("llvm-ar"))]
    {
        let variable = format!("{tool}_{}", setup.target.replace('-', "_"));
        let names = [&variable, &format!("{tool}_{}", setup.target), &format!("TARGET_{tool}")];
        if names.iter().all(|name| env::var_os(name).is_none()) {
            command.envs(program.map(|program| (variable, program)));
        }
    }
}

/// The command for one target. `arguments` are without `--target`.
fn command_for(target: Option<&str>, arguments: &[OsString], config: &cargo_config2::Config) -> Result<Command> {
    let is_zigbuild = arguments.iter().take_while(|word| *word != "--").any(|word| word == "zigbuild");
    let triple = target.map_or_else(|| config.host_triple(), Ok)?;
    let directory = build_directory(arguments, config)?.join("probelink").join(crate::tool::name_of(triple));
    let setup = Setup {
        target: triple.to_owned(),
        names_target: target.is_some(),
        replaces_linker: !is_zigbuild,
        programs: directory.join("bin"),
        users_wrapper: config.build.rustc_wrapper.clone().filter(|path| !is_self(path)).map(Into::into),
        zig: is_zigbuild.then(find_zig).transpose()?,
    };
    for name in NAMES.map(|(name, _)| name).into_iter().chain([RUSTC_WRAPPER, ZIG]) {
        link_to_self(&setup.programs.join(name))?;
    }

    let mut command = Command::new("cargo");
    let (for_cargo, passed_on) =
        arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    command.args(for_cargo);
    // Not every subcommand takes `--target`, and cargo-zigbuild needs it to choose its linker.
    if let Some(target) = target {
        command.env("CARGO_BUILD_TARGET", target);
        command.args(is_zigbuild.then(|| format!("--target={target}")));
    }
    command.args(passed_on);
    let path = env::var_os("PATH").context("PATH is not set")?;
    command.env("PATH", env::join_paths([setup.programs.clone()].into_iter().chain(env::split_paths(&path)))?);
    command.env("RUSTC_WRAPPER", setup.programs.join(RUSTC_WRAPPER));
    command.env("CARGO_BUILD_BUILD_DIR", directory);
    if is_zigbuild {
        command.env("CARGO_ZIGBUILD_ZIG_PATH", setup.programs.join(ZIG)).env("CARGO_ZIGBUILD_PYTHON_PATH", "false");
    } else if setup.is_for_apple() {
        set_c_tools(&setup, &mut command);
    }
    command.env(SETUP, serde_json::to_string(&setup)?);
    Ok(command)
}

pub fn run(Arguments { mut arguments }: Arguments) -> Result<ExitCode> {
    let sets_wrapper =
        operands(&arguments, "--config").iter().any(|setting| setting.to_string_lossy().contains("rustc-wrapper"));
    ensure!(!sets_wrapper, "--config would replace probelink's rustc wrapper; name yours in RUSTC_WRAPPER");
    let config = cargo_config2::Config::load().context("cannot read cargo's config")?;
    let named = take_operands(&mut arguments, "--target");
    let targets = config.build_target_for_cli(named.iter().map(|target| target.to_string_lossy()))?;
    let Some((last, earlier)) = targets.split_last() else {
        return become_command(&mut command_for(None, &arguments, &config)?);
    };
    for target in earlier {
        let status = command_for(Some(target), &arguments, &config)?.status().context("cannot run cargo")?;
        if !status.success() {
            return Ok(link::pass_on(status));
        }
    }
    become_command(&mut command_for(Some(last), &arguments, &config)?)
}

/// zig, for cargo-zigbuild.
pub fn run_zig(Arguments { arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let zig = Setup::of_environment()?.zig.context("this name is only for `probelink cargo zigbuild` to run")?;
    if arguments.first().is_some_and(|word| word == "cc" || word == "c++") {
        return link::around(&zig, arguments, out);
    }
    become_command(Command::new(zig).args(arguments))
}
