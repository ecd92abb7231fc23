//! The packages of `cargo xtask dist --all`. The judge of another host's program is the Linux one.

mod packages;
mod windows;

use std::path::{Path, PathBuf};

use testkit::{Work, files_in};

use crate::PROBELINK;

fn dist() -> PathBuf {
    Path::new(PROBELINK).ancestors().nth(2).unwrap().join("dist")
}

/// The package whose name ends so.
fn package(ending: &str) -> PathBuf {
    files_in(&dist(), ending).pop().expect("`cargo xtask dist --all --quick` makes the packages")
}

/// A directory with the files of an archive.
fn unpacked(ending: &str) -> Work {
    let work = Work::default();
    if ending.ends_with(".zip") {
        work.run("unzip").arg(package(ending)).ok();
        work.run("sh").args(["-c", "mv probelink-*/* ."]).ok();
    } else {
        work.run("tar").words("--strip-components=1 -xf").arg(package(ending)).ok();
    }
    work
}
