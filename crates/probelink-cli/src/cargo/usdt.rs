//! All that is particular to the `usdt` crate.
//!
//! Its macros are built for the host, and choose their back end and their registers by the host's `cfg`. So the host's
//! build of `usdt_impl` gets the `cfg` that it would have on a Mac. The macros then run `dtrace -h`.

use std::ffi::OsString;

use anyhow::{Result, ensure};

use crate::output::warn;

pub const CRATE: &str = "usdt_impl";
const KNOWN_VERSIONS: [&str; 2] = ["0.5.", "0.6."];

/// Changes rustc's `arguments` for the host's build of [`CRATE`], whose macros are to write code for Apple's `target`.
pub fn retarget(arguments: &mut Vec<OsString>, version: &str, target: &str) -> Result<()> {
    if !KNOWN_VERSIONS.iter().any(|known| version.starts_with(known)) {
        warn(format_args!(
            "usdt {version} is not a known version, so check the image with `probelink check --require`"
        ));
    }
    for word in arguments.iter_mut().filter(|word| word.as_encoded_bytes().starts_with(b"usdt_backend_")) {
        *word = "usdt_backend_linker".into();
    }
    let processor = target.split('-').next().unwrap_or(target);
    if processor != std::env::consts::ARCH {
        // A `cfg` can be added and not removed, and where both hold, the crate takes arm64's registers.
        ensure!(processor == "aarch64", "usdt cannot make probes for {target} on {}", std::env::consts::ARCH);
        arguments
            .extend(["-Aexplicit_builtin_cfgs_in_flags", "-Aunused", "--cfg=target_arch=\"aarch64\""].map(Into::into));
    }
    Ok(())
}
