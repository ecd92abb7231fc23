//! Directories of links to this program under the names of others, like the one that ccache has.
//!
//! A hidden file beside each link holds the path of the real program. Build systems record the paths of the links, so a
//! directory is named by a hash of what it stands for, and stays.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use probelink_files::{At, directory_of, has_directory, os, path_of, program_file, write_whole};

use crate::install::link_to_self;
use crate::names::{NAMES, PRIVATE_NAMES};
use crate::tool::own_path;

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// Each kind has a directory of its own, which the real programs of that kind must not find on their PATH: one that is a
/// script, or ccache under a compiler's name, would come back to us for ever.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Compilers, and what launches them.
    Compilers,
    Cargo,
}

/// A program for which a link stands.
pub struct Real {
    pub kind: Kind,
    pub program: PathBuf,
}

impl Kind {
    const ALL: [Self; 2] = [Self::Compilers, Self::Cargo];

    fn prefix(self) -> &'static str {
        match self {
            Self::Compilers => "probelink-compilers-",
            Self::Cargo => "probelink-cargo-",
        }
    }

    pub fn of_directory(directory: &Path) -> Option<Self> {
        let name = directory.file_name()?.as_encoded_bytes();
        Self::ALL.into_iter().find(|kind| name.starts_with(kind.prefix().as_bytes()))
    }

    /// Takes the directories of this kind out of the PATH of `command`.
    pub fn hide_from(self, command: &mut Command) {
        let all = search_path();
        let others = Vec::from_iter(all.iter().filter(|directory| Self::of_directory(directory) != Some(self)));
        // What was split can be joined again.
        if let (true, Ok(path)) = (others.len() < all.len(), env::join_paths(others)) {
            command.env("PATH", path);
        }
    }
}

/// The directories of this process's PATH.
pub fn search_path() -> Vec<PathBuf> {
    env::var_os("PATH").map_or(Vec::new(), |path| env::split_paths(&path).collect())
}

fn record_of(link: &Path) -> PathBuf {
    let name = link.file_name().unwrap_or(link.as_os_str());
    link.with_file_name(OsString::from_iter([".".as_ref(), name, ".path".as_ref()]))
}

/// The program for which `path` stands, if it is one of our links or a symbolic link to one.
pub fn behind(path: &Path) -> Result<Option<Real>> {
    let next = |link: &PathBuf| Some(directory_of(link).join(link.read_link().ok()?));
    for link in std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS) {
        if let Some(kind) = Kind::of_directory(directory_of(&link)) {
            let record = record_of(&link);
            return Ok(Some(Real { kind, program: path_of(&fs::read(&record).at(&record)?).to_owned() }));
        }
    }
    Ok(None)
}

/// The program that a command's first word means, if none of our links is to come between.
pub fn unmasked(word: OsString) -> Result<OsString> {
    let has_links = || search_path().iter().any(|directory| Kind::of_directory(directory).is_some());
    if (has_directory(word.as_ref()) || has_links())
        && let Ok(path) = which::which(&word)
        && let Some(real) = behind(&path)?
    {
        return Ok(real.program.into());
    }
    Ok(word)
}

/// Where the directories are.
fn home() -> Result<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || env::home_dir().filter(|home| home.is_dir()).map(|home| home.join(".local").join("state"));
    let home = named.or_else(usual).context("there is no home directory")?.join("probelink");
    // It has to be part of a search path, which has no way to escape its separator.
    env::join_paths([&home])?;
    Ok(home)
}

/// Makes the links of other directories lead here, if the probelink that made them has since been moved or replaced.
fn adopt_dangling_links(home: &Path) -> Result<()> {
    for directory in home.read_dir().at(home)? {
        let directory = directory.at(home)?.path();
        if Kind::of_directory(&directory).is_none() {
            continue;
        }
        for link in directory.read_dir().at(&directory)? {
            let link = link.at(&directory)?.path();
            if link.is_symlink() && !link.exists() {
                link_to_self(&link)?;
            }
        }
    }
    Ok(())
}

/// Has `fill` complete the directory that `key` stands for. Builds may do so at the same time.
fn directory(prefix: &str, key: impl Hash, fill: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((own_path()?, key));
    let make_in = |home: PathBuf| {
        let directory = home.join(format!("{prefix}{hash:016x}"));
        if !directory.exists() {
            fs::create_dir_all(&directory).at(&directory)?;
            adopt_dangling_links(&home)?;
        }
        fill(&directory).map(|()| directory)
    };
    // A build farm may have no home that can be written.
    home().and_then(make_in).or_else(|_| make_in(tempfile::tempdir()?.keep()))
}

/// A directory with a link for each of `programs`, which are real programs by their names.
pub fn directory_for(kind: Kind, programs: &BTreeMap<OsString, PathBuf>) -> Result<PathBuf> {
    directory(kind.prefix(), programs, |directory| {
        for (name, program) in programs {
            let link = directory.join(name);
            let record = record_of(&link);
            if !record.exists() {
                write_whole(&record, program.as_os_str().as_encoded_bytes())?;
            }
            link_to_self(&link)?;
        }
        Ok(())
    })
}

/// A directory with this program's own other names, such as `dtrace`.
pub fn directory_of_own_names() -> Result<PathBuf> {
    directory("probelink-names-", (), |directory| {
        NAMES.iter().chain(&PRIVATE_NAMES).try_for_each(|(name, _)| link_to_self(&directory.join(program_file(name))))
    })
}

/// The program for which this process stands in, if it was started through one of our links.
pub fn of_this_process(called: &OsStr) -> Result<Option<Real>> {
    if os::program_name(called.as_ref()) == "probelink" {
        return Ok(None);
    }
    behind(&os::started_by_path().context("cannot find this program's own path")?)
}
