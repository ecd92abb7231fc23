//! What the tests, benchmarks and fixtures of probelink share. It uses none of probelink's code.

pub mod coff;
pub mod elf;
mod fixture;
mod installation;
mod run;
pub mod sites;
mod target;
pub mod tools;
pub mod windows;
mod work;

use std::path::{Path, PathBuf};

pub use fixture::Fixture;
pub use installation::Installation;
pub use run::{Finished, Run, run};
pub use target::{Linker, Target};
pub use work::Work;

/// A path from the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the kit is two folders deep").join(path)
}

/// The entries of `folder` whose names end in `ending`, by name.
pub fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    paths
}

/// The last component of `path`.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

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
