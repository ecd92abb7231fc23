//! What needs more than Rust: comparisons with reference tools, and installing as a user would.

use std::path::Path;

use anyhow::{Result, ensure};
use testkit::{Work, files_in, repository, run, tools};

use crate::{built, cargo, dist, header, install};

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

/// The whole product for macOS, and the crates without I/O for Windows.
fn check_other_systems() -> Result<()> {
    let without_io = "-p probelink -p probelink-comdat -p probelink-dtrace -p probelink-formats";
    for (target, packages) in [("aarch64-apple-darwin", ""), ("x86_64-pc-windows-msvc", without_io)] {
        let check =
            cargo("check --locked --target").arg(target).words(packages).arg("--target-dir").arg(built("cross"));
        check.env("RUSTC", tools::installed("rust-cross/bin/rustc")).show()?;
    }
    Ok(())
}

/// A Rust linker that wants only the pass must not pay for the driver.
fn check_lean_pass() -> Result<()> {
    let crates = cargo("tree --locked -p probelink -e normal --prefix none").text()?;
    for heavy in ["rayon ", "sha1 ", "sha2 ", "memmap2 ", "ar_archive_writer "] {
        ensure!(!crates.contains(heavy), "the probelink crate depends on {heavy}");
    }
    Ok(())
}

fn lint_c() -> Result<()> {
    let llvm = format!("-isystem{}", run("llvm-config-22").arg("--includedir").text()?.trim());
    let sources =
        [("examples/lld-host/main.cpp", "c++17"), ("examples/phases/phases.c", "c99"), ("tests/c/repeat.c", "c99")];
    for (source, standard) in sources {
        run("clang-format-22").words("--dry-run -Werror").arg(source).inside(repository("")).show()?;
        let tidy = run("clang-tidy-22").words("--quiet").arg(source).words("-- -Icrates/probelink-c/include");
        tidy.words("-Wall -Wextra").arg(format!("-std={standard}")).arg(&llvm).inside(repository("")).show()?;
    }
    Ok(())
}

fn lint_python() -> Result<()> {
    let tool = |name: &str| run(tools::installed("python-lint/bin").join(name)).inside(repository("tests/kit"));
    tool("ruff").words("check --no-cache dxc.py").show()?;
    tool("ruff").words("format --check --no-cache dxc.py").show()?;
    tool("mypy").words("--strict --cache-dir=/dev/null dxc.py").show()
}

fn lint_go() -> Result<()> {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    crate::real::write_header(&work.path("shop.d"), &work.path("shop.h"))?;
    ensure!(work.run("gofmt").words("-l shop.go").text()?.is_empty(), "shop.go needs gofmt");
    work.run("go").words("vet shop.go").show()
}

pub fn run_all() -> Result<()> {
    install::parts(install::FOR_CI)?;
    header::check()?;
    lint_c()?;
    lint_go()?;
    lint_python()?;
    check_lean_pass()?;
    try_installation(&dist::unpack_with_host()?.join("bin"))?;
    cargo("test --workspace --locked --no-fail-fast --tests -- --ignored").show()?;
    check_other_systems()?;
    cargo("check --locked --manifest-path fuzz/Cargo.toml --target-dir").arg(built("fuzz")).show()?;
    cargo("package --workspace --locked --allow-dirty --exclude xtask --exclude testkit --exclude probelink-examples")
        .show()?;
    check_released_api()?;
    try_cargo_install()
}
