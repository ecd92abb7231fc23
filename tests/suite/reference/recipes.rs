//! Runs the commands of `docs/cross-compiling.md` and `docs/profiles.md` as they stand there.

use testkit::manual::blocks_of;
use testkit::{Installation, Work, files_in, repository, sample};

use crate::reference::random::profile::entry_counts;
use crate::{PROBELINK, Product};

/// Runs the shell block under `heading` in a copy of the example, and checks the image that it makes.
fn follow(heading: &str, image: &str) {
    let blocks = blocks_under("docs/cross-compiling.md", heading);
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    let installation = Installation::of(PROBELINK.as_ref());
    let plugin = std::env::current_exe().unwrap().with_file_name("libprobelink_plugin.so");
    installation.link(&plugin, "lib/libprobelink_plugin.so");
    let shell = installation.run("sh").inside(work.path("")).env("PREFIX", installation.path(""));
    shell.args(["-ec", &blocks[0]]).ok();
    work.probelink("check").arg(image).ok();
    assert!(work.sites(image).iter().any(|site| site.replace("__", "-").starts_with("shop:order-placed probe")));
}

macro_rules! recipes {
    ($($test:ident: $heading:literal makes $image:literal,)*) => {$(
        #[test]
        #[ignore = "needs reference tools"]
        fn $test() {
            follow($heading, $image);
        }
    )*};
}

recipes! {
    clang: "clang" makes "shop",
    cmake: "CMake" makes "build/shop",
    autotools: "autotools" makes "shop",
    cargo: "cargo" makes "app/target/aarch64-apple-darwin/debug/app",
    meson: "Meson" makes "build/shop",
    go: "Go" makes "shop",
    only_the_linker: "Only the linker" makes "shop",
    zig: "zig" makes "shop",
    ld64: "Apple's ld64" makes "shop",
    release: "A release" makes "dist/shop",
    plug_in: "The ld64 plug-in" makes "shop",
}

fn blocks_under(page: &str, heading: &str) -> Vec<String> {
    let blocks = blocks_of(page).into_iter();
    blocks.filter(|block| block.heading == heading && block.language == "sh").map(|block| block.text).collect()
}

/// The last command of `script` builds again, and is repeated to show what clang has made of the profile.
fn entries_after(installation: &Installation, work: &Work, script: &str) -> i64 {
    let script = format!("{script}{}.ll -S -emit-llvm", script.lines().last().unwrap());
    installation.run("sh").inside(work.path("")).args(["-ec", &script]).ok();
    entry_counts(&work.text("faster.ll"))["chain_length"]
}

#[test]
#[ignore = "needs reference tools"]
fn from_a_recording_to_a_rebuild_for_linux() {
    let work = Work::with(files_in(&repository("examples/collatz"), ""));
    let installation = Installation::for_this_machine(PROBELINK.as_ref());
    assert!(entries_after(&installation, &work, &blocks_under("docs/profiles.md", "Linux").concat()) > 0);
    work.probelink("check --require-pseudo-probes faster").ok();
}

#[test]
#[ignore = "needs reference tools"]
fn rustc_takes_a_profile_by_lines() {
    let installation = Installation::for_this_machine(PROBELINK.as_ref());
    installation.run("cp").arg("-R").args(["examples", "docs"].map(repository)).arg(installation.path("")).ok();
    let script = blocks_under("docs/profiles.md", "Rust").concat();
    let folder = installation.path("examples/markdown");
    let printed = installation.run("sh").inside(&folder).args(["-ec", &script]).ok();
    assert!(printed.contains("pulldown_cmark"), "{printed}");
    // LLVM says so of each call that it inlines for the profile's sake.
    let again =
        script.lines().last().unwrap().replace("cargo build --release", "cargo rustc --release -- -Cremark=all");
    let flags = script.lines().next().unwrap();
    let said = installation.run("sh").inside(&folder).args(["-ec", &format!("{flags}\n{again}")]).finish().stderr;
    assert!(said.contains("to match profiling context"), "{}", &said[..said.len().min(2000)]);
}

/// The emulator stands in for the profiler between the two blocks under `heading`.
fn optimise_in_emulator(heading: &str, image: &str, recording: &str) {
    let [build, rebuild] = &blocks_under("docs/profiles.md", heading)[..] else { panic!("{heading}") };
    let work = Work::with(files_in(&repository("examples/collatz"), ""));
    let installation = Installation::of(PROBELINK.as_ref());
    // The emulator finds `main` in the symbol table.
    let with_symbols = build.replace("/subsystem:console", "/subsystem:console -Xlinker /debug:full,symtab");
    installation.run("sh").inside(work.path("")).args(["-ec", &with_symbols]).ok();
    sample(&work, image);
    work.write(recording, work.read("addresses"));
    let entries = entries_after(&installation, &work, &format!("{with_symbols}{rebuild}"));
    // By lines, clang adds 1.
    assert!((299..=300).contains(&entries), "{entries}");
}

#[test]
#[ignore = "needs reference tools"]
fn from_samples_to_a_rebuild_for_macos() {
    optimise_in_emulator("macOS", "collatz", "profile.json.gz");
}

#[test]
#[ignore = "needs reference tools"]
fn from_samples_to_a_rebuild_for_windows() {
    optimise_in_emulator("Windows", "collatz.exe", "profile.json.gz");
}
