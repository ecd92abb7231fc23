//! The linker of Xcode 15 and later, as far as its stand-in `tests/kit/ld_prime.py` can show.

use fastrand::Rng;
use testkit::Linker::Ld64;
use testkit::{Fixture, Installation, Run, Target, Work, emulate, repository, seeds, tools};

use super::random::{dtrace, lto_flags, pseudo, some_of, sources};
use crate::{ARM64, PROBELINK, Product};

const TARGETS: [Target; 2] = [ARM64, Target("x86_64")];

/// The ways in which it may treat a site that is a jump, and still link.
const JUMP_HABITS: [&str; 3] = ["", "jumps-stay", "jumps-return"];

/// Writes the stand-in as the program `ld`. The arguments of each link become a line of `runs`.
fn install(work: &Work, habits: &str) {
    let plugin = std::env::current_exe().unwrap().with_file_name("libprobelink_plugin.so");
    let words =
        [repository("tests/kit/ld_prime.py"), tools::ld64(), plugin].map(|path| format!("'{}'", path.display()));
    let log = "[ \"$*\" = -v ] || echo \"$*\" >> \"${0%/*}/runs\"";
    work.script("ld", &format!("{log}\nexec python3 {} '{habits}' \"$@\"", words.join(" ")));
    work.write("runs", "");
}

fn link(work: &Work, habits: &str, target: Target, flags: &str) -> Run {
    install(work, habits);
    work.probelink("link --linker ./ld --").args(Ld64.arguments(target, flags)).words("-Z -o out")
}

fn bare_link(work: &Work, habits: &str, target: Target, flags: &str) -> Run {
    install(work, habits);
    work.run(work.path("ld")).args(Ld64.arguments(target, flags)).words("-Z -o out")
}

/// `check` holds the signature against the image too.
#[track_caller]
fn assert_runs_like(work: &Work, native: &str, case: &str) {
    assert_eq!(emulate(&work.path("out")), native, "{case}");
    work.probelink("check out").ok();
}

