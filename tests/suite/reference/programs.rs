//! A linked program does in an emulator what its native build does.

use std::fmt::Write;

use fastrand::Rng;
use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Fixture, Linker, Target, Work, emulate, name_of, repository, seeds};

use crate::{Product, section};

fn runs_like_native(fixture: &Fixture, linker: Linker) {
    let Some(wanted) = fixture.native_output() else { return };
    for target in fixture.targets_of(linker) {
        let (work, case) = (Work::default(), format!("{} for {} by {linker:?}", fixture.name(), target.0));
        work.link_fixture(fixture, linker, target).ok();
        assert_eq!(emulate(&work.path("out")), wanted, "{case}");
        work.probelink("check out").ok();
        assert!(
            fixture.directive("sites").parse().ok().is_none_or(|count: usize| count == work.sites("out").len()),
            "{case}"
        );
    }
}

#[test]
#[ignore = "needs reference tools"]
fn fixtures_through_lld() {
    Fixture::all().iter().for_each(|fixture| runs_like_native(fixture, Lld));
}

#[test]
#[ignore = "needs reference tools"]
fn fixtures_through_ld64() {
    Fixture::all().iter().for_each(|fixture| runs_like_native(fixture, Ld64));
}

#[test]
#[ignore = "needs reference tools"]
fn fixtures_through_zig() {
    Fixture::all().iter().for_each(|fixture| runs_like_native(fixture, Zig));
}

/// The values are those that the source puts in r0 before each branch that is taken.
#[test]
#[ignore = "needs reference tools"]
fn every_form_of_arm_branch() {
    let (work, arm) = (Work::with(Fixture::named("arm-branches").inputs(Target("arm"))), Target("arm"));
    work.link(Ld64, arm, "main.o").ok();
    let fired: String = [1, 2, 3, 4, 5, 7, 8].map(|value| format!("shop:sale {value}\n")).concat();
    assert_eq!(emulate(&work.path("out")), format!("20\n{fired}21\n"));
    work.probelink("apply main.o -o patched.o").ok();
    work.run(Ld64.program()).args(Ld64.arguments(arm, "patched.o")).ok();
    assert_eq!(emulate(&work.path("a.out")), "20\n20\n");
}

#[test]
#[ignore = "needs reference tools"]
fn apply_gives_ld64s_own_code_and_keeps_jumps_right() {
    for fixture in Fixture::all().iter().filter(|fixture| !fixture.name().contains("lto")) {
        let Some(native) = fixture.native_output() else { continue };
        for target in fixture.targets_of(Ld64) {
            let (work, inputs) = (Work::default(), fixture.inputs(target));
            inputs.iter().for_each(|input| _ = work.probelink("apply").arg(input).args(["-o", &name_of(input)]).ok());
            let ld64 = |flags| {
                work.run(Ld64.program()).args(Ld64.arguments(target, fixture.directive("ldflags"))).words(flags)
            };
            ld64("-o ours").args(inputs.iter().map(|input| name_of(input))).ok();
            assert_eq!(
                emulate(&work.path("ours")).lines().next(),
                native.lines().next(),
                "{} for {}",
                fixture.name(),
                target.0
            );
            if inputs.iter().all(|input| !work.probelink("list").arg(input).ok().contains("(jump)")) {
                ld64("-no_dtrace_dof -o theirs").args(&inputs).ok();
                let [ours, theirs] = ["ours", "theirs"].map(|image| section(&work.read(image), "__text").unwrap());
                assert_eq!(ours, theirs, "{} for {}", fixture.name(), target.0);
            }
        }
    }
}

/// A function calls only later ones. Copies of a weak function do the same by different code.
fn random_program(random: &mut Rng) -> [(&'static str, String); 4] {
    let flags = format!(
        "// cflags: {}\n// ldflags: {}\n",
        random.choice(["-O0", "-O2", "-Os", "-Oz"]).unwrap(),
        random.choice(["", "-dead_strip"]).unwrap()
    );
    let mut files =
        ["main.c", "other.c", "libone.c", "libtwo.c"].map(|name| (name, format!("{flags}#include \"probe.h\"\n")));
    let count = random.usize(4..12);
    let probe = |random: &mut Rng| {
        format!("{}, {}", random.choice(["shop", "queue"]).unwrap(), random.choice(["a", "b__c", "d"]).unwrap())
    };
    for (index, (_, text)) in files.iter_mut().enumerate() {
        (0..count)
            .for_each(|callee| writeln!(text, "__attribute__((visibility(\"hidden\"))) int f{callee}(int);").unwrap());
        writeln!(
            text,
            "__attribute__((noinline)) static int own(int n) {{ FIRE({}, n + {index}); return n + 1; }}",
            probe(random)
        )
        .unwrap();
        writeln!(
            text,
            "__attribute__((noinline)) static void last(int n) {{ REFER(shop); CALL(shop, tail, n * {index}); }}"
        )
        .unwrap();
    }
    for function in 0..count {
        let is_weak = random.u8(..3) == 0;
        let mut body = String::new();
        for _ in 0..random.usize(1..5) {
            body += &match random.u8(..if is_weak { 4 } else { 6 }) {
                0 => format!("FIRE({}, n);", probe(random)),
                1 => format!("if (ON({})) n += {};", probe(random), random.u8(1..)),
                2 | 3 => random
                    .choice(function + 1..count)
                    .map_or(String::new(), |callee| format!("n = f{callee}(n + 1) & 1023;")),
                4 => "n = own(n);".to_owned(),
                _ => "last(n);".to_owned(),
            };
        }
        let home = random.usize(..4);
        let copies = [(home, ""), ((home + random.usize(1..4)) % 4, "optnone")];
        for (file, attribute) in &copies[..1 + usize::from(is_weak)] {
            let weak = if is_weak { "weak," } else { "" };
            writeln!(
                files[*file].1,
                "__attribute__(({weak} {attribute})) KEEP int f{function}(int n) {{ {body} return n; }}"
            )
            .unwrap();
        }
    }
    writeln!(
        files[0].1,
        "int main(int n) {{ FIRE(shop, start, n); n = f0(n); return f{}(n); }}",
        random.usize(..count)
    )
    .unwrap();
    files
}

#[test]
#[ignore = "needs reference tools"]
fn random_programs_through_each_linker() {
    for seed in seeds(6) {
        let work = Work::with([repository("tests/fixtures/probe.h")]);
        let name = format!("seed-{seed}");
        random_program(&mut Rng::with_seed(seed))
            .iter()
            .for_each(|(file, text)| work.write(&format!("{name}/{file}"), text));
        let fixture = Fixture::at(&work.path(&name));
        fixture.targets().into_iter().for_each(|target| fixture.compile(target).unwrap());
        fixture.record_native_run().unwrap();
        assert!(fixture.native_output().unwrap().contains("shop:start 1"));
        [Lld, Ld64, Zig].into_iter().for_each(|linker| runs_like_native(&fixture, linker));
    }
}
