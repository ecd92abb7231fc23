//! What cargo's config and command line say of the few things that must be known before cargo starts.
//!
//! The arguments are only read. No link depends on the targets found here, since rustc's wrapper sees the true one.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use probelink_files::path_of;

use crate::cargo::config::{Cargo, Config, Sources};

/// Cargo's flags that may come before its subcommand, and take the next word.
const WITH_OPERAND: [&str; 5] = ["--config", "--color", "--explain", "-C", "-Z"];

pub struct Settings {
    /// The arguments with their aliases expanded, up to any `--`.
    pub words: Vec<OsString>,
    pub subcommand: Option<OsString>,
    pub targets: Vec<String>,
    pub rustc_wrapper: Option<PathBuf>,
    pub rustdoc: Option<PathBuf>,
}

/// The operands of `flag`, whether they are joined to it or follow it.
pub fn operands(words: &[OsString], flag: &str) -> Vec<OsString> {
    let mut operands = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.as_encoded_bytes().strip_prefix(flag.as_bytes()) {
            Some([]) => operands.extend(words.get(index + 1).cloned()),
            Some([b'=', joined @ ..]) => operands.push(path_of(joined).into()),
            _ => {}
        }
    }
    operands
}

/// Where the subcommand is among cargo's arguments.
fn position_of_subcommand(words: &[OsString]) -> Option<usize> {
    let is_operand = |index: usize| index > 0 && WITH_OPERAND.iter().any(|flag| words[index - 1] == *flag);
    (0..words.len()).find(|&index| !matches!(words[index].as_encoded_bytes(), [b'-' | b'+', ..]) && !is_operand(index))
}

fn cargo_home() -> Result<PathBuf> {
    let usual = || env::home_dir().map(|home| home.join(".cargo"));
    let named = env::var_os("CARGO_HOME").filter(|home| !home.is_empty());
    named.map(PathBuf::from).or_else(usual).context("cargo has no home")
}

/// `cargo install` takes the config of the package's directory, or for one from elsewhere, of cargo's home.
fn sources_of(words: &[OsString], is_expanded: bool) -> Result<Sources> {
    let position = position_of_subcommand(words);
    let mut directory = operands(&words[..position.unwrap_or(words.len())], "-C").pop().map(PathBuf::from);
    if is_expanded && position.is_some_and(|position| words[position] == "install") {
        let root = operands(words, "--path").pop().map_or_else(cargo_home, |path| Ok(path.into()))?;
        directory = Some(directory.unwrap_or(".".into()).join(root));
    }
    // Cargo will report a directory that is missing.
    Ok(Sources { overrides: operands(words, "--config"), directory: directory.filter(|it| it.is_dir()) })
}

impl Settings {
    pub fn read(cargo: &Cargo, arguments: &[OsString]) -> Result<Self> {
        let before_dashes = |words: &[OsString]| Vec::from_iter(words.iter().take_while(|it| *it != "--").cloned());
        let mut words = before_dashes(arguments);
        let mut config = Config::ask(cargo, sources_of(&words, false)?)?;
        let mut expanded = Vec::new();
        while let Some(position) = position_of_subcommand(&words) {
            let name = words[position].to_string_lossy().into_owned();
            let Some(expansion) = config.words(["alias", &name])? else { break };
            // Cargo refuses aliases that go round in a circle.
            if expanded.contains(&name) || cargo.has_own_command(&name)? {
                break;
            }
            words.splice(position..=position, expansion.into_iter().map(OsString::from));
            words = before_dashes(&words);
            expanded.push(name);
        }
        let sources = sources_of(&words, true)?;
        if sources != config.sources {
            config = Config::ask(cargo, sources)?;
        }

        let mut targets =
            Vec::from_iter(operands(&words, "--target").iter().map(|it| it.to_string_lossy().into_owned()));
        if targets.is_empty() {
            targets.extend(config.words(["build", "target"])?.into_iter().flatten());
        }
        Ok(Self {
            subcommand: position_of_subcommand(&words).map(|position| words[position].clone()),
            words,
            targets,
            rustc_wrapper: config.program("RUSTC_WRAPPER", "rustc-wrapper")?,
            rustdoc: config.program("RUSTDOC", "rustdoc")?,
        })
    }
}
