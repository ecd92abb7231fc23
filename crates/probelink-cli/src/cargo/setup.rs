//! What the programs that cargo runs need to know.

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::names::CARGO_SETUP;

/// It reaches them through the environment.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub users_wrapper: Option<OsString>,
    pub users_rustdoc: Option<OsString>,
}

impl Setup {
    /// It is empty if a build script has cleared the variable for a cargo of its own.
    pub(crate) fn of_environment() -> Result<Self> {
        let text = env::var_os(CARGO_SETUP);
        Ok(text.map_or(Ok(Self::default()), |text| serde_json::from_slice(text.as_encoded_bytes()))?)
    }
}
