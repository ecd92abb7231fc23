//! What needs more than Rust: comparisons with reference tools, and installing as a user would.

use std::path::Path;

use anyhow::{Result, ensure};
use testkit::{Work, files_in, repository, run, tools};

use crate::{built, cargo, dist, install};

/// Makes the example's header and image with the programs in `bin`, away from the checkout.
fn try_installation(bin: &Path) -> Result<()> {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    work.run(bin.join("dtrace")).words("-h -s shop.d").text()?;
    ensure!(work.text("shop.h").contains("SHOP_ORDER_PLACED"), "the installed dtrace wrote no probes");
    work.run(bin.join("ld64.probelink"))
        .words("-arch arm64 -platform_version macos 11.0 11.0 shop.o libSystem.tbd")
        .text()?;
    let listing = work.run(bin.join("probelink")).words("list a.out").text()?;
    ensure!(listing.contains("shop:order-placed"), "the installed linker lost the probes:\n{listing}");
    Ok(())
}

fn try_archive() -> Result<()> {
    let work = Work::default();
    work.run("tar").arg("-xzf").arg(dist::archive()?).arg("--strip-components=1").text()?;
    try_installation(&work.path("bin"))
}

/// This installs the last commit, not the working tree.
fn try_cargo_install() -> Result<()> {
    let (work, url) = (Work::default(), format!("file://{}", repository("").display()));
    let install = cargo("install --locked --debug probelink-cli --git").arg(url).arg("--root").arg(work.path(""));
    install.arg("--target-dir").arg(built("install")).show()?;
    run(work.path("bin/probelink")).arg("install-names").show()?;
    try_installation(&work.path("bin"))
}

/// Fails if a program written against the released libraries would no longer compile.
fn check_released_api() -> Result<()> {
    const RELEASED: &str = "42ea880";
    const LIBRARIES: [&str; 7] = ["", "-comdat", "-driver", "-dtrace", "-files", "-formats", "-query"];
    let checker = run(tools::installed("semver-checks/bin/cargo-semver-checks")).inside(repository(""));
    let checker = checker.words("semver-checks --default-features --release-type minor --baseline-rev").arg(RELEASED);
    checker.args(LIBRARIES.map(|name| format!("--package=probelink{name}"))).show()
}

pub fn run_all() -> Result<()> {
    install::parts(install::FOR_CI)?;
    cargo("test --workspace --locked --no-fail-fast --tests -- --ignored").show()?;
    let darwin = cargo("check --locked --target aarch64-apple-darwin --target-dir").arg(built("darwin"));
    darwin.env("RUSTC", tools::installed("rust-darwin/bin/rustc")).show()?;
    cargo("check --locked --manifest-path fuzz/Cargo.toml --target-dir").arg(built("fuzz")).show()?;
    cargo("package --workspace --locked --allow-dirty --exclude xtask --exclude testkit --exclude probelink-examples")
        .show()?;
    check_released_api()?;
    try_archive()?;
    try_cargo_install()
}
