//! What cargo's config and command line say of the few things that must be known before cargo starts.
//!
//! The arguments are only read. No link depends on the targets found here, since rustc's wrapper sees the true one.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use probelink_files::{path_of, read_text};
use serde::Deserialize;

/// Cargo refuses aliases that go round in a circle.
const MAX_ALIAS_DEPTH: usize = 32;
/// Cargo's flags that may come before its subcommand, and take the next word.
const WITH_OPERAND: [&str; 5] = ["--config", "--color", "--explain", "-C", "-Z"];

pub struct Settings {
    /// The arguments with their aliases expanded, up to any `--`.
    pub words: Vec<OsString>,
    pub subcommand: Option<OsString>,
    pub targets: Vec<String>,
    pub rustc_wrapper: Option<PathBuf>,
    pub rustdoc: Option<PathBuf>,
    pub home: Option<PathBuf>,
    aliases: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Words {
    Text(String),
    List(Vec<String>),
}

impl Words {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::Text(text) => text.split_whitespace().map(str::to_owned).collect(),
            Self::List(list) => list,
        }
    }
}

/// The operand of one `--config`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Override {
    alias: BTreeMap<String, Words>,
    build: Build,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Build {
    target: Option<Words>,
    rustc_wrapper: Option<PathBuf>,
    rustdoc: Option<PathBuf>,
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
pub fn position_of_subcommand(words: &[OsString]) -> Option<usize> {
    let is_operand = |index: usize| index > 0 && WITH_OPERAND.iter().any(|flag| words[index - 1] == *flag);
    (0..words.len()).find(|&index| !matches!(words[index].as_encoded_bytes(), [b'-' | b'+', ..]) && !is_operand(index))
}

impl Settings {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let config = cargo_config2::Config::load().context("cannot read cargo's config")?;
        let mut settings = Self {
            words: arguments.to_vec(),
            subcommand: None,
            home: config.cargo_home().map(Path::to_owned),
            targets: config.build_target_for_cli([""; 0])?,
            rustc_wrapper: config.build.rustc_wrapper,
            rustdoc: config.build.rustdoc,
            aliases: config.alias.into_iter().map(|(name, words)| (name, words.list)).collect(),
        };
        for _ in 0..MAX_ALIAS_DEPTH {
            settings.words.truncate(settings.words.iter().take_while(|word| *word != "--").count());
            for operand in operands(&settings.words, "--config") {
                settings.apply(operand.as_ref())?;
            }
            let Some(position) = position_of_subcommand(&settings.words) else { break };
            let name = settings.subcommand.insert(settings.words[position].clone());
            let Some(expansion) = settings.aliases.remove(&*name.to_string_lossy()) else { break };
            settings.words.splice(position..=position, expansion.into_iter().map(OsString::from));
        }
        let named = operands(&settings.words, "--target");
        if !named.is_empty() {
            settings.targets = named.iter().map(|target| target.to_string_lossy().into_owned()).collect();
        }
        Ok(settings)
    }

    fn apply(&mut self, operand: &Path) -> Result<()> {
        let is_file = operand.is_file();
        let text = if is_file { read_text(operand)? } else { operand.as_os_str().as_encoded_bytes().to_vec() };
        // Cargo will refuse it, or it is for the program that cargo runs.
        let Ok(Override { alias, build }) = toml::from_slice(&text) else { return Ok(()) };
        // A relative path starts above the directory of the file that has it.
        let root = std::path::absolute(operand)?.ancestors().nth(2).filter(|_| is_file).map(Path::to_owned);
        let root = root.map_or_else(env::current_dir, Ok)?;
        let program = |path: PathBuf| if path.components().count() > 1 { root.join(path) } else { path };

        self.aliases.extend(alias.into_iter().map(|(name, words)| (name, words.into_list())));
        if let Some(targets) = build.target {
            self.targets = targets.into_list();
        }
        // These two variables come before any config.
        if build.rustc_wrapper.is_some() && env::var_os("RUSTC_WRAPPER").is_none() {
            self.rustc_wrapper = build.rustc_wrapper.map(program);
        }
        if build.rustdoc.is_some() && env::var_os("RUSTDOC").is_none() {
            self.rustdoc = build.rustdoc.map(program);
        }
        Ok(())
    }
}
