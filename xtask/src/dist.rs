//! The release archive.

use std::env::consts::{ARCH, DLL_SUFFIX, OS};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use testkit::{repository, run};

use crate::{built, cargo};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/probelink"),
    ("zsh", "zsh/site-functions/_probelink"),
    ("fish", "fish/vendor_completions.d/probelink.fish"),
];

pub fn archive() -> Result<PathBuf> {
    cargo("build --release --locked -p probelink-cli -p probelink-plugin").show()?;
    let program = built("release/probelink");
    let version = run(&program).arg("--version").text()?.trim().replace(' ', "-");
    let (name, plugin) = (format!("{version}-{ARCH}-{OS}"), format!("libprobelink_plugin{DLL_SUFFIX}"));
    let root = built("dist").join(&name);
    _ = fs::remove_dir_all(&root);
    let place = |path: &str| {
        let path = root.join(path);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        anyhow::Ok(path)
    };
    fs::copy(&program, place("bin/probelink")?)?;
    run(root.join("bin/probelink")).arg("install-names").text()?;
    fs::copy(built("release").join(&plugin), place(&format!("lib/{plugin}"))?)?;
    fs::copy(repository("crates/probelink-plugin/include/probelink_plugin.h"), place("include/probelink_plugin.h")?)?;
    fs::write(place("share/man/man1/probelink.1")?, run(&program).arg("manual").text()?)?;
    for (shell, path) in COMPLETIONS {
        fs::write(place(&format!("share/{path}"))?, run(&program).args(["completions", shell]).text()?)?;
    }
    run("cp").words("-R README.md LICENSE-MIT LICENSE-APACHE docs").arg(&root).inside(repository("")).text()?;
    run("cp").arg("-R").arg(repository("examples/shop")).arg(place("examples/shop")?).text()?;
    let archive = built("dist").join(format!("{name}.tar.gz"));
    run("tar").arg("-czf").arg(&archive).arg(name).inside(built("dist")).text()?;
    Ok(archive)
}
