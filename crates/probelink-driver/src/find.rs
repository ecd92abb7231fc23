//! Which linker to run, and which kind it is.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use probelink_files::path_of;

use crate::Error;

const DEFAULT: &str = "ld64.lld";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavor {
    Lld,
    /// Also any unknown linker with ld64's arguments: what suits ld64 suits lld too.
    Ld64,
    Zig,
    Elf,
    Coff,
}

impl Flavor {
    pub fn of_name(linker: &Path, arguments: &[OsString]) -> Option<Self> {
        let name = match arguments {
            [flag, flavor, ..] if flag == "-flavor" => flavor,
            [first, ..] if first == "cc" || first == "c++" => OsStr::new("zig"),
            _ => linker.file_name()?,
        };
        Some(match &*name.to_string_lossy() {
            name if name.contains("ld64.lld") || name == "darwin" => Self::Lld,
            name if name.contains("lld-link") || name == "link" => Self::Coff,
            "zig" => Self::Zig,
            _ => return None,
        })
    }

    pub fn of_arguments(words: &[OsString]) -> Self {
        let is_darwin = |word: &str| {
            ["-arch", "-platform_version", "-dylib", "-bundle", "-syslibroot", "-filelist", "-dead_strip"]
                .contains(&word)
                || word.starts_with('-') && word.ends_with("_version_min")
        };
        let is_windows = |word: &str| ["/out:", "-out:"].iter().any(|flag| word.to_ascii_lowercase().starts_with(flag));
        let any = |test: &dyn Fn(&str) -> bool| words.iter().filter_map(|word| word.to_str()).any(test);
        if any(&is_darwin) {
            Self::Ld64
        } else if any(&is_windows) {
            Self::Coff
        } else {
            Self::Elf
        }
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

fn on_path(name: &OsStr) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| is_program(path) && !is_self(path))
}

fn is_self(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| env::current_exe().is_ok_and(|own| own == path))
}

/// Every Rust toolchain ships lld under each of its names.
fn in_rust_toolchain(name: &OsStr) -> Option<PathBuf> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let printed = Command::new(rustc).args(["--print", "sysroot"]).stderr(Stdio::null()).output().ok()?.stdout;
    let targets = path_of(printed.trim_ascii_end()).join("lib/rustlib").read_dir().ok()?;
    targets.flatten().map(|target| target.path().join("bin/gcc-ld").join(name)).find(|path| is_program(path))
}

pub(crate) fn linker(named: Option<&OsStr>) -> Result<PathBuf, Error> {
    let from_environment = env::var_os("PROBELINK_LINKER").filter(|name| !name.is_empty());
    let name = named.or(from_environment.as_deref()).unwrap_or(OsStr::new(DEFAULT));
    if !name.as_encoded_bytes().contains(&b'/') {
        let found = on_path(name).or_else(|| in_rust_toolchain(name));
        return found.ok_or_else(|| {
            Error::NoLinker(format!("{} is neither on the PATH nor in a Rust toolchain", name.display()))
        });
    }
    match Path::new(name) {
        path if !is_program(path) => Err(Error::NoLinker(format!("{} is not a program", path.display()))),
        path if is_self(path) => Err(Error::NoLinker(format!("{} is probelink itself", path.display()))),
        path => Ok(path.to_owned()),
    }
}
