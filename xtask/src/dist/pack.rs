//! Archives and wheels. Neither holds a time, an owner or an order that depends on the machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testkit::{Work, name_of, repository, run, tools};

use crate::dist::host::System;
use crate::dist::tree::Tree;

/// The first day that a zip file can hold, in seconds since 1970.
const EPOCH: &str = "315532800";

fn normalise(directory: &Path) -> Result<()> {
    run("chmod").words("-R u=rwX,go=rX").arg(directory).text()?;
    let touch = run("find").arg(directory).words("-exec touch -h -t 198001010000 {} +");
    touch.env("TZ", "UTC").text().map(drop)
}

/// Packs the tree into a file beside it.
pub fn archive(tree: &Tree) -> Result<PathBuf> {
    normalise(&tree.root)?;
    let parent = tree.root.parent().context("no directory")?;
    let is_zip = tree.host.system == System::Windows;
    let archive = tree.root.with_added_extension(if is_zip { "zip" } else { "tar.gz" });
    _ = fs::remove_file(&archive);
    let listing = run("find").arg(name_of(&tree.root)).inside(parent).text()?;
    let mut names = Vec::from_iter(listing.lines());
    names.sort_unstable();
    let packer = match is_zip {
        true => run("zip").words("-q -X -@").arg(&archive),
        // Apple's tar takes these flags too. GNU's has gzip read a pipe, which has no time.
        false => {
            run("tar").words("--no-recursion --owner=0 --group=0 --numeric-owner -czf").arg(&archive).words("-T -")
        }
    };
    packer.input(names.join("\n") + "\n").env("TZ", "UTC").inside(parent).text()?;
    Ok(archive)
}

/// A wheel whose one script is the program. `wheel pack` adds its list of files.
pub fn wheel(tree: &Tree) -> Result<()> {
    let (work, version, program) = (Work::default(), tree.version, tree.host.program());
    let script = format!("wheel/probelink-{version}.data/scripts/{program}");
    work.write(&script, "");
    fs::copy(tree.products.join(program), work.path(&script))?;
    let describe = |name: &str, text: String| work.write(&format!("wheel/probelink-{version}.dist-info/{name}"), text);
    let readme = fs::read_to_string(repository("README.md"))?;
    describe(
        "METADATA",
        format!(
            "Metadata-Version: 2.4\nName: probelink\nVersion: {version}\nSummary: A linker pass for probes\n\
             License-Expression: {}\nLicense-File: LICENSE-MIT\nLicense-File: LICENSE-APACHE\n\
             Description-Content-Type: text/markdown\n\n{readme}",
            env!("CARGO_PKG_LICENSE")
        ),
    );
    describe(
        "WHEEL",
        format!(
            "Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: py3-none-{}\n",
            tree.host.wheel_tag
        ),
    );
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        describe(&format!("licenses/{licence}"), fs::read_to_string(repository(licence))?);
    }
    normalise(&work.path("wheel"))?;
    let pack = work.run(tools::installed("wheel/bin/python")).words("-m wheel pack wheel --dest-dir");
    pack.arg(tree.root.parent().context("no directory")?).env("SOURCE_DATE_EPOCH", EPOCH).text().map(drop)
}
