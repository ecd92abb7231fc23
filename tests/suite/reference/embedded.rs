//! The C library as it is in the release archive, and the examples that use it.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use testkit::Linker::Lld;
use testkit::{Fixture, Run, Target, Work, emulate, repository, run, seeds};

use super::random::{dtrace, lto_flags, sources};
use crate::{ARM64, PROBELINK, Product};

/// A path in the unpacked archive, whose `build` directory has `lld-host`.
fn unpacked(path: &str) -> PathBuf {
    let path = Path::new(PROBELINK).ancestors().nth(2).unwrap().join("unpacked").join(path);
    assert!(path.exists(), "{} is missing; `cargo xtask ci` makes it", path.display());
    path
}

/// Links with `lld-host` and with `probelink link`, which must end alike. Returns whether they made an image.
fn both_link(work: &Work, target: Target, flags: &str, inputs: &[PathBuf], case: &str) -> bool {
    let ours = work.link(Lld, target, flags).args(inputs).env("ZERO_AR_DATE", "1").finish();
    let image = (ours.code == Some(0)).then(|| work.read("out"));
    _ = std::fs::remove_file(work.path("out"));
    let host = work.run(unpacked("build/lld-host")).env("PATH", "").env("ZERO_AR_DATE", "1");
    let hosted = host.args(Lld.arguments(target, flags)).words("-o out").args(inputs).finish();
    assert_eq!(hosted.code, ours.code, "{case}: {}", hosted.stderr);
    assert!(std::fs::read(work.path("out")).ok() == image, "{case}: the images differ");
    image.is_some()
}

#[test]
#[ignore = "needs reference tools"]
fn lld_host_links_every_fixture_as_the_command_does() {
    for fixture in Fixture::all() {
        for target in fixture.targets_of(Lld) {
            let (work, case) = (Work::default(), format!("{} for {}", fixture.name(), target.0));
            let linked = both_link(&work, target, fixture.directive("ldflags"), &fixture.inputs(target), &case);
            if let Some(native) = fixture.native_output() {
                assert!(linked, "{case}");
                assert_eq!(emulate(&work.path("out")), native, "{case}");
            }
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn lld_host_links_random_programs_as_the_command_does() {
    for seed in seeds(10) {
        let random = &mut Rng::with_seed(seed);
        let work = sources(random);
        let native = dtrace::native_output(&work);
        for target in [ARM64, Target("x86_64")] {
            let lto = lto_flags(random);
            let inputs: Vec<_> = dtrace::compile(&work, random, target, lto).split(' ').map(PathBuf::from).collect();
            let flags = dtrace::linker_flags(random, Lld);
            let case = format!("seed {seed}, {} {lto:?} {flags}", target.0);
            assert!(both_link(&work, target, &flags, &inputs, &case), "{case}");
            assert_eq!(emulate(&work.path("out")), native, "{case}");
        }
    }
}

/// The C compiler, with the flags of pkg-config after `source`.
fn compile(work: &Work, source: &str) -> Run {
    let flags = run("pkg-config").env("PKG_CONFIG_PATH", unpacked("lib/pkgconfig")).words("--cflags --libs probelink");
    let compiler = work.run("clang-22").words("-std=c99 -pedantic -Wall -Wextra -Werror").arg(repository(source));
    compiler.words(&flags.ok()).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(unpacked("lib"))
}

/// The no-ops are Apple's, and the DOFs are as long as those of a real link.
#[test]
#[ignore = "needs reference tools"]
fn the_example_of_the_phases_gives_patches_and_sections() {
    let work = Work::with([repository("examples/shop/shop.o")]);
    compile(&work, "examples/phases/phases.c").ok();
    let printed = work.run(work.path("a.out")).arg("shop.o").ok();
    let bytes_of = |name: &str| {
        let lines = printed.lines().filter(|line| line.starts_with(name));
        crate::sorted(lines.map(|line| line.rsplit(' ').next().unwrap()))
    };
    assert_eq!(bytes_of("patch "), ["000080d2", "1f2003d5", "1f2003d5"]);
    work.link(Lld, ARM64, "shop.o").ok();
    let (_, linked) = crate::section(&work.read("out"), "__dof_shop").unwrap();
    let [dof] = bytes_of("__dof_shop ")[..] else { panic!("{printed}") };
    assert_eq!((&dof[..8], dof.len()), ("7f444f46", 2 * linked.len()));
    work.write("cut.o", &work.read("shop.o")[..200]);
    work.run(work.path("a.out")).arg("cut.o").refuses(&["cut.o: "]);
}

#[test]
#[ignore = "needs reference tools"]
fn the_libraries_export_the_header_and_nothing_else() {
    let header = std::fs::read_to_string(unpacked("include/probelink.h")).unwrap();
    let code = header.lines().filter(|line| !line.trim_start().starts_with("//"));
    let functions = code.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let declared = crate::sorted(functions.filter(|name| name.starts_with("probelink_")));
    assert!(declared.contains(&"probelink_link"));
    for (library, table) in [("lib/libprobelink.so", "-D"), ("lib/libprobelink.a", "-g")] {
        let listed = run("nm").args([table, "--defined-only", "-j"]).arg(unpacked(library)).ok();
        assert_eq!(crate::sorted(listed.lines()), declared, "{library}");
    }
    assert!(run("readelf").arg("-d").arg(unpacked("lib/libprobelink.so")).ok().contains("[libprobelink.so.0]"));
}

#[test]
#[ignore = "needs reference tools"]
fn a_hundred_links_leak_nothing() {
    let work = Work::default();
    compile(&work, "tests/c/repeat.c").words("-fsanitize=address -o repeat").ok();
    let repeat = |words: &str| work.run(work.path("repeat")).words(words);
    let pseudo = Fixture::named("pseudo").inputs(Target("elf"));
    for links in [
        repeat("1 ld64.lld-22").args(Lld.arguments(ARM64, "-dead_strip")).args(Fixture::named("basic").inputs(ARM64)),
        repeat("5 ld.lld-22 -e main --gc-sections --unresolved-symbols=ignore-all").args(pseudo),
    ] {
        assert_eq!(links.ok(), "0 more files, 1 thread\n");
    }
}
