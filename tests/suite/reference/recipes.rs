//! Runs the commands of `docs/recipes.md` as they stand there.

use testkit::{Installation, Work, files_in, repository};

use crate::{PROBELINK, Product};

/// Runs the shell block under `heading` in a copy of the example, and checks the image that it makes.
fn follow(heading: &str, image: &str) {
    let page = std::fs::read_to_string(repository("docs/recipes.md")).unwrap();
    let block =
        |heading: &str| page.split(&format!("\n## {heading}\n")).nth(1)?.split("```sh\n").nth(1)?.split("```").next();
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    let installation = Installation::of(PROBELINK.as_ref());
    let plugin = std::env::current_exe().unwrap().with_file_name("libprobelink_plugin.so");
    installation.link(&plugin, "lib/libprobelink_plugin.so");
    let shell = installation.run("sh").inside(work.path("")).env("PREFIX", installation.path(""));
    shell.args(["-ec", block(heading).unwrap()]).ok();
    work.probelink("check").arg(image).ok();
    assert!(work.sites(image).iter().any(|site| site.starts_with("shop:order-placed probe")));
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
