//! `probelink check`, and the same rules at the end of a link.

use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, tools};

use crate::{ARM64, Product};

#[test]
fn require_catches_a_build_that_went_round_probelink() {
    let work = Work::with(Fixture::named("basic").inputs(ARM64));
    work.link(RustLld, ARM64, "main.o").ok();
    work.run(RustLld.program()).args(RustLld.arguments(ARM64, "main.o -o bare")).ok();
    work.probelink(
        "check out --require shop --require queue:pop --require shop:order-placed --require shop:order__placed",
    )
    .ok();
    work.probelink("check out --require sho").refuses(&["out: it lacks the required provider sho"]);
    work.probelink("check out --require shop --require shop:pop").refuses(&["required probe shop:pop"]);
    assert_eq!(work.probelink("check out --require shop:").finish().code, Some(2));

    let finished = work.probelink("check bare missing out --require shop").finish();
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), "out: ok: 2 probes, 3 sites, 2 DOF sections\n"));
    assert!(finished.stderr.contains("bare: it lacks") && finished.stderr.contains("missing: "), "{finished:?}");
}

#[test]
fn link_says_what_check_would_say() {
    let work = Work::with(Fixture::named("too-much").inputs(ARM64));
    let said = work.link(RustLld, ARM64, "main.o").finish().stderr;
    assert!(said.contains("17 DOF sections") && said.contains("first 5 arguments of e:wide"), "{said}");
    assert_eq!(said, work.probelink("check out").finish().stderr);
}

#[test]
fn the_pseudo_probes_of_a_bare_link_fail() {
    let cases = [
        ("elf", "ld.lld", "--gc-sections -e entry -o out", &["unused pseudo-probe descriptors: 2"][..]),
        (
            "coff",
            "lld-link",
            "/opt:ref /debug:dwarf /entry:entry /subsystem:console /out:out",
            &["and no descriptor: 5"],
        ),
        (
            "arm64-23",
            "ld64.lld",
            "-arch arm64 -platform_version macos 11 11 -dead_strip -e _entry -o out",
            &[
                "a function that is not in the image: 1",
                "a copy that is not in the image: 1",
                "repeated pseudo-probe descriptors: 2",
            ],
        ),
    ];
    for (target, linker, flags, problems) in cases {
        let work = Work::with(Fixture::named("pseudo").inputs(Target(target)));
        work.run(tools::rust_lld(linker)).words("main.o other.o").words(flags).ok();
        work.probelink("check out").refuses(problems);
        let link = |options| {
            work.probelink("link --linker")
                .arg(tools::rust_lld(linker))
                .words(options)
                .words("-- main.o other.o")
                .words(flags)
        };
        link("").ok();
        assert!(work.probelink("check out").ok().contains(" pseudo probes"));
        assert!(!link("--keep-unused-descriptors").finish().stderr.contains("probelink"));
        work.probelink("check out").refuses(&["unused pseudo-probe descriptors"]);
        work.probelink("check out --keep-unused-descriptors").ok();
    }
}
