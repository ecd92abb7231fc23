//! `probelink link` over the ld64.lld of the Rust toolchain.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, files_in, repository, tools};

use crate::{ARM64, PROBELINK, Product, as_people_save, items, section, text};

const BASIC_SITES: [&str; 3] =
    ["queue:pop probe drain", "shop:order-placed is-enabled price", "shop:order-placed probe price"];

fn basic() -> Work {
    Work::with(Fixture::named("basic").inputs(ARM64))
}

#[test]
fn every_program_links_and_passes_the_check() {
    for fixture in Fixture::all().iter().filter(|fixture| fixture.native_output().is_some()) {
        for target in fixture.targets_of(RustLld) {
            let work = Work::default();
            work.link_fixture(fixture, RustLld, target).ok();
            work.probelink("check out").ok();
            assert_eq!(work.sites("out").len(), fixture.sites(), "{}", fixture.name());
            assert_eq!(work.names(), ["out"]);
        }
    }
}

#[test]
#[should_panic(expected = "there is no directive `stes`")]
fn a_misspelt_directive_fails_its_test() {
    let work = Work::default();
    work.write("main.c", "// stes: 3\n");
    Fixture::at(&work.path(""));
}

#[test]
fn the_first_command_of_the_readme_prints_what_the_readme_shows() {
    let (readme, work) = (std::fs::read_to_string(repository("README.md")).unwrap(), Work::default());
    let command = readme.lines().find_map(|line| line.trim().strip_prefix("cargo run -q -- ")).unwrap();
    std::os::unix::fs::symlink(repository("examples"), work.path("examples")).unwrap();
    let printed = work.probelink(command).ok();
    assert!(printed.contains("shop:order-placed(char *, int)"));
    // Addresses differ between versions of lld.
    assert!(printed.lines().all(|line| readme.contains(line.split_once(' ').unwrap().1.trim())), "{printed}");
}

#[test]
fn the_listing_gives_the_address_of_the_no_op() {
    for (target, no_op) in [("arm64", &[0x1f, 0x20, 0x03, 0xd5][..]), ("x86_64", &[0x90, 0x0f, 0x1f, 0x40, 0x00])] {
        let work = Work::default();
        work.link_fixture(&Fixture::named("dead-strip"), RustLld, Target(target)).ok();
        let (listing, (start, code)) = (work.json("list out"), section(&work.read("out"), "__text").unwrap());
        let [site] = items(&listing["sites"]) else { panic!("{listing}") };
        assert!(code[(site["address"].as_u64().unwrap() - start) as usize..].starts_with(no_op));
        assert_eq!((text(&site["function"]), &site["args"]), ("main", &serde_json::json!(["int"])));
    }
}

#[test]
fn dylibs_bundles_and_stripped_images_keep_their_probes() {
    for flags in [
        "-dylib",
        "-bundle",
        "-x -S",
        "-dead_strip -no_uuid",
        "-no_adhoc_codesign",
        "-order_file order",
        "-fixup_chains",
    ] {
        let work = basic();
        work.write("order", "_main\n_drain\n");
        work.link(RustLld, ARM64, flags).arg("main.o").ok();
        work.probelink("check out").ok();
        assert_eq!(work.sites("out"), BASIC_SITES, "{flags}");
    }
}

#[test]
fn no_dtrace_dof_keeps_jumps_right_and_writes_no_dof() {
    let work = Work::default();
    work.link(RustLld, ARM64, "-no_dtrace_dof").args(Fixture::named("tail-call").inputs(ARM64)).ok();
    assert_eq!(work.sites("out"), [""; 0]);
    assert!(section(&work.read("out"), "__probe_thunks").is_some());
}

#[test]
fn a_link_without_probes_is_the_linkers_own() {
    let work = basic();
    work.probelink("apply main.o -o plain.o").ok();
    work.link(RustLld, ARM64, "").arg("plain.o").ok();
    let ours = work.read("out");
    work.run(RustLld.program()).args(RustLld.arguments(ARM64, "-o out")).arg("plain.o").ok();
    assert!(ours == work.read("out"));
}

#[test]
fn the_output_depends_on_neither_threads_nor_directories() {
    let images = ["1", "7"].map(|threads| {
        let work = Work::with(Fixture::named("thin-lto").inputs(ARM64));
        let link = work.link(RustLld, ARM64, "main.o step.o").env("RAYON_NUM_THREADS", threads);
        link.env("TMPDIR", work.path("")).ok();
        work.read("out")
    });
    assert!(images[0] == images[1]);
}

#[test]
fn the_users_own_side_files_name_the_real_output() {
    let work = Work::with(Fixture::named("thin-lto").inputs(ARM64));
    work.link(RustLld, ARM64, "main.o step.o -map my.map -object_path_lto kept -dependency_info deps").ok();
    assert!(work.text("my.map").starts_with("# Path: out\n"));
    assert!(work.text("deps").contains("@out\0") && !work.text("deps").contains(".probelink"));
    assert!(!files_in(&work.path("kept"), ".o").is_empty());
    assert!(!work.sites("out").is_empty());
}

