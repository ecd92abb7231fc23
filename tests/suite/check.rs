//! `probelink check`, and the same rules at the end of a link.

use serde_json::Value;
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, files_in, repository, tools};

use crate::{ARM64, Product, as_people_save, items, text};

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
fn a_folder_has_each_image_judged_and_meets_the_requirements_as_a_whole() {
    let work = Work::with(Fixture::named("basic").inputs(ARM64));
    work.link(RustLld, ARM64, "main.o").ok();
    work.run(RustLld.program()).args(RustLld.arguments(ARM64, "main.o -o bare")).ok();
    work.write("root/share/Main.class", b"\xca\xfe\xba\xbe\0\0\0\x3d");
    work.write("root/share/empty", "");
    work.write("root/src/main.o", work.read("main.o"));
    work.probelink("check root").refuses(&["root: it has no image or library"]);

    work.write("root/bin/bare", work.read("bare"));
    work.probelink("check root --require shop").refuses(&["root: it lacks the required provider shop"]);
    work.write("root/lib/deep/out", work.read("out"));
    std::os::unix::fs::symlink("..", work.path("root/lib/loop")).unwrap();
    let printed = work.probelink("check root --require shop").ok();
    let names = Vec::from_iter(printed.lines().map(|line| line.split_once(": ok").unwrap().0));
    assert_eq!(names, ["root/bin/bare", "root/lib/deep/out", "root"]);
    assert!(printed.ends_with("root: ok: 2 probes, 3 sites, 2 DOF sections\n"), "{printed}");

    work.write("root/lib/cut", &work.read("out")[..100]);
    work.probelink("check root").refuses(&["root/lib/cut: "]);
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

/// Each finding of a check that fails, as its kind and its probe.
fn findings(work: &Work, words: &str) -> Vec<String> {
    let finished = work.probelink("check --json").words(words).finish();
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!((finished.code, &report["ok"]), (Some(1), &Value::Bool(false)), "{finished:?}");
    let findings = items(&report["files"]).iter().flat_map(|file| items(&file["findings"]));
    let describe = |finding: &Value| format!("{} {}", text(&finding["kind"]), finding["probe"].as_str().unwrap_or("-"));
    findings.map(describe).collect()
}

#[test]
fn a_provider_file_is_held_against_an_image_an_object_and_a_library() {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    work.link(RustLld, ARM64, "shop.o").ok();
    let object = work.read("shop.o");
    let header = format!("!<arch>\n{:48}{:<10}`\n", "shop.o/", object.len());
    work.write("libshop.a", [header.as_bytes(), &object].concat());
    let declared = work.text("shop.d");
    let changed = declared.replace(", int", ", long").replace("out__of__stock", "sold__out");
    work.write("changed.d", changed + "provider till { probe open(); };");
    for file in ["out", "shop.o", "libshop.a"] {
        for saved in as_people_save(&declared) {
            work.write("saved.d", saved);
            assert!(work.probelink("check --provider saved.d").arg(file).ok().contains("ok: 2 probes, 3 sites"));
        }
        assert_eq!(
            findings(&work, &format!("--provider changed.d --require till --require-pseudo-probes {file}")),
            [
                "missing-provider -",
                "different-arguments shop:order-placed",
                "missing-probe shop:sold-out",
                "missing-probe till:open",
                "no-pseudo-probes -"
            ]
        );
    }
    work.probelink("check --provider changed.d out").refuses(&[
        "out: changed.d declares shop:order-placed(char *, long), and a site passes (char *, int)",
        "out: it lacks till:open(), which changed.d declares",
    ]);
    work.write("empty.d", "");
    work.probelink("check --provider empty.d out").refuses(&["empty.d: it declares no probe"]);
    assert_eq!(findings(&work, "--provider absent.d out"), ["unreadable -"]);
    assert_eq!(findings(&work, "shop.d out"), ["unreadable -"]);
}

#[test]
fn a_probe_that_is_only_tested_does_not_meet_its_declaration() {
    let fixture = Fixture::named("enabled-only");
    let work = Work::with(fixture.inputs(ARM64));
    work.link_fixture(&fixture, RustLld, ARM64).ok();
    let sites = work.sites("out");
    let fires = |name: &str| sites.iter().any(|site| site.starts_with(&format!("{name} probe")));
    let name = sites.iter().map(|site| site.split(' ').next().unwrap()).find(|name| !fires(name)).unwrap();
    let (provider, probe) = name.split_once(':').unwrap();
    work.write("p.d", format!("provider {provider} {{ probe {}(); }};", probe.replace('-', "__")));
    work.probelink("check --provider p.d out").refuses(&["never fires it"]);
}

#[test]
fn objects_of_each_format_show_their_pseudo_probes() {
    for target in Fixture::named("pseudo").targets() {
        let work = Work::with(Fixture::named("pseudo").inputs(target));
        let file = &work.json("check --require-pseudo-probes main.o")["files"][0];
        let listed = items(&work.json("list main.o")["pseudo_probes"]).len();
        assert_eq!((text(&file["type"]), &file["pseudo_probes"]), ("object", &listed.into()), "{}", target.0);
    }
}

#[test]
fn a_pdb_is_known_for_what_it_is() {
    let work = Work::with([repository("tests/pdb/out.pdb")]);
    assert!(work.probelink("check out.pdb").ok().contains("a file of debug information"));
    assert_eq!(findings(&work, "--require shop out.pdb"), ["debug-file -"]);
}

#[test]
fn a_failure_outlives_a_closed_pipe() {
    let work = Work::with(Fixture::named("basic").inputs(ARM64));
    work.link(RustLld, ARM64, "main.o").ok();
    // More than a buffer of output comes before the failure.
    for words in ["out absent".to_owned(), "--json out absent".to_owned(), "out ".repeat(2000) + "absent"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut check = work.probelink("check").words(&words);
        let mut child = check.0.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        assert_eq!(testkit::wait(&mut child).code(), Some(1));
    }
}
