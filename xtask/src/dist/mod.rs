//! The archives and wheels of a release, in the `dist` directory of the build directory.

pub mod dlltool;
mod host;
mod pack;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use host::{HOSTS, Host};
use testkit::{files_in, name_of, repository, run};
use tree::Tree;

use crate::install;
use crate::workspace::{built, cargo};

/// Builds all that is released, for this machine. Fewer packages would get other features, and so be compiled again.
pub fn build() -> Result<()> {
    cargo("build --release --locked").words(host::PACKAGES).show()
}

/// Gives the archive. `native` is a probelink that runs here.
fn package(host: Host, products: &Path, native: &Path, with_wheel: bool) -> Result<PathBuf> {
    let printed = run(native).arg("--version").text()?;
    let version = printed.split_whitespace().last().context("probelink has no version")?;
    let root = built("dist").join(format!("probelink-{version}-{}", host.label()));
    let tree = Tree { root, version, host, products, native };
    tree.fill()?;
    if with_wheel {
        pack::wheel(&tree)?;
    }
    let archive = pack::archive(&tree)?;
    fs::remove_dir_all(&tree.root)?;
    Ok(archive)
}

/// An archive for machines like this one. It needs only Rust and a C toolchain.
pub fn native() -> Result<PathBuf> {
    build()?;
    package(Host::native()?, &built("release"), &built("release/probelink"), false)
}

/// An archive and a wheel for each of `hosts`, with checksums. It gives the archives.
pub fn portable(hosts: &[Host], is_quick: bool) -> Result<Vec<PathBuf>> {
    install::for_dist()?;
    let mut archives = Vec::new();
    for &host in hosts {
        let products = host.build(if is_quick { "quick" } else { "release" })?;
        archives.push(package(host, &products, &built("debug/probelink"), true)?);
    }
    let packages = [".tar.gz", ".zip", ".whl"].map(|ending| files_in(&built("dist"), ending)).concat();
    let sums = run("sha256sum").args(packages.iter().map(|path| name_of(path))).inside(built("dist")).text()?;
    fs::write(built("dist/SHA256SUMS"), sums)?;
    Ok(archives)
}

/// Unpacks `archive` into `unpacked` in the build directory, and builds `examples/lld-host` against it in `build`
/// there.
pub fn unpack_with_host(archive: &Path) -> Result<PathBuf> {
    let directory = built("unpacked");
    _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory)?;
    run("tar").arg("-xzf").arg(archive).arg("--strip-components=1").inside(&directory).text()?;
    let llvm = run("llvm-config-22").arg("--prefix").text()?;
    let prefixes = format!("-DCMAKE_PREFIX_PATH={};{}", directory.display(), llvm.trim());
    run("cmake")
        .arg("-S")
        .arg(repository("examples/lld-host"))
        .words("-B build")
        .arg(prefixes)
        .inside(&directory)
        .text()?;
    run("cmake").words("--build build --parallel 2 --target lld-host lld-bare").inside(&directory).text()?;
    Ok(directory)
}
