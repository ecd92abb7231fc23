//! The `RUSTC_WRAPPER` and the `RUSTDOC` of `probelink cargo`.
//!
//! Only here are the target and the linker known that cargo's config, the environment and `RUSTFLAGS` finally choose. The
//! wrapper puts a [shim](crate::shims) in that linker's place, and hands on to the user's own wrapper.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use probelink_files::{At, has_directory, is_self, os, program_file};
use serde::Deserialize;

use crate::cargo::setup::Setup;
use crate::cargo::usdt;
use crate::cargo::words::Words;
use crate::compiler::{C, Compiler};
use crate::link;
use crate::output::{Out, WARNINGS_FILE};
use crate::shims::{Ending, Role, Shims, can_have_probes};
use crate::tool::{become_command, name_of};

/// rustc finds it in its own directory, before any on the PATH.
const BUNDLED_LINKER: &str = "rust-lld";
/// Those that rustc looks for on the PATH if its target names none, or `-Clinker-flavor` asks for another kind.
const USUAL_LINKERS: [&str; 4] = ["cc", "ld", "lld", "link.exe"];

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// The linker that the target's specification names. `rustc` is the compiler, after any wrapper.
fn linker_of_target(rustc: &[OsString], target: Option<&str>) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Specification {
        linker: Option<String>,
    }
    let mut command = Command::new(rustc.first().context("cargo named no compiler")?);
    command.args(&rustc[1..]).args(["-Zunstable-options", "--print=target-spec-json"]).env("RUSTC_BOOTSTRAP", "1");
    let told = command.args(target.map(|target| format!("--target={target}"))).output().context("cannot run rustc")?;
    ensure!(told.status.success(), "rustc does not tell its linker: {}", String::from_utf8_lossy(&told.stderr));
    Ok(serde_json::from_slice::<Specification>(&told.stdout).context("cannot read rustc's target")?.linker)
}

fn use_linker(command: &mut Command, path: &Path) {
    command.arg(OsString::from_iter(["-Clinker=".as_ref(), path.as_os_str()]));
}

/// For an Apple target on a host whose `cc` cannot link it.
fn use_cross_linker(target: &str, flavor: Option<&OsStr>, command: &mut Command) -> Result<()> {
    let beside_wrapper = |name| PathBuf::from(os::invoked_as()).with_file_name(program_file(name));
    let is_plain = flavor.is_some_and(|flavor| !flavor.as_encoded_bytes().ends_with(b"cc"));
    use_linker(command, &beside_wrapper(if is_plain { "ld64.probelink" } else { "probelink-cc" }));
    if !is_plain {
        // On a Mac rustc names only the processor.
        let target =
            if Compiler::find(C)?.is_zig() { target.replace("-apple-darwin", "-macos") } else { target.into() };
        command.arg(format!("-Clink-arg=--target={target}"));
    }
    Ok(())
}

/// Gives each link of `command` the pass. It returns whether that is through one of `shims`.
fn interpose(rustc: &[OsString], words: &Words, shims: &mut Shims, command: &mut Command) -> Result<bool> {
    let target = words.text("--target");
    let flavor = words.codegen_option("linker-flavor");
    let named = match words.codegen_option("linker") {
        Some(linker) => linker.to_owned(),
        None if let Some(target) =
            target.as_ref().filter(|it| it.contains("-apple-") && !cfg!(target_vendor = "apple")) =>
        {
            return use_cross_linker(target, flavor, command).map(|()| false);
        }
        None => {
            let of_target = linker_of_target(rustc, target.as_deref())?;
            if flavor.is_some()
                || of_target.as_ref().is_none_or(|name| name != BUNDLED_LINKER && !has_directory(name.as_ref()))
            {
                // `-Clinker` would do more than name it: rustc would no longer have `cc` use rust-lld.
                let others = of_target.iter().map(String::as_str).filter(|name| !USUAL_LINKERS.contains(name));
                for name in others.chain(USUAL_LINKERS).filter(|name| which::which(name).is_ok()) {
                    shims.add(name.as_ref(), name.as_ref(), Role::OfRustc)?;
                }
                return shims.put_first("PATH", command).map(|()| true);
            }
            of_target.context("the target names no linker")?.into()
        }
    };
    if which::which(&named).is_ok_and(|path| is_self(&path)) {
        return Ok(false);
    }
    // rustc will report one that is missing.
    if name_of(&named) == BUNDLED_LINKER || which::which(&named).is_ok() {
        let name = Path::new(&named).file_name().context("the linker has no name")?;
        use_linker(command, &shims.add(name, &named, Role::OfRustc)?);
    }
    Ok(true)
}

