//! Stands between rustc and MinGW's dlltool, so that a build for Windows gives the same bytes each time.
//!
//! dlltool names the symbols of an import library after the library's path, and rustc gives it a random one. The names
//! must still differ between libraries, so they are made from what the library imports.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testkit::Work;

/// Under this name, xtask is that stand-in.
pub const NAME: &str = "stable-dlltool";

pub fn install(directory: &Path) -> Result<PathBuf> {
    let path = directory.join(NAME);
    _ = fs::remove_file(&path);
    std::os::unix::fs::symlink(std::env::current_exe()?, &path)?;
    Ok(path)
}

pub fn run(mut words: Vec<OsString>) -> Result<()> {
    let operand = |flag: &str| {
        let found = words.iter().position(|word| word == flag).filter(|at| at + 1 < words.len());
        found.map(|at| at + 1).with_context(|| format!("rustc has given dlltool no {flag}"))
    };
    let [definitions, dll, library, prefix] =
        [operand("-d")?, operand("-D")?, operand("-l")?, operand("--temp-prefix")?];
    let work = Work::default();
    let imports = fs::read(&words[definitions])?;
    let mut hasher = DefaultHasher::new();
    (&words[dll], &imports).hash(&mut hasher);
    let name = format!("imports{:016x}", hasher.finish());
    work.write("imports.def", imports);
    words[definitions] = "imports.def".into();
    words[prefix] = name.clone().into();
    let destination = std::mem::replace(&mut words[library], name.clone().into());
    work.run("x86_64-w64-mingw32-dlltool").args(words).text()?;
    Ok(fs::write(destination, work.read(&name))?)
}
