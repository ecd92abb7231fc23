//! Runs the targets of `fuzz/` under libFuzzer, on the stable toolchain.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use object::{Object, ObjectSection};
use testkit::perf::Recording;
use testkit::{Fixture, Linker, Target, Work, files_in, name_of, repository, run};

use crate::workspace::{built, cargo};

/// What cargo-fuzz passes, less the sanitizers, which need a nightly compiler and have no `unsafe` to watch here.
const INSTRUMENTATION: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares --cfg=fuzzing";

fn read_all(paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<Vec<u8>>> {
    Ok(paths.into_iter().map(fs::read).collect::<Result<_, _>>()?)
}

fn fixture_files() -> Result<Vec<Vec<u8>>> {
    let directories =
        Fixture::all().into_iter().flat_map(|fixture| files_in(&fixture.directory, "")).filter(|path| path.is_dir());
    read_all(directories.flat_map(|directory| files_in(&directory, "")).filter(|path| !name_of(path).ends_with(".txt")))
}

/// Mach-O images with DOF, thunks and pseudo probes.
fn images() -> Result<Vec<Vec<u8>>> {
    let link = |(name, target, flags)| {
        let output = built("fuzz/image");
        let linker = cargo("run -q -- link --").args(Linker::RustLld.arguments(Target("x86_64"), flags));
        linker.args(Fixture::named(name).inputs(Target(target))).arg("-o").arg(&output).text()?;
        Ok(fs::read(output)?)
    };
    [("conditional-jump", "x86_64", "-adhoc_codesign"), ("pseudo", "x86_64-23", "-e _entry")]
        .into_iter()
        .map(link)
        .collect()
}

/// Small ELF libraries that need each kind of repair.
fn unrepaired_images() -> Result<Vec<Vec<u8>>> {
    let work = Work::with([repository("tests/c/layout.c")]);
    let mut images = Vec::new();
    for (section, linker) in [(".probes", "lld"), (".bss", "lld"), (".data", "mold")] {
        let build = work.run("clang-22").words("-O1 -fPIC -shared -nostdlib -ffunction-sections -DDATA=3 -DZEROS=1");
        let build = build.words(&format!("-DGO_SECTION=\"{section}\" -DSTOP_SECTION=\"{section}\" -fuse-ld={linker}"));
        // mold 1.10 aborts if it is to keep these relocations.
        let relocations = if linker == "lld" { "-Wl,--emit-relocs" } else { "" };
        build.words(relocations).words("-Wl,--gc-sections layout.c -o image").text()?;
        images.push(work.read("image"));
    }
    Ok(images)
}

/// A file and a pipe, with branch stacks.
fn perf_recordings() -> Result<Vec<Vec<u8>>> {
    let mut recording = Recording::new(&unrepaired_images()?[0], "/image", 0x10000);
    recording.add(&[[0x1810, 0x1820], [0x1830, 0x1800], [0x1810, 0x1820]]);
    Ok(vec![recording.as_file(), recording.as_pipe()])
}

fn shaders() -> Result<Vec<Vec<u8>>> {
    let directory = repository("tests/shaders/built");
    let mut files = read_all(files_in(&directory, ".dxil"))?;
    // The container in a PDB has the sources, and the compiler writes it into adjacent blocks.
    for pdb in read_all(files_in(&directory, ".pdb"))? {
        files.extend(pdb.windows(4).position(|window| window == b"DXBC").map(|start| pdb[start..].to_vec()));
    }
    Ok(files)
}

fn sections(files: &[Vec<u8>], name: &str) -> Vec<Vec<u8>> {
    let of = |bytes: &Vec<u8>| Some(object::File::parse(&**bytes).ok()?.section_by_name(name)?.data().ok()?.to_vec());
    files.iter().filter_map(of).collect()
}

/// The inputs from which a target starts: its own, and those of the tests that it can read.
fn seeds(target: &str) -> Result<Vec<Vec<u8>>> {
    let own = files_in(&repository("fuzz/seeds"), "").into_iter().filter(|path| name_of(path).starts_with(target));
    let shared = match target {
        "provider" => read_all(files_in(&repository("tests/vectors/header"), ".d"))?,
        "object" => fixture_files()?,
        "image" => [fixture_files()?, images()?, shaders()?].concat(),
        "shader" => [shaders()?, read_all(Fixture::named("thin-lto").inputs(Target("arm64")))?].concat(),
        "repair" => unrepaired_images()?,
        "samples" => perf_recordings()?,
        "dof" => sections(&images()?, "__dof_shop"),
        "pseudo" => sections(&fixture_files()?, "__probes"),
        _ => Vec::new(),
    };
    Ok([read_all(own)?, shared].concat())
}

pub fn run_targets(chosen: &[String], seconds: u32) -> Result<()> {
    let all: Vec<String> =
        files_in(&repository("fuzz/src/bin"), ".rs").iter().map(|path| name_of(&path.with_extension(""))).collect();
    ensure!(chosen.iter().all(|name| all.contains(name)), "the targets are: {}", all.join(", "));
    // Naming the host keeps the flags away from build scripts.
    let host = run("rustc").words("--print host-tuple").text()?.trim().to_owned();
    let build = cargo("build --release --manifest-path fuzz/Cargo.toml --target")
        .arg(&host)
        .arg("--target-dir")
        .arg(built("fuzz"));
    build.env("RUSTFLAGS", INSTRUMENTATION).show()?;
    for target in if chosen.is_empty() { &all } else { chosen } {
        let corpus = built("fuzz/corpus").join(target);
        fs::create_dir_all(&corpus)?;
        for (index, seed) in seeds(target)?.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed)?;
        }
        run(built("fuzz").join(&host).join("release").join(target))
            .words("-timeout=5 -rss_limit_mb=1024 -verbosity=0 -print_final_stats=1")
            .arg(format!("-max_total_time={seconds}"))
            .arg(format!("-artifact_prefix={}/{target}-", built("fuzz").display()))
            .arg(corpus)
            .show()?;
    }
    Ok(())
}
