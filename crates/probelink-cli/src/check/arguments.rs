//! The flags of `probelink check`.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Mach-O, ELF or PE images, objects or static libraries, or folders of them
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
    /// Check only this slice of a universal file
    #[arg(long)]
    pub arch: Option<String>,
    /// Fail unless every slice has this provider, or this probe of it
    #[arg(long, value_name = "PROVIDER[:PROBE]", value_parser = Required::parse)]
    pub require: Vec<Required>,
    /// Fail unless every slice has each probe of this provider file, with its argument types
    #[arg(long, value_name = "FILE")]
    pub provider: Vec<PathBuf>,
    /// Run the C preprocessor on provider files, as `dtrace -C` does
    #[arg(short = 'C', requires = "provider")]
    pub preprocess: bool,
    /// For the preprocessor: a directory of headers
    #[arg(short = 'I', value_name = "DIR", requires = "preprocess")]
    pub include: Vec<OsString>,
    /// For the preprocessor: a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", requires = "preprocess")]
    pub define: Vec<OsString>,
    /// Fail unless every slice has pseudo probes
    #[arg(long)]
    pub require_pseudo_probes: bool,
    /// The pseudo-probe streams that `link --profile-dir` wrote, if they are in neither the image nor its dSYM
    #[arg(long, value_name = "DIR", requires = "require_pseudo_probes")]
    pub profile_dir: Option<PathBuf>,
    /// Accept pseudo-probe descriptors that no record mentions
    #[arg(long)]
    pub keep_unused_descriptors: bool,
    /// Accept arguments of Linux probes that only some tracers can read
    #[arg(long)]
    pub allow_unreadable_arguments: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone)]
pub struct Required {
    pub provider: String,
    pub probe: Option<String>,
}

impl Required {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (provider, probe) = text.split_once(':').map_or((text, None), |(provider, probe)| (provider, Some(probe)));
        if provider.is_empty() || probe.is_some_and(|probe| probe.is_empty() || probe.contains(':')) {
            return Err("it is neither PROVIDER nor PROVIDER:PROBE");
        }
        Ok(Self { provider: provider.to_owned(), probe: probe.map(str::to_owned) })
    }
}

impl fmt::Display for Required {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.probe {
            Some(probe) => write!(f, "probe {}:{probe}", self.provider),
            None => write!(f, "provider {}", self.provider),
        }
    }
}
