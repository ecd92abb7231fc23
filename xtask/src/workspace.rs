//! cargo and its build directory.

use std::path::PathBuf;

use testkit::{Run, repository, run};

/// cargo, at the root of the repository.
pub(crate) fn cargo(words: &str) -> Run {
    run(std::env::var_os("CARGO").unwrap_or("cargo".into())).inside(repository("")).words(words)
}

/// A path in cargo's build directory.
pub(crate) fn built(path: &str) -> PathBuf {
    repository("").join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())).join(path)
}

/// The release build of the program.
pub(crate) fn probelink(words: &str) -> Run {
    run(built("release/probelink")).words(words)
}
