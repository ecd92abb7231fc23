//! `probelink wrap`, `cc` and `c++`.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use testkit::{Installation, Work, emulate, repository, tools};

use crate::{PROBELINK, Product};

const MAIN: &str = "#include \"probe.h\"\nint main(int n) { FIRE(app, go, n); return 5; }\n";

fn project() -> (Installation, Work) {
    let work = Work::with([repository("tests/fixtures/probe.h")]);
    work.write("main.c", MAIN);
    work.write("plain.c", "int main(void) { return 0; }\nvoid __main(void) {}\n");
    (Installation::of(PROBELINK.as_ref()), work)
}

#[test]
#[ignore = "needs reference tools"]
fn what_does_not_link_is_the_bare_compilers() {
    let (installation, work) = project();
    work.write("flags.rsp", "-S plain.c -o -");
    let table =
        ["--version", "-v", "-E plain.c", "-S plain.c -o -", "-c missing.c", "-MM plain.c", "@flags.rsp", "-bogus", ""];
    for compiler in ["/usr/bin/clang-22", "/usr/bin/gcc"] {
        for arguments in table.iter().chain(&["-print-prog-name=ld", "-dumpversion", "missing.o", "-x c - -E"]) {
            let run = |program| installation.run(program).inside(work.path("")).words(arguments).input("int x;");
            let ours = run("probelink-cc").env("PROBELINK_CC", compiler).finish();
            assert_eq!(ours, run(compiler).finish(), "{compiler} {arguments}");
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn every_compiler_gives_a_macos_program_its_probes() {
    let (installation, work) = project();
    work.write("flags.rsp", "main.c -O2 -g -flto=thin");
    for (compiler, arguments) in [
        ("", "cc -target arm64-apple-macos11 main.c"),
        ("", "cc -target x86_64-apple-macos11 @flags.rsp -Xlinker -S"),
        ("clang-22 -target arm64-apple-macos11 '-DWORDS=a b'", "cc main.c -fuse-ld=lld --ld-path=ld64.probelink"),
        ("clang-22 -target arm64-apple-macos11", "cc main.c -mlinker-version=956 --ld-path=arm64-apple-darwin-ld"),
        ("zig", "cc -target aarch64-macos -O1 main.c"),
        ("zig cc -target x86_64-macos", "cc -O1 main.c"),
    ] {
        let command = installation.run("probelink").inside(work.path("")).env("PROBELINK_CC", compiler);
        command.words(arguments).words("-w -fno-stack-protector -o out").ok();
        assert_eq!(emulate(&work.path("out")), "5\napp:go 1\n5\n", "{compiler} {arguments}");
        std::fs::remove_file(work.path("out")).unwrap();
    }
}

#[test]
#[ignore = "needs reference tools"]
fn links_for_linux_and_windows_get_the_pass() {
    let (installation, work) = project();
    work.write("main.cc", "inline int once(int n) { return n * 3; } int dead(int n) { return n; } int main(int n, char **) { return once(n); }");
    for (flags, image) in [
        ("-fuse-ld=lld -Wl,--gc-sections", "out"),
        ("-fuse-ld=bfd -Wl,--gc-sections", "out"),
        ("-target x86_64-windows-msvc -fuse-ld=lld -nostdlib -Wl,/entry:main,/opt:ref,/debug:dwarf", "out.exe"),
    ] {
        let flags = format!("-O1 -fpseudo-probe-for-profiling -ffunction-sections main.cc -o {image} {flags}");
        installation.run("clang++-22").inside(work.path("")).words(&flags).ok();
        assert_eq!(work.probelink("check").arg(image).finish().code, Some(1), "{flags}");
        installation.run("probelink-c++").inside(work.path("")).words(&flags).ok();
        work.probelink("check").arg(image).ok();
    }
}

#[test]
#[ignore = "needs reference tools"]
fn what_is_missing_is_named() {
    let (installation, work) = project();
    let command = || installation.run(PROBELINK).inside(work.path("")).words("cc -target arm64-apple-macos11 main.c");
    command().env("SDKROOT", "").refuses(&["arm64-apple-macos", "SDKROOT", "-isysroot"]);
    command().env("SDKROOT", work.path("")).refuses(&["libSystem.tbd"]);
    command().env("PATH", "").refuses(&["neither clang nor zig", "PROBELINK_CC"]);
    command().env("PROBELINK_CC", "probelink-cc").refuses(&["PROBELINK_CC"]);
    command().env("PROBELINK_CC", PROBELINK).refuses(&["probelink itself"]);
    assert_eq!(work.names(), ["main.c", "plain.c", "probe.h"]);
    command().env("SDKROOT", "").arg("-isysroot").arg(tools::installed("sdk")).arg("-w").ok();
    let linker = command().arg("-print-prog-name=ld").ok();
    assert!(linker.ends_with("/ld64.lld\n"), "{linker}");
}

#[test]
#[ignore = "needs reference tools"]
fn sccache_and_the_users_wrapper_still_see_their_steps() {
    let (installation, work) = project();
    let wrap = |words: &str| {
        let command = installation.run("probelink").inside(work.path("")).arg("wrap").words(words);
        command
            .env("SCCACHE_DIR", work.path("cache"))
            .env("SCCACHE_SERVER_PORT", "47913")
            .env("SCCACHE_IDLE_TIMEOUT", "5")
    };
    let for_macos = "sccache clang-22 -target arm64-apple-macos11 -w -fno-stack-protector";
    // Its server would hold a pipe open.
    let mut server = wrap("sccache --start-server");
    assert!(server.0.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    wrap(for_macos).words("-c main.c").ok();
    wrap(for_macos).words("main.o -o out").ok();
    assert!(wrap("sccache --stop-server").ok().contains("Cache misses (C/C++)"));
    assert_eq!(emulate(&work.path("out")), "5\napp:go 1\n5\n");

    work.script("logged", "basename \"$1\" >> log; exec \"$@\"");
    wrap("gcc -wrapper ./logged plain.c").env("PROBELINK_PROFILE_DIR", "profile").ok();
    assert!(work.text("log") == "cc1\nas\ncollect2\n" && work.path("profile").exists());
}

#[test]
#[ignore = "needs reference tools"]
fn a_signal_ends_the_compiler_and_leaves_nothing() {
    let (_installation, work) = project();
    work.script("ld", "echo > started; exec sleep 600");
    std::fs::create_dir(work.path("tmp")).unwrap();
    work.run("clang-22").words("-c plain.c").ok();
    let mut command = work.probelink("wrap clang-22 --ld-path=./ld -nostdlib plain.o").env("TMPDIR", work.path("tmp"));
    let mut child = command.0.stderr(Stdio::null()).spawn().unwrap();
    while !work.path("started").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    work.run("sh").args(["-c", &format!("kill {}", child.id())]).ok();
    assert_eq!(testkit::wait(&mut child).signal(), Some(15));
    assert_eq!(testkit::files_in(&work.path("tmp"), "").len(), 0);
}

/// CMake records the compiler, its linker and its archiver.
#[test]
#[ignore = "needs reference tools"]
fn cmake_finds_with_the_launcher_what_it_finds_without() {
    let (installation, work) = project();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nadd_executable(plain plain.c)\n";
    work.write("CMakeLists.txt", lists);
    let found = ["", "probelink;wrap"].map(|launcher| {
        _ = std::fs::remove_dir_all(work.path("build"));
        let cmake =
            || installation.run("cmake").inside(work.path("")).env("PROBELINK_PROFILE_DIR", work.path("profile"));
        let configure =
            cmake().words("-B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON");
        configure.env("CC", "clang-22").env("LDFLAGS", "-fuse-ld=lld").env("CMAKE_C_LINKER_LAUNCHER", launcher).ok();
        cmake().words("--build build").ok();
        assert_eq!(work.path("profile").exists(), !launcher.is_empty());
        work.run("sh").args(["-c", "cat build/compile_commands.json build/CMakeFiles/*/CMakeCCompiler.cmake"]).ok()
    });
    assert_eq!(found[0], found[1]);
}
