//! All that is particular to the `usdt` crate.
//!
//! Its macros are built for the host, and choose their back end and their registers by the host's `cfg`. So the host's
//! build of `usdt_impl` gets the `cfg` that it would have on a Mac. The macros then run `dtrace -h`.
//!
//! Nothing tells that build of the target, so `probelink cargo` does, as far as it can tell.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use probelink_files::At;

use crate::output::warn;

pub const PACKAGE: &str = "usdt-impl";
pub const CRATE: &str = "usdt_impl";
/// The variable with the Apple target that the macros are for. It is empty if they are as the host would have them.
pub const TARGET: &str = "PROBELINK_USDT_TARGET";
const KNOWN_VERSIONS: [&str; 2] = ["0.5.", "0.6."];

fn target_of_macros() -> Option<String> {
    env::var(TARGET).ok().filter(|target| !target.is_empty())
}

fn processor_of(target: &str) -> &str {
    target.split('-').next().unwrap_or(target)
}

/// Fails if a build of `usdt` for `target` would get macros for another.
pub fn require_macros_for(target: &str) -> Result<()> {
    let needed = Some(target).filter(|target| target.contains("-apple-")).map(processor_of);
    let made = target_of_macros();
    ensure!(
        cfg!(target_vendor = "apple") && made.is_none() || needed == made.as_deref().map(processor_of),
        "the macros of usdt are not built for {target}; run `probelink cargo` with that one --target"
    );
    Ok(())
}

/// Has cargo build [`CRATE`] again when the target changes. `dependencies` is the makefile that rustc has written.
pub fn depend_on_target(dependencies: &Path) -> Result<()> {
    let value = env::var(TARGET).map_or(String::new(), |target| format!("={target}"));
    let mut file = std::fs::File::options().append(true).open(dependencies).at(dependencies)?;
    Ok(writeln!(file, "\n# env-dep:{TARGET}{value}").at(dependencies)?)
}

/// Changes rustc's `arguments` for the host's build of [`CRATE`], if its macros are to write code for Apple.
pub fn retarget(arguments: &mut Vec<OsString>) -> Result<()> {
    let Some(target) = target_of_macros() else { return Ok(()) };
    let version = env::var("CARGO_PKG_VERSION").context("cargo has not set CARGO_PKG_VERSION")?;
    if !KNOWN_VERSIONS.iter().any(|known| version.starts_with(known)) {
        warn(format_args!(
            "usdt {version} is not a known version, so check the image with `probelink check --require`"
        ));
    }
    for word in arguments.iter_mut().filter(|word| word.as_encoded_bytes().starts_with(b"usdt_backend_")) {
        *word = "usdt_backend_linker".into();
    }
    let processor = processor_of(&target);
    if processor != std::env::consts::ARCH {
        // A `cfg` can be added and not removed, and where both hold, the crate takes arm64's registers.
        ensure!(processor == "aarch64", "usdt cannot make probes for {target} on {}", std::env::consts::ARCH);
        arguments
            .extend(["-Aexplicit_builtin_cfgs_in_flags", "-Aunused", "--cfg=target_arch=\"aarch64\""].map(Into::into));
    }
    Ok(())
}