#[test]
#[ignore = "needs reference tools"]
fn a_plain_program_keeps_the_linkers_own_image() {
    let fixture = Fixture::named("basic");
    for target in TARGETS {
        for habits in ["", "xcode-15"] {
            let work = Work::default();
            link(&work, habits, target, "").args(fixture.inputs(target)).ok();
            assert_runs_like(&work, &fixture.native_output().unwrap(), habits);
            assert_eq!(work.text("runs").lines().count(), 1);
            let ours = work.read("out");
            bare_link(&work, habits, target, "").args(fixture.inputs(target)).ok();
            assert!(ours == work.read("out"), "{target:?} {habits}");
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn fixtures_run_like_native() {
    for fixture in Fixture::all() {
        let Some(native) = fixture.native_output() else { continue };
        for target in fixture.targets_of(Ld64).into_iter().filter(|target| TARGETS.contains(target)) {
            let work = Work::default();
            link(&work, "", target, fixture.directive("ldflags")).args(fixture.inputs(target)).ok();
            assert_runs_like(&work, &native, &format!("{} for {}", fixture.name(), target.0));
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_jump_returns_whatever_the_linker_makes_of_it() {
    let fixture = Fixture::named("tail-call");
    for target in TARGETS {
        for habits in JUMP_HABITS {
            let work = Work::default();
            link(&work, habits, target, "").args(fixture.inputs(target)).ok();
            assert_runs_like(&work, &fixture.native_output().unwrap(), &format!("{target:?} {habits}"));
        }
        let work = Work::default();
        let bare = bare_link(&work, "jumps-fail", target, "").args(fixture.inputs(target)).finish();
        let ours = link(&work, "jumps-fail", target, "").args(fixture.inputs(target)).finish();
        assert_eq!((bare.code, &ours), (Some(1), &bare));
        assert_eq!(work.names(), ["ld", "runs"]);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn merged_functions_are_linked_again_apart() {
    let fixture = Fixture::named("dedup");
    for target in TARGETS {
        for (habits, keeps_apart) in [("", vec![false]), ("merges", vec![false, true])] {
            let work = Work::default();
            link(&work, habits, target, "").args(fixture.inputs(target)).ok();
            assert_runs_like(&work, &fixture.native_output().unwrap(), habits);
            let runs = work.text("runs");
            assert_eq!(Vec::from_iter(runs.lines().map(|run| run.contains("-no_deduplicate"))), keeps_apart);
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_dylib_has_its_sites_and_its_name() {
    for name in ["basic", "tail-call"] {
        let fixture = Fixture::named(name);
        for target in TARGETS {
            let work = Work::default();
            link(&work, "dylibs-link,jumps-stay", target, "-dylib").args(fixture.inputs(target)).ok();
            work.probelink("check out").ok();
            assert_eq!(work.sites("out").len(), fixture.sites(), "{name}");
            assert_eq!(work.run("llvm-otool-22").words("-D out").ok(), "out:\nout\n");
        }
    }
}

/// If such a dylib links at all, its sites call its header.
#[test]
#[ignore = "needs reference tools"]
fn the_users_own_no_dtrace_dof_fails_as_it_does_bare_or_gives_no_ops() {
    let fixture = Fixture::named("basic");
    for target in TARGETS {
        let work = Work::default();
        link(&work, "", target, "-no_dtrace_dof").args(fixture.inputs(target)).refuses(&["out of range"]);
        link(&work, "dylibs-link", target, "-dylib -no_dtrace_dof").args(fixture.inputs(target)).ok();
        let ours = crate::section(&work.read("out"), "__text").unwrap();
        let of_ld64 = work.run(Ld64.program()).args(Ld64.arguments(target, "-dylib -no_dtrace_dof -o out"));
        of_ld64.args(fixture.inputs(target)).ok();
        assert_eq!(ours.1, crate::section(&work.read("out"), "__text").unwrap().1);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn random_programs_run_like_native() {
    for seed in seeds(8) {
        let random = &mut Rng::with_seed(seed);
        let work = sources(random);
        let native = dtrace::native_output(&work);
        let target = random.choice(TARGETS).unwrap();
        let lto = lto_flags(random);
        let inputs = dtrace::compile(&work, random, target, lto);
        let habits = format!("{},{}", random.choice(JUMP_HABITS).unwrap(), some_of(random, &["merges"]));
        let flags = dtrace::linker_flags(random, Ld64);
        link(&work, &habits, target, &flags).words(inputs).ok();
        assert_runs_like(&work, &native, &format!("seed {seed}, {target:?} {lto:?} {habits} {flags}"));
    }
}

#[test]
#[ignore = "needs reference tools"]
fn pseudo_probes_are_those_of_the_images_functions() {
    for seed in seeds(4) {
        let random = &mut Rng::with_seed(seed);
        let work = pseudo::sources_without_dtrace(random);
        let target = Target(random.choice(["arm64-23", "x86_64-23"]).unwrap());
        pseudo::compile(&work, target, "-fvisibility=hidden", [""; 5]);
        let flags = some_of(random, &["-dead_strip"]);
        link(&work, "", Target(target.base()), &flags).words(pseudo::INPUTS).ok();
        work.probelink("check out").ok();
        let case = format!("seed {seed}, {target:?} {flags}");
        pseudo::has_exact_records(&work, &[], &case);
        pseudo::has_exact_descriptors(&work, &case);
    }
}

/// The script's own Mac cases need a Mac to be traced. Here they are built by its functions, and emulated.
#[test]
#[ignore = "needs reference tools"]
fn the_cases_of_the_smoke_test_are_right() {
    let (installation, work) = (Installation::of(PROBELINK.as_ref()), Work::default());
    install(&work, "merges,jumps-stay");
    // Pseudo probes need clang 23, whose bitcode this ld64 cannot read.
    for (compiler, comparison) in [("clang-22".into(), "!="), (tools::clang23(), "==")] {
        let script =
            format!("import smoke\nfor it in smoke.MAC_CASES:\n if it.name {comparison} 'pseudo': smoke.build(it)");
        let compiler = format!("'{}' -target arm64-apple-macos13 --ld-path=./ld", compiler.display());
        let python = installation.run("python3").env("PYTHONPATH", repository("examples")).args(["-B", "-c", &script]);
        python.env("PROBELINK_CC", compiler).inside(work.path("")).ok();
    }
    for program in ["jump", "merged", "thin-lto", "full-lto", "pseudo"] {
        assert_eq!(emulate(&work.path(program)), "0\nsmoke:first 1\nsmoke:second 2\n0\n", "{program}");
    }
    assert!(work.probelink("check pseudo").ok().contains("pseudo probes"));
    assert_eq!(work.sites("libdylib.dylib"), ["smoke:first probe callee"]);
    assert_eq!(work.sites("dylib"), ["smoke:second probe main"]);
}
