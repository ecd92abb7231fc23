//! What needs more than Rust: comparisons with reference tools, and installing as a user would.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use testkit::{Work, files_in, manual, repository, run, tools};

use crate::workspace::{built, cargo};
use crate::{dist, header, install, released};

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

/// Runs the README's command in a clone, and so installs the last commit, not the working tree.
fn try_cargo_install() -> Result<()> {
    let work = Work::default();
    work.run("git").words("clone -q").arg(repository("")).arg("clone").show()?;
    let blocks = manual::blocks_of("README.md");
    let block =
        blocks.iter().find(|block| block.text.starts_with("cargo install")).context("the README installs nothing")?;
    let mut install = work.run("sh").args(["-ec", &block.text]).inside(work.path("clone"));
    // Without optimisation it takes a quarter of the time.
    for (setting, value) in [("OPT_LEVEL", "0"), ("LTO", "false"), ("CODEGEN_UNITS", "16")] {
        install = install.env(&format!("CARGO_PROFILE_RELEASE_{setting}"), value);
    }
    // In a directory that it has used before, cargo would take the build of an earlier commit for fresh.
    install.env("CARGO_TARGET_DIR", work.path("build")).env("CARGO_INSTALL_ROOT", work.path("")).show()?;
    run(work.path("bin/probelink")).arg("install-names").show()?;
    try_installation(&work.path("bin"))
}

/// Builds the packages of every host, and unpacks this one's, as the tests of them expect.
fn build_packages() -> Result<PathBuf> {
    dist::unpack_with_host(&dist::portable(&dist::HOSTS, true)?[0])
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
    let sources = [
        ("examples/lld-host/main.cpp", "-std=c++17"),
        ("examples/phases/phases.c", "-std=c99"),
        ("examples/collatz/collatz.c", "-std=c99"),
        ("tests/c/repeat.c", "-std=c99"),
        ("tests/c/replay.c", "-std=c99"),
        ("tests/c/wine_lld.c", "-target x86_64-w64-mingw32 -DSUBCOMMAND=L\"\""),
        ("tests/c/wine_holder.c", "-target x86_64-w64-mingw32"),
        ("tests/c/wine_random.c", "-target x86_64-w64-mingw32"),
        ("tests/c/layout.c", "-DDATA=3 -DZEROS=1 -DGO_SECTION=\".data\" -DSTOP_SECTION=\".data\""),
        ("tests/c/hits.c", "-std=c99"),
        ("tests/c/libbpf_arguments.c", "-std=gnu99"),
        ("tests/c/arguments.bpf.c", "-target bpf -D__TARGET_ARCH_x86 -isystem /usr/include/x86_64-linux-gnu"),
    ];
    for (source, flags) in sources {
        run("clang-format-22").words("--dry-run -Werror").arg(source).inside(repository("")).show()?;
        let tidy = run("clang-tidy-22").words("--quiet").arg(source).words("-- -Icrates/probelink-c/include");
        tidy.words("-Wall -Wextra").words(flags).arg(&llvm).inside(repository("")).show()?;
    }
    Ok(())
}

fn lint_python() -> Result<()> {
    let tool = |name: &str| run(tools::installed("python-lint/bin").join(name)).inside(repository("tests/kit"));
    let sources = "distributor.py dxc.py ld_prime.py sample.py ../../examples/smoke.py";
    tool("ruff").words("check --no-cache --config ruff.toml").words(sources).show()?;
    tool("ruff").words("format --check --no-cache --config ruff.toml").words(sources).show()?;
    tool("mypy").words("--strict --cache-dir=/dev/null").words(sources).show()
}

fn lint_go() -> Result<()> {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    crate::real::write_header(&work.path("shop.d"), &work.path("shop.h"))?;
    ensure!(work.run("gofmt").words("-l shop.go").text()?.is_empty(), "shop.go needs gofmt");
    work.run("go").words("vet shop.go").show()
}

/// The parts of CI, in order. Each can run alone.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Step {
    /// probelink.h is what the Rust says
    Header,
    /// The linters of C, Go, Lua, Starlark and Python
    Lint,
    /// The pass does not depend on what only the driver needs
    LeanPass,
    /// The packages of every host can be built, and this one's archive works
    Archive,
    /// The tests that need reference tools
    Reference,
    /// The tests of linking pass on the release profile, which is what ships
    Release,
    /// The fuzz targets compile
    Fuzzers,
    /// Each crate can be packaged
    Package,
    /// The examples of the last release still compile and run
    ReleasedExamples,
    /// `cargo install` of the last commit works
    CargoInstall,
}

impl Step {
    fn run(self) -> Result<()> {
        match self {
            Self::Header => header::check(),
            Self::Lint => {
                lint_c()?;
                lint_go()?;
                run(tools::installed("actionlint/bin/actionlint")).inside(repository("")).show()?;
                let buildifier = run(tools::installed("buildifier/bin/buildifier"));
                buildifier.words("-mode=check -lint=warn -r").arg(repository("examples/bazel")).show()?;
                run("rustfmt")
                    .words("--check --edition=2024")
                    .args(["rust", "markdown"].map(|name| repository(&format!("examples/{name}/src/main.rs"))))
                    .show()?;
                run("luacheck").arg("--std=lua54").arg(repository("xtask/src/bench/lua")).show()?;
                lint_python()
            }
            Self::LeanPass => check_lean_pass(),
            Self::Archive => try_installation(&build_packages()?.join("bin")),
            Self::Reference => {
                build_packages()?;
                cargo("test --workspace --locked --no-fail-fast --tests -- --ignored").show()
            }
            Self::Release => {
                let tests = "link:: failure:: damage:: pseudo:: programs:: surroundings:: unforeseen:: random::flags::";
                cargo("test --release --locked --test suite -- --include-ignored").words(tests).show()
            }
            Self::Fuzzers => {
                cargo("check --locked --manifest-path fuzz/Cargo.toml --target-dir").arg(built("fuzz")).show()
            }
            Self::Package => {
                let unpublished = "--exclude xtask --exclude testkit --exclude probelink-examples";
                cargo("package --workspace --locked --allow-dirty").words(unpublished).show()
            }
            Self::ReleasedExamples => released::try_examples(),
            Self::CargoInstall => try_cargo_install(),
        }
    }
}

/// With no `steps`, it runs all.
pub fn run_steps(steps: &[Step]) -> Result<()> {
    install::parts(install::FOR_CI)?;
    for &step in if steps.is_empty() { Step::value_variants() } else { steps } {
        let start = Instant::now();
        step.run().with_context(|| format!("step {step:?}"))?;
        eprintln!("step {step:?} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}