/// Runs `command`, which is rustc or rustdoc. If it `must_link`, one that has gone round the shims is an error.
fn run_with_pass(mut command: Command, rustc: &[OsString], words: &Words, must_link: bool) -> Result<Ending> {
    let mut shims = Shims::new(os::Supervisor::new()?)?;
    let needs_shim = interpose(rustc, words, &mut shims, &mut command)?;
    // rustc shows nothing of a link that succeeds. Cargo shows what its wrapper says.
    let warnings = shims.directory().join(".warnings");
    fs::write(&warnings, "").at(&warnings)?;
    let ending = shims.wait(Shims::spawn(command.env(WARNINGS_FILE, &warnings), must_link)?)?;
    io::stderr().write_all(&fs::read(&warnings).at(&warnings)?)?;
    let has_missed = ending.is_success() && must_link && needs_shim && !shims.has_run();
    ensure!(!has_missed, "rustc has linked without the pass; name its linker with -Clinker");
    Ok(ending)
}

fn target_can_have_probes(words: &Words) -> bool {
    words.text("--target").is_none_or(|target| can_have_probes(&name_of(target)))
}

/// Cargo does not notice a wrapper, and would take what it has linked without one for fresh. It does notice any change
/// in the text of rustc's version, and names its files by the lines of that text. So the last line loses its end.
fn print_version(mut command: Command, out: &mut Out) -> Result<ExitCode> {
    let told = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    out.write_all(told.stdout.trim_ascii_end())?;
    Ok(link::pass_on(told.status))
}

pub fn run(Arguments { command: mut arguments }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let words = Words::read(&arguments)?;
    let name = words.text("--crate-name");
    let is_usdt_for_host = name.as_deref() == Some(usdt::CRATE) && words.text("--target").is_none();
    if is_usdt_for_host {
        usdt::retarget(&mut arguments)?;
    } else if let (Some("usdt"), Some(target)) = (name.as_deref(), words.text("--target")) {
        usdt::require_macros_for(&target)?;
    }
    let setup = Setup::of_environment()?;
    let mut line = setup.users_wrapper.iter().chain(&arguments);
    let mut command = Command::new(line.next().context("cargo named no compiler")?);
    command.args(line);

    if arguments.last().is_some_and(|word| word == "-vV") {
        return print_version(command, out);
    }
    if is_usdt_for_host && let Some(directory) = words.operands("--out-dir").last() {
        let status = command.status().context("cannot run rustc")?;
        if status.success() {
            let stem =
                OsString::from_iter([usdt::CRATE.as_ref()].into_iter().chain(words.codegen_option("extra-filename")));
            usdt::depend_on_target(&probelink_files::path_of(directory).join(stem).with_added_extension("d"))?;
        }
        return Ok(link::pass_on(status));
    }
    if !words.links_for_target() || !target_can_have_probes(&words) {
        return become_command(&mut command);
    }
    let programs = arguments.iter().take_while(|word| !matches!(word.as_encoded_bytes(), [b'-' | b'@', ..])).count();
    run_with_pass(command, &arguments[..programs], &words, true)?.imitate()
}

/// rustdoc links the tests in documentation, and cargo gives it no wrapper.
pub fn run_rustdoc(Arguments { command: arguments }: Arguments) -> Result<ExitCode> {
    let words = Words::read(&arguments)?;
    let mut command = Command::new(Setup::of_environment()?.users_rustdoc.unwrap_or("rustdoc".into()));
    command.args(&arguments);
    if !words.has("--test") || !target_can_have_probes(&words) {
        return become_command(&mut command);
    }
    run_with_pass(command, &[env::var_os("RUSTC").unwrap_or("rustc".into())], &words, false)?.imitate()
}
