//! The sources of Debian's packages.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use testkit::{Work, files_in, run};

/// Unpacks the upstream source of a Debian package, with private lists so that the system's stay as they are.
pub fn debian_source(package: &str, directory: &Path) -> Result<()> {
    let work = Work::default();
    let sources = fs::read_to_string("/etc/apt/sources.list.d/debian.sources")?;
    work.write("parts/debian.sources", sources.replace("Types: deb\n", "Types: deb-src\n"));
    fs::create_dir_all(work.path("lists/partial"))?;
    let places = [("Etc::SourceParts", "parts"), ("Etc::SourceList", "none"), ("State::Lists", "lists"), ("Cache", "")];
    let options = places.map(|(key, name)| format!("-oDir::{key}={}", work.path(name).display()));
    work.run("apt-get").args(&options).arg("update").text()?;
    // That of the release itself, which changes less often than its security updates.
    let release = run("lsb_release").arg("-cs").text()?;
    let download = work.run("apt-get").args(&options).words("source --download-only --tar-only");
    download.arg(format!("{package}/{}", release.trim())).text()?;
    let upstream = files_in(&work.path(""), "").into_iter().find(|path| path.to_string_lossy().contains(".orig.tar."));
    fs::create_dir_all(directory)?;
    run("tar")
        .arg("-xf")
        .arg(upstream.context("no upstream archive")?)
        .arg("--strip-components=1")
        .inside(directory)
        .show()
}
