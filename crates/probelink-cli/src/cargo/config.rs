//! Cargo's config, as cargo itself reports it. probelink opens none of its files.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use probelink_files::path_of;
use toml::{Table, Value};

use crate::masquerade::Kind;

/// The cargo that is to run.
pub struct Cargo<'a> {
    pub program: &'a OsStr,
    /// The argument for rustup, such as `+nightly`.
    pub toolchain: Option<&'a OsString>,
}

impl Cargo<'_> {
    /// Without arguments.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        Kind::Cargo.hide_from(&mut command);
        command
    }

    /// For a question.
    pub fn quiet_command(&self) -> Command {
        let mut command = self.command();
        command.args(self.toolchain).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// Whether cargo ignores an alias called `name`, since it has such a command itself.
    pub fn has_own_command(&self, name: &str) -> Result<bool> {
        let mut command = self.quiet_command();
        command.env(variable_of(&["alias", name]), "--no-such-flag").args([name, "--help"]);
        Ok(command.status().context("cannot run cargo")?.success())
    }
}

/// Which config a run of cargo has.
#[derive(Default, PartialEq, Eq)]
pub struct Sources {
    /// The operands of `--config`.
    pub overrides: Vec<OsString>,
    /// Where cargo starts to look for files, if that is not the working directory.
    pub directory: Option<PathBuf>,
}

/// What `cargo config get --show-origin` prints: TOML, in which a comment says where each value is from.
struct Listing {
    text: Vec<u8>,
    values: Table,
}

pub struct Config<'a> {
    cargo: &'a Cargo<'a>,
    pub sources: Sources,
    all: Listing,
}

/// The variable that overrides a key.
fn variable_of(key: &[&str]) -> String {
    format!("CARGO_{}", key.join("_").replace('-', "_").to_uppercase())
}

impl Listing {
    /// All keys, or with `key` only that one. Only then does cargo heed its variable.
    fn ask(cargo: &Cargo, sources: &Sources, key: Option<String>) -> Result<Self> {
        let mut command = cargo.quiet_command();
        // The command is not stable yet.
        command.env("RUSTC_BOOTSTRAP", "1").arg("-Zunstable-options");
        if let Some(directory) = &sources.directory {
            command.arg("-C").arg(directory);
        }
        for operand in &sources.overrides {
            let path = Path::new(operand);
            command.arg("--config").arg(if path.is_file() { std::path::absolute(path)? } else { path.into() });
        }
        command.args(["config", "get", "--show-origin"]).args(key);
        let told = command.stdout(Stdio::piped()).stderr(Stdio::piped()).output().context("cannot run cargo")?;
        ensure!(told.status.success(), "cargo does not tell its config: {}", told.stderr.trim_ascii().as_bstr());
        let values =
            toml::from_str(&told.stdout.to_str_lossy()).context("cannot read what cargo tells of its config")?;
        Ok(Self { text: told.stdout, values })
    }

    fn value(&self, [table, name]: [&str; 2]) -> Option<&Value> {
        self.values.get(table)?.get(name)
    }

    /// The file that has a key whose value is one string. None if it is from an argument or a variable.
    fn file_of(&self, key: [&str; 2]) -> Option<&Path> {
        let start = format!("{} = ", key.join("."));
        let line = self.text.lines().find(|line| line.starts_with(start.as_bytes()))?;
        // The value and the path may both have this mark in them.
        let comments = line.find_iter(" # ").map(|at| path_of(&line[at + 3..]));
        comments.into_iter().find(|path| path.is_absolute() && path.is_file())
    }
}

impl<'a> Config<'a> {
    pub fn ask(cargo: &'a Cargo<'a>, sources: Sources) -> Result<Self> {
        Ok(Self { all: Listing::ask(cargo, &sources, None)?, cargo, sources })
    }

    fn read<T>(&self, key: [&str; 2], read: impl FnOnce(&Listing) -> T) -> Result<T> {
        Ok(match env::var_os(variable_of(&key)) {
            Some(_) => read(&Listing::ask(self.cargo, &self.sources, Some(key.join(".")))?),
            None => read(&self.all),
        })
    }

    /// A value that is a list, or a string of words.
    pub fn words(&self, key: [&str; 2]) -> Result<Option<Vec<String>>> {
        self.read(key, |listing| match listing.value(key)? {
            Value::String(text) => Some(text.split_whitespace().map(str::to_owned).collect()),
            list => Some(list.as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect()),
        })
    }

    /// The program in `variable`, else that of `build.NAME`.
    pub fn program(&self, variable: &str, name: &str) -> Result<Option<PathBuf>> {
        let key = ["build", name];
        let working_directory = env::current_dir().context("cannot find the working directory")?;
        let resolve = |program: &Path, file: Option<&Path>| {
            // A relative path starts above the directory of the file that has it.
            let root = file.and_then(|file| file.ancestors().nth(2)).unwrap_or(&working_directory);
            if program.components().count() > 1 { root.join(program) } else { program.to_owned() }
        };
        if let Some(program) = env::var_os(variable) {
            return Ok(Some(resolve(program.as_ref(), None)));
        }
        self.read(key, |listing| Some(resolve(listing.value(key)?.as_str()?.as_ref(), listing.file_of(key))))
    }
}
