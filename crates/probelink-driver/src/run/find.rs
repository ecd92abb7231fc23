//! Which program to run.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use probelink_files::{has_directory, is_self, os, path_of, program_file};

use crate::error::Error;

const DEFAULT: &str = "ld64.lld";
/// Set for the linker, which may be a script that leads to probelink again.
const INSIDE_PASS: &str = "PROBELINK_INSIDE_PASS";

fn on_path(name: &OsStr) -> Option<PathBuf> {
    which::which_all_global(name).ok()?.find(|path| !is_self(path))
}

/// The version in a name such as `clang-22`.
fn version_in(file_name: &OsStr, name: &OsStr) -> Option<u32> {
    os::program_name(file_name.as_ref()).strip_prefix(name.to_str()?)?.strip_prefix('-')?.parse().ok()
}

/// The program `name` on the PATH, or else the newest with a version after that name, as Debian installs LLVM's tools.
/// It is never the running program, under any of its names.
pub fn find_tool(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    let name = name.as_ref();
    on_path(name).or_else(|| {
        let path = env::var_os("PATH")?;
        // Listing a directory takes long, and /bin is mostly /usr/bin again.
        let directories: BTreeSet<_> =
            env::split_paths(&path).filter_map(|directory| directory.canonicalize().ok()).collect();
        let files = directories.iter().filter_map(|directory| directory.read_dir().ok()).flatten().flatten();
        let mut versions: Vec<u32> = files.filter_map(|file| version_in(&file.file_name(), name)).collect();
        versions.sort_unstable();
        versions.iter().rev().find_map(|version| on_path(format!("{}-{version}", name.display()).as_ref()))
    })
}

/// Every Rust toolchain ships lld under each of its names.
fn in_rust_toolchain(name: &OsStr) -> Option<PathBuf> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let printed = Command::new(rustc).args(["--print", "sysroot"]).stderr(Stdio::null()).output().ok()?.stdout;
    let targets = path_of(printed.trim_ascii_end()).join("lib/rustlib").read_dir().ok()?;
    targets
        .flatten()
        .map(|target| target.path().join("bin/gcc-ld").join(program_file(name)))
        .find(|path| path.is_file())
}

/// A linker to start.
pub(crate) struct Program {
    pub path: PathBuf,
    /// What a shell would have called it. GNU ld starts its messages with that, and lld-link writes it into the PDB.
    name: OsString,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        os::set_program_name(&mut command, &self.name);
        command.env(INSIDE_PASS, "1");
        command
    }
}

/// The linker that `PROBELINK_LINKER` names. It serves probelink's own programs, and is not released API.
pub fn named_linker() -> Option<OsString> {
    env::var_os("PROBELINK_LINKER").filter(|name| !name.is_empty())
}

/// Whether this process is part of a linker that has the pass around it already. It is not released API.
pub fn is_inside_pass() -> bool {
    env::var_os(INSIDE_PASS).is_some()
}

/// The command that starts the linker of [`Link::run`](crate::Link::run), without arguments. It is not released API.
pub fn bare_linker(named: Option<&OsStr>) -> Result<Command, Error> {
    Ok(find_linker(named)?.command())
}

pub(crate) fn find_linker(named: Option<&OsStr>) -> Result<Program, Error> {
    let from_environment = named_linker();
    let name = named.or(from_environment.as_deref()).unwrap_or(OsStr::new(DEFAULT));
    let missing = |reason: &str| Error::NoLinker(format!("{} {reason}", name.display()));
    if !has_directory(name.as_ref()) {
        let found = find_tool(name).or_else(|| in_rust_toolchain(name));
        let path = found.ok_or_else(|| missing("is neither on the PATH nor in a Rust toolchain"))?;
        let is_first_on_path = which::which_global(name).is_ok_and(|first| first == path);
        return Ok(Program { name: if is_first_on_path { name.into() } else { path.clone().into() }, path });
    }
    match Path::new(name) {
        path if which::which(path).is_err() => Err(missing("is not a program")),
        path if is_self(path) => Err(missing("is probelink itself")),
        path => Ok(Program { path: path.to_owned(), name: name.into() }),
    }
}
