//! `probelink run`: a build whose PATH has [links](crate::masquerade) to this program for its compilers and for cargo.
//!
//! A link for a compiler is `probelink wrap` around that compiler, and the one for cargo is `probelink cargo`.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use probelink_files::{At, has_directory, is_self, path_of};

use crate::cargo;
use crate::compiler::{self, CompilerName, Wrapped, is_launcher};
use crate::masquerade::{self, Kind, Real, search_path};
use crate::output::{Out, warn};
use crate::tool::{become_command, name_of};

/// The variables in which builds look for their compilers.
const COMPILER_VARIABLES: [&str; 2] = ["CC", "CXX"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The build, and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

fn is_compiler(program: impl AsRef<Path>) -> bool {
    let name = name_of(program);
    name == "zig" || CompilerName::parse(&name).is_some()
}

/// The programs on the PATH that get a link, by the names of their files.
#[derive(Default)]
struct Programs {
    compilers: BTreeMap<OsString, PathBuf>,
    cargo: BTreeMap<OsString, PathBuf>,
}

impl Programs {
    fn in_directories(directories: &[PathBuf]) -> Result<Self> {
        let mut programs = Self::default();
        for directory in directories {
            let directory = &std::path::absolute(Path::new(".").join(directory)).at(directory)?;
            match directory.read_dir() {
                Ok(files) => {
                    for file in files {
                        programs.consider(&file.at(directory)?.path());
                    }
                }
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                // Nothing can be started from a directory that cannot be entered.
                Err(_) if !directory.join(".").exists() => {}
                Err(error) => warn(format_args!("{}: its compilers lack the pass: {error}", directory.display())),
            }
        }
        Ok(programs)
    }

    fn consider(&mut self, path: &Path) {
        let Some(name) = path.file_name() else { return };
        let of_kind = match name_of(path).as_str() {
            "cargo" => &mut self.cargo,
            _ if is_compiler(path) || is_launcher(path) => &mut self.compilers,
            _ => return,
        };
        if !of_kind.contains_key(name) && which::which(path).is_ok() && !is_self(path) {
            of_kind.insert(name.to_owned(), path.to_owned());
        }
    }

    /// The name by which the PATH gives the compiler at `path`, if it does.
    fn name_on_path<'p>(&self, path: &'p Path) -> Option<&'p OsStr> {
        let is_same = |found: &PathBuf| same_file::is_same_file(found, path).is_ok_and(|same| same);
        path.file_name().filter(|name| self.compilers.get(*name).is_some_and(is_same))
    }
}

/// The compiler that a setting such as `/usr/bin/gcc -m32` names by its path, so that no link of ours comes before it.
fn compiler_by_path(setting: &[u8]) -> Option<&Path> {
    let programs = [setting].into_iter().chain(setting.split(|&byte| byte == b' ')).map(path_of);
    let is_unreached = |path: &&Path| has_directory(path) && is_compiler(path) && path.is_file() && !is_self(path);
    programs.take_while(|word| name_of(word) != "probelink").find(is_unreached)
}

fn warn_of_path(setting: &OsStr) {
    warn(format_args!(
        "{} names a compiler by its path, so its links lack the pass; put its directory on the PATH, and give only its name",
        setting.display()
    ));
}

/// Has `CC` and `CXX` name their compilers without a path, where that is the same compiler.
fn shorten_variables(programs: &Programs, command: &mut Command) {
    for variable in COMPILER_VARIABLES {
        let Some(setting) = env::var_os(variable) else { continue };
        let text = setting.as_encoded_bytes();
        let Some(path) = compiler_by_path(text) else { continue };
        match programs.name_on_path(path) {
            Some(name) => {
                let shorter = text.replacen(path.as_os_str().as_encoded_bytes(), name.as_encoded_bytes(), 1);
                command.env(variable, path_of(&shorter));
            }
            None => warn_of_path(&OsString::from_iter([variable.as_ref(), "=".as_ref(), &*setting])),
        }
    }
}

pub fn run(Arguments { command: words }: Arguments, out: &mut Out) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().context("no command is named")?;
    if has_directory(program.as_ref()) && is_compiler(program) {
        return compiler::wrap(Wrapped { command: words }, out);
    }
    for word in arguments {
        if word.as_encoded_bytes().split_once_str("=").is_some_and(|(_, value)| compiler_by_path(value).is_some()) {
            warn_of_path(word);
        }
    }

    // Those of an outer `probelink run` are made again.
    let others = Vec::from_iter(search_path().into_iter().filter(|directory| Kind::of_directory(directory).is_none()));
    let programs = Programs::in_directories(&others)?;
    let ours = [
        masquerade::directory_for(Kind::Compilers, &programs.compilers)?,
        masquerade::directory_for(Kind::Cargo, &programs.cargo)?,
        masquerade::directory_of_own_names()?,
    ];
    let mut command = Command::new(program);
    command.args(arguments).env("PATH", env::join_paths(ours.iter().chain(&others))?);
    shorten_variables(&programs, &mut command);
    become_command(&mut command)
}

/// What this program does when it is started in place of `real`.
pub fn stand_in(real: Real, arguments: &[OsString], out: &mut Out) -> Result<ExitCode> {
    if real.kind == Kind::Cargo {
        return cargo::run_program(real.program.as_os_str(), arguments);
    }
    // `ccache -s` launches nothing, and sccache also launches rustc.
    if is_launcher(&real.program) && !arguments.first().is_some_and(is_compiler) {
        return become_command(Command::new(real.program).args(arguments));
    }
    let command = [real.program.into()].into_iter().chain(arguments.iter().cloned()).collect();
    compiler::wrap(Wrapped { command }, out)
}
