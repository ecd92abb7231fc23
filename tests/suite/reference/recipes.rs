//! Runs the commands of `docs/recipes.md` as they stand there.

use std::os::unix::fs::symlink;
use std::path::Path;

use testkit::{Work, files_in, repository, tools};

use crate::{PROBELINK, Product};

/// Runs the shell block under `heading` in a copy of the example, and checks the image that it makes.
fn follow(heading: &str, image: &str) {
    let page = std::fs::read_to_string(repository("docs/recipes.md")).unwrap();
    let block =
        |heading: &str| page.split(&format!("\n## {heading}\n")).nth(1)?.split("```sh\n").nth(1)?.split("```").next();
    // Build systems and `LD_PRELOAD` split some paths at spaces, so these are in a plain folder.
    let (work, plain) = (Work::with(files_in(&repository("examples/shop"), "")), tempfile::tempdir().unwrap());
    let [bin, sdk, lib] = ["bin", "sdk", "lib"].map(|name| plain.path().join(name));
    work.probelink("install-names").arg(&bin).ok();
    let place = |from: &Path, to: &Path| {
        std::fs::create_dir_all(to.parent().unwrap()).and_then(|()| symlink(from, to)).unwrap()
    };
    place(PROBELINK.as_ref(), &bin.join("probelink"));
    place(&tools::zig(), &bin.join("zig"));
    place(&tools::ld64(), &bin.join("arm64-apple-darwin-ld"));
    place(&tools::installed("rust-cross/bin/rustc"), &bin.join("rustc"));
    ["clang", "ld64.lld"].iter().for_each(|name| place(format!("/usr/bin/{name}-22").as_ref(), &bin.join(name)));
    place(&tools::macos_headers(), &sdk.join("usr/include"));
    for name in ["System", "c", "m", "iconv"] {
        place(&tools::installed("zig/lib/zig/libc/darwin/libSystem.tbd"), &sdk.join(format!("usr/lib/lib{name}.tbd")));
    }
    place(
        &std::env::current_exe().unwrap().with_file_name("libprobelink_plugin.so"),
        &lib.join("libprobelink_plugin.so"),
    );

    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let mut shell = work
        .run("sh")
        .args(["-ec", block(heading).unwrap()])
        .env("PATH", path)
        .env("SDK", sdk)
        .env("PREFIX", plain.path());
    shell.0.env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS").env_remove("RUSTC");
    shell.ok();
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
    zig: "zig" makes "shop",
    ld64: "Apple's ld64" makes "shop",
    plug_in: "The ld64 plug-in" makes "shop",
}
