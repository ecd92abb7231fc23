//! Runs the commands of `docs/cross-compiling.md` and `docs/profiles.md` as they stand there.

use testkit::{Installation, Work, files_in, repository, sample, tools};

use crate::reference::random::profile::entry_counts;
use crate::{PROBELINK, Product};

/// Runs the shell block under `heading` in a copy of the example, and checks the image that it makes.
fn follow(heading: &str, image: &str) {
    let page = std::fs::read_to_string(repository("docs/cross-compiling.md")).unwrap();
    let block =
        |heading: &str| page.split(&format!("\n## {heading}\n")).nth(1)?.split("```sh\n").nth(1)?.split("```").next();
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    let installation = Installation::of(PROBELINK.as_ref());
    let plugin = std::env::current_exe().unwrap().with_file_name("libprobelink_plugin.so");
    installation.link(&plugin, "lib/libprobelink_plugin.so");
    let shell = installation.run("sh").inside(work.path("")).env("PREFIX", installation.path(""));
    shell.args(["-ec", block(heading).unwrap()]).ok();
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

/// Runs the shell blocks under `heading` in `docs/profiles.md`. Between two, the emulator samples `image`.
fn optimise(heading: &str, image: &str) {
    let page = std::fs::read_to_string(repository("docs/profiles.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let blocks: Vec<&str> = section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let work = Work::with(files_in(&repository("examples/collatz"), ""));
    let installation = Installation::of(PROBELINK.as_ref());
    installation.link(&tools::clang23(), "bin/clang-23");
    let shell = |script: &str| installation.run("sh").inside(work.path("")).args(["-ec", script]).ok();
    if let [build, _] = blocks[..] {
        // The emulator finds `main` in the symbol table.
        shell(&build.replace("/entry:main", "/debug:symtab,/entry:main"));
        sample(&work, image);
        work.write("samples", work.read("addresses"));
    }
    // The last command builds again, and is repeated to show what the compiler has made of the profile.
    let script = blocks.concat();
    shell(&format!("{script}{}.ll -S -emit-llvm", script.lines().last().unwrap()));
    let text = work.text("faster.ll");
    let entries = entry_counts(&text)["chain_length"];
    assert!(if blocks.len() == 2 { entries == 299 } else { entries > 0 }, "{entries}");
    work.probelink("check --require-pseudo-probes faster").ok();
}

#[test]
#[ignore = "needs reference tools"]
fn from_samples_to_a_rebuild_for_linux() {
    optimise("Linux", "collatz");
}

#[test]
#[ignore = "needs reference tools"]
fn from_samples_to_a_rebuild_for_macos() {
    optimise("macOS", "collatz");
}

#[test]
#[ignore = "needs reference tools"]
fn from_samples_to_a_rebuild_for_windows() {
    optimise("Windows", "collatz.exe");
}
