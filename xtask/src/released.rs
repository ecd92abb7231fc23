//! The promise to users: a program that follows the manual of the last release keeps working.
//!
//! The examples of that release stand for such programs. They are built against today's libraries, and run.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use testkit::{Fixture, Linker, Target, Work, emulate, repository, run};

use crate::dist;
use crate::workspace::{built, cargo};

const RELEASED_COMMIT: &str = "20697df";
const ARM64: Target = Target("arm64");

/// Needs the unpacked archive of the step `Archive`, and builds it if that has not run.
pub fn try_examples() -> Result<()> {
    let work = Work::default();
    let archive = run("git").words("archive -o").arg(work.path("examples.tar")).args([RELEASED_COMMIT, "examples"]);
    archive.inside(repository("")).text()?;
    work.run("tar").words("-xf examples.tar").text()?;
    try_rust_examples(&work)?;

    let mut prefix = built("unpacked");
    if !prefix.exists() {
        prefix = dist::unpack_with_host(&dist::native()?)?;
    }
    try_phases(&work, &prefix)?;
    try_lld_host(&work, &prefix)
}

/// Requires that `image`, linked from `fixture`, does in the emulator what its native build does.
fn require_native_behaviour(fixture: &Fixture, image: &Path, example: &str) -> Result<()> {
    let printed = emulate(image);
    ensure!(Some(&printed) == fixture.native_output().as_ref(), "the image of {example} printed:\n{printed}");
    Ok(())
}

/// Builds the Rust examples as a workspace of their own, whose `probelink` is the one of this checkout.
fn build_rust_examples(work: &Work) -> Result<PathBuf> {
    let released = run("git").args(["show", &format!("{RELEASED_COMMIT}:Cargo.toml")]).inside(repository("")).text()?;
    let (_, settings) = released.split_at(released.find("[workspace.package]").unwrap_or(0));
    let settings = settings.replace("path = \"", &format!("path = \"{}/", repository("").display()));
    work.write("Cargo.toml", format!("[workspace]\nresolver = \"3\"\nmembers = [\"examples\"]\n\n{settings}"));
    work.write("Cargo.lock", std::fs::read(repository("Cargo.lock"))?);
    let directory = built("released");
    cargo("build --bins --manifest-path").arg(work.path("Cargo.toml")).arg("--target-dir").arg(&directory).show()?;
    Ok(directory.join("debug"))
}

fn try_rust_examples(work: &Work) -> Result<()> {
    let programs = build_rust_examples(work)?;
    let fixture = Fixture::named("tail-call");
    work.run(programs.join("mini-linker")).arg("mini").args(fixture.inputs(ARM64)).text()?;
    require_native_behaviour(&fixture, &work.path("mini"), "mini-linker")?;

    let printed = work.run(programs.join("custom-host")).arg("examples/custom-host/program.txt").text()?;
    ensure!(printed.contains("request in serve is at 0x1008"), "custom-host printed:\n{printed}");
    Ok(())
}

fn try_phases(work: &Work, prefix: &Path) -> Result<()> {
    let compiler = work.run("clang-22").words("-std=c99 -Werror examples/phases/phases.c -o phases -lprobelink");
    compiler.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib")).text()?;
    let phases = work.run(work.path("phases")).env("LD_LIBRARY_PATH", prefix.join("lib"));
    let printed = phases.arg("examples/shop/shop.o").text()?;
    // The second is arm64's no-op.
    ensure!(printed.contains("__dof_shop") && printed.contains("1f2003d5"), "phases printed:\n{printed}");
    Ok(())
}

fn try_lld_host(work: &Work, prefix: &Path) -> Result<()> {
    let llvm = run("llvm-config-22").arg("--prefix").text()?;
    let prefixes = format!("-DCMAKE_PREFIX_PATH={};{}", prefix.display(), llvm.trim());
    work.run("cmake").words("-S examples/lld-host -B build").arg(prefixes).text()?;
    work.run("cmake").words("--build build --target lld-host").text()?;
    let fixture = Fixture::named("thin-lto");
    let host = work.run(work.path("build/lld-host")).args(Linker::Lld.arguments(ARM64, "-o hosted"));
    host.args(fixture.inputs(ARM64)).text()?;
    require_native_behaviour(&fixture, &work.path("hosted"), "lld-host")
}
