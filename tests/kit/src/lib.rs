//! What the tests, benchmarks and fixtures of probelink share. It uses none of probelink's code.

pub mod coff;
pub mod elf;
mod fixture;
mod installation;
pub mod manual;
mod paths;
pub mod perf;
mod run;
mod sample;
pub mod sites;
mod target;
pub mod tools;
pub mod windows;
mod work;

use std::path::Path;

pub use fixture::Fixture;
pub use installation::Installation;
pub use run::{Finished, Run, run, wait};
pub use sample::{sample, spread_samples};
pub use target::{Linker, Target};
pub use work::Work;

pub use crate::paths::{files_in, name_of, repository};

/// The seeds of a randomised test: `usual` of them, or what `PROBELINK_SEEDS` says as `COUNT` or `FIRST..END`.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("PROBELINK_SEEDS") else { return 0..usual };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("PROBELINK_SEEDS is COUNT or FIRST..END");
    number(first)..number(end)
}

/// What `main(1)` of a Mach-O image does in an emulator, with its probes off and then on, as `native.c` prints it.
pub fn emulate(image: &Path) -> String {
    run(tools::python()).arg(repository("tests/kit/emulate.py")).arg(image).ok()
}
