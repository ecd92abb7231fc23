//! What the programs that cargo runs need to know.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) const SETUP: &str = "PROBELINK_CARGO";

/// What the programs that cargo runs need to know. It reaches them through the environment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub target: String,
    /// Whether rustc gets `--target`. If so, a crate without it is for the host.
    pub names_target: bool,
    /// False under cargo-zigbuild, where probelink stands in for zig.
    pub replaces_linker: bool,
    /// The directory with probelink's other names.
    pub programs: PathBuf,
    pub users_wrapper: Option<OsString>,
    pub zig: Option<OsString>,
}

impl Setup {
    pub(crate) fn of_environment() -> Result<Self> {
        Ok(serde_json::from_str(&env::var(SETUP).context("this name is only for `probelink cargo` to run")?)?)
    }

    pub(crate) fn is_for_apple(&self) -> bool {
        self.target.contains("-apple-")
    }
}
