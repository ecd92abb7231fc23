//! Runs the examples.

use probelink_query::{Image, OpenOptions};
use testkit::{Fixture, Target, Work, emulate, repository, run};

/// The programs that need neither an archive nor anything of a linker but weak definitions.
fn programs() -> impl Iterator<Item = Fixture> {
    ["basic", "conditional-jump", "outliner", "same-name", "similar-names", "tail-call", "weak"]
        .into_iter()
        .map(Fixture::named)
}

fn link(fixture: &Fixture) -> Work {
    let work = Work::default();
    work.run(env!("CARGO_BIN_EXE_mini-linker")).arg("out").args(fixture.inputs(Target("arm64"))).ok();
    work
}

#[test]
fn mini_linker_writes_images_that_pass_the_check() {
    for fixture in programs() {
        let work = link(&fixture);
        let report = Image::open(&work.path("out"), &OpenOptions::default()).unwrap().check().unwrap();
        assert_eq!(report.verdict.findings, [], "{}", fixture.name());
        assert!(
            fixture
                .directive("sites")
                .parse()
                .map_or(!report.sites.is_empty(), |count: usize| count == report.sites.len())
        );
    }
}

#[test]
#[ignore = "needs reference tools"]
fn mini_linker_programs_do_what_their_native_builds_do() {
    for fixture in programs() {
        assert_eq!(Some(emulate(&link(&fixture).path("out"))), fixture.native_output(), "{}", fixture.name());
    }
}

/// The bytes are llvm-mc's for `li a0, 0`, `nop` and `j 0xff0`.
#[test]
fn custom_host_patches_and_describes_its_own_instruction_set() {
    let printed = run(env!("CARGO_BIN_EXE_custom-host")).arg(repository("examples/custom-host/program.txt")).ok();
    let wanted = [
        "0x1000: 13 05 00 00",
        "0x1008: 13 00 00 00",
        "0x1010: 6f 00 10 7f",
        "done in finish is at 0x2000",
        "request in serve is at 0x1008",
        "request in serve is at 0x1000",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), wanted);
}
