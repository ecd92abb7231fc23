//! Seeded programs under random combinations of compiler and linker flags.

mod cargo;
mod compiler;
mod distributed;
pub mod dtrace;
mod firing;
mod flags;
mod layouts;
pub mod naming;
mod notes;
mod nothing_dead;
mod observer;
pub mod profile;
mod program;
pub mod pseudo;
mod recordings;

use fastrand::Rng;
use program::{FILES, Program};
use testkit::{Work, repository, tools};

/// A directory with the sources of a random program.
pub fn sources(random: &mut Rng) -> Work {
    let work = Work::with(["probe.h", "native.c"].map(|name| repository("tests/fixtures").join(name)));
    for (name, text) in FILES.iter().zip(Program::new(random).sources) {
        work.write(&format!("{name}.c"), text);
    }
    work
}

/// Lets a compiler that starts in `work` link with wild under `-Bwild`. gcc does not know that linker by its name.
pub fn add_wild(work: &Work) {
    std::fs::create_dir(work.path("wild")).unwrap();
    std::os::unix::fs::symlink(tools::wild(), work.path("wild/ld")).unwrap();
}

/// Each of `flags`, half of the time.
pub fn some_of(random: &mut Rng, flags: &[&str]) -> String {
    flags.iter().filter(|_| random.bool()).copied().collect::<Vec<_>>().join(" ")
}

/// The LTO flag of each of `FILES`: none, all thin, all full, or mixed.
pub fn lto_flags(random: &mut Rng) -> [&'static str; 5] {
    const MODES: [&str; 3] = ["", "-flto=thin", "-flto"];
    match random.usize(..5) {
        mode @ 0..3 => [MODES[mode]; 5],
        _ => FILES.map(|_| MODES[random.usize(..3)]),
    }
}
