//! Links that no scan can foresee: a script adds the only object with probes, or the linker is one that we do not know.

use testkit::{Installation, Work, run, tools};

use super::profile::records;
use super::random::naming::Family;
use super::uprobes::names_of_notes;
use crate::{PROBELINK, Product, section};

/// How many functions of the image have a site, or for PE a record.
fn functions_with_probes(work: &Work, family: Family) -> usize {
    match family {
        Family::Elf => names_of_notes(work, "start/out").len(),
        Family::MachO => work.sites("start/out").len(),
        Family::Pe => section(&work.read("start/out.exe"), ".pseudo_probe").map_or(0, |it| records(&it.1).len()),
    }
}

#[test]
#[ignore = "needs reference tools"]
fn link_finds_the_object_in_each_format() {
    let wild = tools::wild().display().to_string();
    for (family, linkers) in
        [(Family::Elf, &["ld.lld-22", "mold"][..]), (Family::MachO, &["ld64.lld-22"]), (Family::Pe, &["lld-link-22"])]
    {
        let work = family.project();
        for linker in linkers {
            work.script("start/ld", &format!("exec {linker} \"$@\" probes.o"));
            let command = family.command(family.collecting_flag(), "");
            work.probelink("link --linker ./ld --").words(&command).inside(work.path("start")).ok();
            assert_eq!(functions_with_probes(&work, family), 1, "{linker}");
        }
    }

    // wild keeps the code of every note, and leaves no trace of pseudo probes.
    let work = Family::Elf.project();
    work.script("start/ld", &format!("exec '{wild}' \"$@\" probes.o"));
    work.probelink("link --linker ./ld --").words(&Family::Elf.command("", "")).inside(work.path("start")).ok();
    assert_eq!(records(&section(&work.read("start/out"), ".pseudo_probe").unwrap().1).len(), 2);
}

#[test]
#[ignore = "needs reference tools"]
fn wrap_finds_the_object_and_shows_each_message_once() {
    let work = Family::Elf.project();
    work.script("start/clang", "exec clang-22 \"$@\" probes.o");
    work.write("start/main.c", "int used(int);\nint main(void) { int spare; return used(1); }");
    let words = "./clang -Wall -fuse-ld=lld -Wl,--gc-sections,-z,bogus,--trace-symbol=used main.c -o out";
    let bare = work.run("env").words(words).inside(work.path("start")).finish();
    assert_eq!((bare.stderr.matches("warning: ").count(), functions_with_probes(&work, Family::Elf)), (2, 2));
    let ours = work.probelink("wrap").words(words).inside(work.path("start")).finish();
    assert_eq!((ours.code, &ours.stderr, ours.stdout.lines().count()), (Some(0), &bare.stderr, 2));
    assert_eq!(names_of_notes(&work, "start/out"), ["app:used"]);
}

#[test]
#[ignore = "needs reference tools"]
fn wrap_runs_the_compiler_once_if_nothing_hints_at_probes() {
    let work = Work::default();
    work.script("gcc", "echo \"$*\" >> runs; exec gcc \"$@\"");
    work.write("main.c", "#include <stdio.h>\nint main(void) { return puts(\"\"); }");
    for (words, code) in [("main.c -o out", 0), ("main.c -lmissing", 1)] {
        work.write("runs", "");
        assert_eq!(work.probelink("wrap ./gcc").words(words).finish().code, Some(code));
        assert_eq!(work.text("runs"), format!("{words}\n"));
    }
}

#[test]
#[ignore = "needs reference tools"]
fn cargo_finds_the_object() {
    let work = Family::Elf.project();
    work.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n[workspace]\n");
    work.write("src/main.rs", "extern \"C\" { fn used(n: i32) -> i32; }\nfn main() { unsafe { used(1) }; }\n");
    work.script("cc", "exec cc \"$@\" \"${0%/*}/start/probes.o\"");
    let build = work.probelink("cargo rustc --target-dir target --");
    build.arg(format!("-Clinker={}", work.path("cc").display())).ok();
    assert_eq!(names_of_notes(&work, "target/debug/app"), ["app:used"]);
}

#[test]
#[ignore = "needs reference tools"]
fn ld_probelink_serves_a_compiler() {
    let (installation, work) = (Installation::of(PROBELINK.as_ref()), Family::Elf.project());
    for linker in ["", "mold"] {
        let clang = installation.run("clang").env("PROBELINK_LINKER", linker).inside(work.path("start"));
        clang.words("-fuse-ld=probelink -Wl,--gc-sections main.o probes.o -o out").ok();
        assert_eq!(names_of_notes(&work, "start/out"), ["app:used"], "{linker}");
        let comments = run("readelf").words("-p .comment").arg(work.path("start/out")).ok();
        assert!(comments.contains(if linker.is_empty() { "LLD" } else { linker }), "{comments}");
    }
}

/// A linker that tells no version that we know, and takes only the user's own command.
fn write_unknown_linker(work: &Work, real: &str, command: &str) {
    work.script("start/ld", &format!("[ \"$*\" = '{command}' ] || exit 9\nexec {real} \"$@\""));
}

#[test]
#[ignore = "needs reference tools"]
fn an_unknown_linker_gets_the_users_command_and_its_image_is_mended() {
    for (family, real) in [(Family::Elf, "ld.lld-22"), (Family::Elf, "mold"), (Family::Pe, "lld-link-22")] {
        let work = family.project();
        let command = family.command(family.collecting_flag(), "probes.o");
        write_unknown_linker(&work, real, &command);
        let finished = work.probelink("link --linker ./ld --").words(&command).inside(work.path("start")).finish();
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""), "{real}");
        assert_eq!(functions_with_probes(&work, family), 1, "{real}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn an_unknown_linker_for_mach_o_links_and_a_warning_names_what_is_missing() {
    let work = Family::MachO.project();
    let command = Family::MachO.command("-dead_strip", "probes.o");
    write_unknown_linker(&work, "ld64.lld-22", &command);
    let finished = work.probelink("link --linker ./ld --").words(&command).inside(work.path("start")).finish();
    assert!(finished.code == Some(0) && finished.stderr.contains("though probes.o has some"), "{finished:?}");
    let ours = work.read("start/out");
    work.run("ld64.lld-22").words(&command).inside(work.path("start")).ok();
    assert!(ours == work.read("start/out"));
}
