//! The `RUSTC_WRAPPER` of `probelink cargo`.
//!
//! Only here is the linker known that cargo's config, the environment and `RUSTFLAGS` finally choose. The wrapper puts
//! probelink in its place, and hands on to the user's own wrapper.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use probelink_files::{path_of, read_text};

use crate::cargo::setup::Setup;
use crate::cargo::usdt;
use crate::compiler::{C, Compiler};
use crate::install::link_to_self;
use crate::link::AS_LINKER;
use crate::tool::{become_command, name_of};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// rustc's arguments, with those of its argument files.
struct Words(Vec<Vec<u8>>);

impl Words {
    fn read(arguments: &[OsString]) -> Result<Self> {
        let mut words = Vec::new();
        for word in arguments {
            match word.as_encoded_bytes().strip_prefix(b"@") {
                Some(path) => {
                    let text = read_text(path_of(path))?;
                    words.extend(text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec));
                }
                None => words.push(word.as_encoded_bytes().to_vec()),
            }
        }
        Ok(Self(words))
    }

    /// The operands of `flag`, whether they are joined to it or follow it.
    fn operands(&self, flag: &str) -> impl Iterator<Item = &[u8]> {
        self.0.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag.as_bytes())? {
            [] => self.0.get(index + 1).map(Vec::as_slice),
            joined => Some(joined.strip_prefix(b"=").unwrap_or(joined)),
        })
    }

    fn codegen_option(&self, name: &str) -> Option<&OsStr> {
        let options = self.operands("--codegen").chain(self.operands("-C"));
        let values = options.filter_map(|option| option.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        values.last().map(|bytes| path_of(bytes).as_os_str())
    }
}

/// Whether rustc passes this program a linker's arguments, and not a compiler's. It goes by the flavor or the name.
fn is_plain_linker(name: &str, flavor: Option<&OsStr>) -> bool {
    if let Some(flavor) = flavor {
        return !flavor.as_encoded_bytes().ends_with(b"cc");
    }
    let stem = name.split('.').next().unwrap_or(name);
    stem == "ld" || stem == "link" || stem.ends_with("-ld") || stem.ends_with("lld") || name.contains("lld-link")
}

fn use_linker(command: &mut Command, path: &Path) {
    command.arg(OsString::from_iter(["-Clinker=".as_ref(), path.as_os_str()]));
}

/// Puts probelink in the place of the linker of a crate for `setup.target`.
fn interpose(setup: &Setup, words: &Words, command: &mut Command) -> Result<()> {
    let chosen = words.codegen_option("linker");
    let flavor = words.codegen_option("linker-flavor");
    let name = chosen.map(name_of);
    match (chosen, &name) {
        (_, Some(name)) if name.contains("probelink") => return Ok(()),
        (Some(linker), Some(name)) if is_plain_linker(name, flavor) => {
            let same_name = setup.programs.join("linkers").join(name);
            link_to_self(&same_name)?;
            use_linker(command.env(AS_LINKER, "1").env("PROBELINK_LINKER", linker), &same_name);
            return Ok(());
        }
        (Some(compiler), _) => _ = command.env(C.variable, compiler),
        // The default linker of any other target is not a C compiler of this machine.
        _ if !setup.is_for_apple() && !setup.target.contains("-linux-") => return Ok(()),
        _ if flavor.is_some() && is_plain_linker("", flavor) => {
            use_linker(command, &setup.programs.join("ld64.probelink"));
            return Ok(());
        }
        _ if setup.is_for_apple() => {
            // On a Mac rustc names only the processor.
            let target = match Compiler::find(C)?.is_zig() {
                true => setup.target.replace("-apple-darwin", "-macos"),
                false => setup.target.clone(),
            };
            command.arg(format!("-Clink-arg=--target={target}"));
        }
        _ if env::var_os(C.variable).is_none() => _ = command.env(C.variable, "cc"),
        _ => {}
    }
    use_linker(command, &setup.programs.join("probelink-cc"));
    Ok(())
}

pub fn run(Arguments { command: mut arguments }: Arguments) -> Result<ExitCode> {
    let setup = Setup::of_environment()?;
    let words = Words::read(&arguments)?;
    let is_for_host = words.operands("--target").next().is_none();
    let name = words.operands("--crate-name").next();
    if is_for_host && setup.is_for_apple() && name == Some(usdt::CRATE.as_bytes()) {
        let version = env::var("CARGO_PKG_VERSION").context("cargo has not set CARGO_PKG_VERSION")?;
        usdt::retarget(&mut arguments, &version, &setup.target)?;
    }
    let mut line = setup.users_wrapper.iter().chain(&arguments);
    let mut command = Command::new(line.next().context("cargo named no compiler")?);
    command.args(line);
    // Cargo also runs rustc to ask about it, and those runs make no file.
    let makes_files = words.operands("--out-dir").next().is_some();
    if makes_files && setup.replaces_linker && is_for_host != setup.names_target {
        interpose(&setup, &words, &mut command)?;
    }
    become_command(&mut command)
}
