//! A linked program does in an emulator what its native build does.

use testkit::Linker::{Ld64, Lld, OlderLld, Zig};
use testkit::{Fixture, Linker, Target, Work, emulate, name_of};

use crate::{Product, section};

fn runs_like_native(fixture: &Fixture, linker: Linker) {
    let Some(wanted) = fixture.native_output() else { return };
    for target in fixture.targets_of(linker) {
        let (work, case) = (Work::default(), format!("{} for {} by {linker:?}", fixture.name(), target.0));
        work.link_fixture(fixture, linker, target).ok();
        assert_eq!(emulate(&work.path("out")), wanted, "{case}");
        work.probelink("check out").ok();
        assert_eq!(work.sites("out").len(), fixture.sites(), "{case}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn fixtures_through_lld() {
    Fixture::all().iter().for_each(|fixture| runs_like_native(fixture, Lld));
}

/// An older lld cannot read the fixtures' bitcode.
#[test]
#[ignore = "needs reference tools"]
fn fixtures_through_older_llds() {
    for fixture in Fixture::all().iter().filter(|fixture| !fixture.directive("cflags").contains("-flto")) {
        for version in [16, 17, 19] {
            runs_like_native(fixture, OlderLld(version));
        }
    }
    let work = Work::default();
    work.link_fixture(&Fixture::named("basic"), OlderLld(15), Target("arm64")).refuses(&["lld 16 is the oldest"]);
    assert_eq!(work.names(), [""; 0]);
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

/// The identifier in an image's code directory, and the three fields about its executable segment.
fn signed_as(image: &[u8]) -> Option<(String, Vec<u8>)> {
    let directory = &image[image.windows(4).rposition(|magic| magic == [0xfa, 0xde, 0x0c, 0x02])?..];
    let start = u32::from_be_bytes(directory[20..24].try_into().unwrap()) as usize;
    let identifier = directory[start..].split(|&byte| byte == 0).next().unwrap();
    Some((String::from_utf8_lossy(identifier).into_owned(), directory[64..88].to_vec()))
}

#[test]
#[ignore = "needs reference tools"]
fn images_are_signed_as_the_bare_linker_signs_them() {
    let arm64 = Target("arm64");
    let work = Work::with(Fixture::named("basic").inputs(arm64));
    for flags in [
        "",
        "-final_output a/final",
        "-dylib -install_name /usr/lib/libx.dylib",
        "-dylib -dylib_install_name @rpath/y -final_output final",
        "-dylib -final_output a/final",
        "-bundle",
        "-adhoc_codesign",
        "-no_adhoc_codesign",
    ] {
        for (linker, to_pass_over_probes) in [(Lld, ""), (Ld64, "-no_dtrace_dof")] {
            let bare = work.run(linker.program()).args(linker.arguments(arm64, flags));
            bare.words(to_pass_over_probes).words("main.o -o out").ok();
            let wanted = signed_as(&work.read("out"));
            assert_eq!(wanted.is_none(), flags == "-no_adhoc_codesign");
            work.link(linker, arm64, flags).arg("main.o").ok();
            assert_eq!(signed_as(&work.read("out")), wanted, "{linker:?} {flags}");
            work.probelink("check out").ok();
        }
    }
}