#[test]
fn lists_of_arguments_work_as_people_save_them() {
    for (flag, clean) in [("@list", "-dead_strip\n'má in.o'\n"), ("-filelist list", "má in.o\n")] {
        for saved in [clean.to_owned()].into_iter().chain(as_people_save(clean)) {
            let work = basic();
            work.write("má in.o", work.read("main.o"));
            work.write("list", &saved);
            work.link(RustLld, ARM64, flag).ok();
            assert_eq!(work.sites("out"), BASIC_SITES, "{saved:?}");
        }
    }
    let work = basic();
    work.write("list", b"\xff\xfem\0a\0i\0n\0");
    work.link(RustLld, ARM64, "@list").refuses(&["list", "UTF-16"]);
    work.write("list", "@list");
    work.link(RustLld, ARM64, "@list").refuses(&["list", "nested"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn paths_may_hold_any_bytes() {
    let (work, name) = (basic(), OsStr::from_bytes(b"a (\xff) \"b\"\n.o"));
    std::fs::rename(work.path("main.o"), work.path("").join(name)).unwrap();
    work.link(RustLld, ARM64, "").arg(name).ok();
    assert_eq!(work.sites("out"), BASIC_SITES);
}

#[test]
fn the_other_names_are_commands() {
    let work = basic();
    work.probelink("install-names bin").ok();
    work.probelink("install-names bin").ok();
    let linker = work.run(work.path("bin/ld64.probelink")).env("PROBELINK_LINKER", RustLld.program());
    linker.args(RustLld.arguments(ARM64, "-v main.o")).ok();
    assert_eq!(work.sites("a.out"), BASIC_SITES);
    work.run(work.path("bin/dtrace")).words("-h -s").arg(repository("examples/shop/shop.d")).ok();
    assert!(work.text("shop.h").contains("SHOP_ORDER_PLACED"));

    work.write("system/dtrace", "another program");
    work.probelink("install-names system").refuses(&["dtrace exists"]);
    assert_eq!(files_in(&work.path("system"), "").len(), 1);
}

#[test]
fn bad_input_gets_one_error_and_no_output() {
    let (work, of) = (basic(), |name, target| Fixture::named(name).inputs(Target(target)));
    work.write("cut.o", &work.read("main.o")[..700]);
    work.write("out", "an older image");
    work.link(RustLld, ARM64, "cut.o").refuses(&["cut.o", "cut or damaged"]);
    work.link(RustLld, ARM64, "").args(of("refused-symbol", "arm64")).refuses(&["main.o", "malformed DTrace symbol"]);
    work.link(RustLld, ARM64, "").args(of("refused-data", "arm64")).refuses(&["main.o", "_table+0x8", "used as data"]);
    work.link(RustLld, ARM64, "main.o").words("-o main.o").refuses(&["both an input and the output"]);
    work.probelink("link -- -arch arm64 main.o").env("PATH", "").env("RUSTC", "").refuses(&["no linker found"]);
    work.probelink("link --linker").args([PROBELINK, "--", "main.o"]).refuses(&["probelink itself"]);
    assert_eq!(work.probelink("link main.o").finish().code, Some(2));
    assert_eq!(
        (work.names(), work.text("out")),
        (["cut.o", "main.o", "out"].map(String::from).to_vec(), "an older image".into())
    );
}

#[test]
fn the_toolchains_linker_is_the_default() {
    let (work, rustc) = (basic(), tools::rust_lld("").join("../../../../../bin/rustc"));
    work.probelink("link --").args(RustLld.arguments(ARM64, "main.o")).env("PATH", "").env("RUSTC", rustc).ok();
    assert_eq!(work.sites("a.out"), BASIC_SITES);
}

#[test]
fn a_versioned_lld_comes_before_that_of_the_toolchain() {
    let work = Work::default();
    for version in [9, 22] {
        work.script(&format!("ld64.lld-{version}"), &format!("echo {version}"));
    }
    let path = std::env::join_paths([work.path(""), tools::rust_lld("").join("../../../../../bin")]).unwrap();
    assert_eq!(work.probelink("link -- -arch arm64 -v").env("PATH", path).ok(), "22\n");
}

#[test]
fn warnings_and_phases_are_reported() {
    let work = Work::with(Fixture::named("two-signatures").inputs(ARM64));
    let messages = work.link(RustLld, ARM64, "main.o other.o").env("RUST_LOG", "debug").finish().stderr;
    for wanted in ["warning: main.o and other.o: provider shop", "scan", "linker", "locate", "fill"] {
        assert!(messages.contains(wanted), "{messages}");
    }
}

#[test]
fn check_finds_what_the_kernel_would_refuse() {
    let work = basic();
    work.link(RustLld, ARM64, "main.o").ok();
    let image = work.read("out");
    let find = |bytes: &[u8]| image.windows(bytes.len()).position(|window| window == bytes).unwrap();
    for (at, problem) in [
        (find(&[0x1f, 0x20, 0x03, 0xd5]), "holds other code"),
        (find(b"\x7fDOF") + 6, "invalid DOF"),
        (0x3f00, "stale"),
    ] {
        let mut changed = image.clone();
        changed[at] ^= 1;
        work.write("changed", changed);
        work.probelink("check changed").refuses(&["changed", problem]);
    }
    work.write("notes.txt", "text");
    work.probelink("check notes.txt").refuses(&["notes.txt: not an object, an archive or an image"]);
}

/// The bytes between the load commands and the first section.
fn header_padding(image: &[u8]) -> u64 {
    use object::{Object, ObjectSection};
    const HEADER_SIZE: u64 = 32;
    let commands_size = u32::from_le_bytes(*image[20..].first_chunk().unwrap());
    let file = object::File::parse(image).unwrap();
    let first = file.sections().filter_map(|section| section.file_range()).map(|(start, _)| start).min().unwrap();
    first - HEADER_SIZE - u64::from(commands_size)
}

#[test]
fn signing_leaves_the_padding_that_was_asked_for() {
    let work = basic();
    for flags in ["", "-headerpad 0", "-headerpad 1000", "-headerpad 0x230", "-headerpad_max_install_names"] {
        work.run(RustLld.program()).args(RustLld.arguments(ARM64, flags)).words("main.o -o bare").ok();
        work.link(RustLld, ARM64, flags).arg("main.o").ok();
        assert_eq!(header_padding(&work.read("out")), header_padding(&work.read("bare")), "{flags}");
    }
}
