//! Flags that several commands share, and the opening of their inputs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use probelink_files::At;
use probelink_formats::macho::Cpu;
use probelink_formats::{FileKind, fat};
use probelink_query::{Image, OpenOptions};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum HashConflicts {
    /// Keep both descriptors
    Allow,
    /// Keep both, and say so
    Warn,
    /// Fail
    Deny,
}

#[derive(Args)]
pub struct PassFlags {
    /// Keep one copy of every pseudo-probe descriptor, even if no live record mentions it
    #[arg(long, env = "PROBELINK_KEEP_UNUSED_DESCRIPTORS", value_parser = clap::builder::FalseyValueParser::new())]
    keep_unused_descriptors: bool,
    /// What to do when one function has descriptors with two hashes
    #[arg(long, env = "PROBELINK_HASH_CONFLICTS", value_name = "ACTION", default_value = "allow")]
    pub hash_conflicts: HashConflicts,
}

impl PassFlags {
    pub fn options(&self) -> probelink::Options {
        let mut options = probelink::Options::default();
        options.keep_unused_descriptors = self.keep_unused_descriptors;
        options.deny_hash_conflicts = self.hash_conflicts == HashConflicts::Deny;
        options
    }
}

#[derive(Args, Default, Clone)]
pub struct ImageFlags {
    /// The slice of a universal file, such as arm64
    #[arg(long, global = true)]
    pub arch: Option<String>,
    /// The slice of any file that turns out to be universal
    #[arg(long, global = true, value_name = "ARCH")]
    pub default_arch: Option<String>,
    /// The dSYM, if it is not beside the image
    #[arg(long, global = true, alias = "dsym-hint")]
    pub dsym: Option<PathBuf>,
    /// The PDB of a Windows image or a shader, or its directory, if it is not beside the image
    #[arg(long, global = true)]
    pub pdb: Option<PathBuf>,
    /// The package of split DWARF, if it is not beside the image
    #[arg(long, global = true)]
    pub dwp: Option<PathBuf>,
    /// A directory of separate debug files [default: /usr/lib/debug]
    #[arg(long, global = true, alias = "fallback-debug-path", value_name = "DIR")]
    pub debug_file_directory: Vec<PathBuf>,
    /// The pseudo-probe streams that `link --profile-dir` wrote, if they are in neither the image nor its dSYM
    #[arg(long, global = true, value_name = "DIR")]
    pub profile_dir: Option<PathBuf>,
}

impl ImageFlags {
    pub fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::default();
        options.arch = self.arch.clone();
        options.default_arch = self.default_arch.clone();
        options.dsym = self.dsym.clone();
        options.pdb = self.pdb.clone();
        options.dwp = self.dwp.clone();
        options.debug_folders = self.debug_file_directory.clone();
        options.profile_dir = self.profile_dir.clone();
        options
    }

    pub fn open(&self, path: &Path) -> Result<Image, probelink_query::Error> {
        Image::open(path, &self.options())
    }
}

/// A thin file, or the slices of a universal one with their names: all of them, or the one for `arch`.
pub fn slices<'a>(path: &Path, bytes: &'a [u8], arch: Option<&str>) -> Result<Vec<(Option<String>, &'a [u8])>> {
    if FileKind::of(bytes) != FileKind::Fat {
        return Ok(vec![(None, bytes)]);
    }
    let mut slices = fat::slices(bytes).at(path)?;
    if let Some(arch) = arch {
        let chosen = Cpu::from_name(arch).and_then(|cpu| fat::choose(&slices, cpu));
        slices = vec![chosen.with_context(|| format!("{}: it has no slice for {arch}", path.display()))?];
    }
    if slices.is_empty() {
        bail!("{}: a universal file with no slices", path.display());
    }
    Ok(slices.iter().map(|slice| (Some(slice.cpu.to_string()), slice.bytes)).collect())
}

pub fn refuse_overwrite(input: &Path, output: &Path) -> Result<()> {
    if input.is_file() && output.is_file() && same_file::is_same_file(input, output).at(output)? {
        bail!("{} is both the input and the output", output.display());
    }
    Ok(())
}
