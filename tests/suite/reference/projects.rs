//! Real projects, unchanged, with their own build systems.

use std::collections::BTreeSet;

use testkit::{Installation, Run, Work, emulate, repository, tools};

use crate::{PROBELINK, Product};

/// Builds memcached, in a directory without spaces, which its makefiles need. `launcher` stands before each step.
fn memcached(installation: &Installation, launcher: &str, settings: &[&str]) -> String {
    let directory = installation.path("memcached");
    installation.run("cp").arg("-a").arg(tools::installed("memcached")).arg(&directory).ok();
    let step = |words: &str| installation.run("env").inside(&directory).words(launcher).words(words);
    step("./configure --enable-dtrace --disable-docs --disable-coverage").args(settings).ok();
    step("make -j2 memcached_dtrace.h").ok();
    step("make -j2 memcached").ok();
    directory.join("memcached").to_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs reference tools"]
fn memcached_for_macos() {
    let installation = Installation::of(PROBELINK.as_ref());
    let compiler = "CC=probelink wrap clang -target arm64-apple-macos11";
    let image = memcached(&installation, "", &[compiler, "--host=aarch64-apple-darwin", "ac_cv_c_endian=little"]);
    let verdict = Work::default().probelink("check --require memcached:command-set").arg(&image).ok();
    assert_eq!(verdict, format!("{image}: ok: 31 probes, 59 sites, 1 DOF section\n"));
}

#[test]
#[ignore = "needs reference tools"]
fn gdb_stops_at_a_probe_of_memcached_on_linux() {
    let installation = Installation::for_this_machine(PROBELINK.as_ref());
    let image = memcached(&installation, "probelink run --", &["LDFLAGS=-fuse-ld=lld"]);
    let work = Work::default();
    assert!(work.run("readelf").args(["-p", ".comment", &image]).ok().contains("LLD"));
    work.probelink("check --require memcached:command-set").arg(&image).ok();
    let socket = installation.path("socket");
    let client = format!(
        "import socket, time\nfor _ in range(600):\n  try:\n    s = socket.socket(socket.AF_UNIX); s.connect({socket:?}); break\n  \
         except OSError: time.sleep(0.1)\ns.sendall(b'set greeting 0 0 5\\r\\nhello\\r\\n'); s.recv(99)"
    );
    let mut client = work.run("python3").args(["-c", &client]).0.spawn().unwrap();
    let commands = ["break -probe-stap memcached:command__set", "run", "print *(char *)$_probe_arg1@$_probe_arg2"];
    let gdb = work.run("timeout").words("60 gdb -batch").args(commands.iter().flat_map(|command| ["-ex", command]));
    let printed = gdb.args(["--args", &image, "-u", "root", "-a", "777", "-s"]).arg(&socket).ok();
    testkit::wait(&mut client);
    assert!(printed.ends_with("$1 = \"greeting\"\n"), "{printed}");
}

fn usdt_project(version: &str) -> Work {
    let work = Work::default();
    let read = |name: &str| std::fs::read_to_string(repository("tests/projects/usdt").join(name)).unwrap();
    work.write("Cargo.toml", read("Cargo.toml.in").replace("VERSION", version));
    work.write("src/main.rs", read("src/main.rs"));
    work.script("wrapper", "echo \"$CARGO_PKG_NAME\" >> \"$0.log\"; exec \"$@\"");
    work
}

/// Runs the build, and then the program's function in the emulator.
fn fires(work: &Work, cargo: Run, target: &str) {
    let flags = "--cfg flag_was_kept -Clink-arg=-Wl,-dead_strip";
    cargo.args(["--target", target]).inside(work.path("")).env("RUSTFLAGS", flags).ok();
    let image = format!("target/{target}/debug/app");
    assert_eq!(work.sites(&image), ["shop:sale is-enabled main", "shop:sale probe main"]);
    assert_eq!(emulate(&work.path(&image)), "7\nshop:sale 3\n7\n", "{target}");
}

#[test]
#[ignore = "needs reference tools"]
fn usdt_for_one_target_after_the_other() {
    let (installation, work) = (Installation::of(PROBELINK.as_ref()), usdt_project("0.6"));
    work.write(".cargo/config.toml", "build.rustc-wrapper = \"./wrapper\"\n");
    for target in ["aarch64-apple-darwin", "x86_64-apple-darwin", "aarch64-apple-darwin"] {
        fires(&work, installation.run("probelink").words("cargo build"), target);
    }
    let both = installation.run("probelink").words("cargo build --target x86_64-apple-darwin");
    fires(&work, both, "aarch64-apple-darwin");
    assert_eq!(emulate(&work.path("target/x86_64-apple-darwin/debug/app")), "7\nshop:sale 3\n7\n");
    let log = work.text("wrapper.log");
    assert!(log.lines().collect::<BTreeSet<_>>().is_superset(&["usdt-impl", "app"].into()), "{log}");
}

#[test]
#[ignore = "needs reference tools"]
fn the_older_usdt_through_clang_and_zigbuild() {
    let (installation, work) = (Installation::of(PROBELINK.as_ref()), usdt_project("0.5"));
    fires(&work, installation.run("probelink").words("cargo build"), "aarch64-apple-darwin");
    let mut zigbuild = installation.run("probelink").words("cargo zigbuild").env("RUSTC_WRAPPER", work.path("wrapper"));
    zigbuild.0.env_remove("SDKROOT");
    fires(&work, zigbuild, "aarch64-apple-darwin");
    assert!(work.text("wrapper.log").lines().any(|line| line == "app"));
}
