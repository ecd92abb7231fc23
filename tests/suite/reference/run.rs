//! `probelink run`

use std::os::unix::process::ExitStatusExt;

use testkit::{files_in, repository, tools};

use crate::PROBELINK;
use crate::reference::toolchain::{BARE, LLD, Project, WITH_PASS};

#[test]
#[ignore = "needs reference tools"]
fn it_serves_each_name_of_a_compiler_and_no_other() {
    let project = Project::new();
    project.installation.link(&tools::zig(), "bin/zig");
    assert_eq!(project.link("gcc"), BARE);
    for compiler in ["cc", "c++", "gcc", "g++", "clang", "clang++-22", "x86_64-linux-gnu-gcc-12", "/usr/bin/gcc"] {
        assert_eq!(project.link(&format!("probelink run -- {compiler}")), WITH_PASS, "{compiler}");
    }
    project.command("probelink run zig cc -Wl,--gc-sections main.o probes.o -o zigged").ok();
    assert_eq!(project.notes("zigged"), WITH_PASS);
    for question in ["gcc --version", "clang -print-prog-name=ld", "zig version", "ccache --version", "cargo -V"] {
        assert_eq!(project.command("probelink run --").words(question).ok(), project.command(question).ok());
    }
    // configure must not find a compiler that is not there.
    let found = project.command("probelink run -- which clang++ clang-99 dtrace").finish().stdout;
    assert!(found.lines().count() == 1 && found.contains("probelink-names-"), "{found}");
}

#[test]
#[ignore = "needs reference tools"]
fn it_ends_as_the_command_does() {
    let project = Project::new();
    let status = |script: &str| project.command("probelink run -- sh -c").arg(script).0.status().unwrap();
    assert_eq!(status("exit 42").code(), Some(42));
    assert_eq!(status("kill -TERM $$").signal(), Some(15));
    assert_eq!(project.command("probelink run -- cat").input("text").ok(), "text");
    project.command("probelink run -- no-such-build").refuses(&["cannot run no-such-build"]);
    let homeless = "-u XDG_STATE_HOME HOME=/proc/nowhere TMPDIR=. probelink run -- gcc";
    assert_eq!(project.link(homeless), WITH_PASS);
}

#[test]
#[ignore = "needs reference tools"]
fn a_link_gets_the_pass_once() {
    let project = Project::new();
    project.work.script("bin/mycc", "exec gcc \"$@\"");
    project.work.script("bin/ours", "exec probelink wrap clang \"$@\"");
    project.work.script("own/ld.lld", "exec probelink link --linker ld.lld-22 -- \"$@\"");
    for compiler in [
        "probelink run -- probelink run -- gcc",
        "probelink run -- probelink wrap gcc",
        "probelink run -- probelink cc",
        "probelink run -- mycc",
        "probelink run -- probelink wrap mycc",
        "probelink run -- probelink wrap ours",
        "probelink run -- gcc -Bown",
        "probelink run -- clang -Bown",
        "probelink run -- ccache gcc",
    ] {
        let command = project.command("RUST_LOG=probelink_driver::link=debug CCACHE_DIR=cache").words(compiler);
        let log = command.words(LLD).words("main.o probes.o -o out").finish().stderr;
        assert_eq!(log.matches("linker=").count(), 1, "{compiler}: {log}");
        assert_eq!(project.notes("out"), WITH_PASS, "{compiler}");
    }
    // Under a compiler's name, ccache runs the next program of that name on the PATH.
    std::os::unix::fs::symlink("/usr/bin/ccache", project.work.path("bin/gcc")).unwrap();
    assert_eq!(project.link("CCACHE_DIR=cache probelink run -- gcc"), WITH_PASS);
}

#[test]
#[ignore = "needs reference tools"]
fn a_path_that_cmake_has_recorded_outlasts_the_run_and_the_installation() {
    let project = Project::new();
    let work = &project.work;
    let description = format!(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_executable(app main.c probes.c)\n\
         target_compile_options(app PRIVATE -ffunction-sections)\ntarget_link_options(app PRIVATE {LLD})\n"
    );
    work.write("CMakeLists.txt", description);
    work.run("cp").args([PROBELINK, "probelink"]).ok();
    project.command("./probelink run -- cmake -B build").ok();
    let rebuild = |launcher: &str| {
        project.command(launcher).words("cmake --build build --clean-first").ok();
        assert_eq!(project.notes("build/app"), WITH_PASS, "{launcher}");
    };
    rebuild("");
    // The recorded path still means the compiler that CMake has tested.
    work.script("bin/cc", "exit 1");
    rebuild("./probelink run --");
    std::fs::remove_file(work.path("probelink")).unwrap();
    rebuild("probelink run --");
}

#[test]
#[ignore = "needs reference tools"]
fn it_says_which_compiler_it_cannot_reach() {
    let project = Project::new();
    project.work.write("Makefile", format!("all:\n\t$(CC) {LLD} main.o probes.o -o out\n"));
    let make = |words: &str| (project.command(words).finish().stderr, project.notes("out"));
    let (said, notes) = make("CC=/usr/bin/gcc probelink run -- make");
    assert_eq!((&*said, notes), ("", WITH_PASS.map(String::from).into()));
    for words in ["probelink run -- make CC=/usr/bin/gcc", "CC=/usr/lib/llvm-22/bin/clang++ probelink run -- make"] {
        let (said, notes) = make(words);
        assert!(said.contains("names a compiler by its path") && notes == BARE, "{words}: {said}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn ccache_never_keeps_the_object_of_another_compiler() {
    let project = Project::new();
    let work = &project.work;
    work.write("value.c", "int value = VALUE;\n");
    let compile = |value: u32, words: &str| {
        // ccache knows a compiler by its size and time.
        work.script("bin/mine-gcc", &format!("exec gcc -DVALUE={value} \"$@\" #{}", "-".repeat(value as usize)));
        let command = project.command("CCACHE_DIR=cache PROBELINK_CC=mine-gcc").words(words);
        command.words("-c value.c -o value.o").ok();
        assert_eq!(crate::section(&work.read("value.o"), ".data").unwrap().1, value.to_le_bytes(), "{words}");
    };
    let through_cache = "probelink run -- ccache mine-gcc";
    for words in ["ccache probelink cc", "probelink run -- /usr/bin/ccache mine-gcc", through_cache] {
        compile(1, words);
        compile(2, words);
    }
    project.command("CCACHE_DIR=cache ccache -z").ok();
    for _ in 0..2 {
        project.command("CCACHE_DIR=cache").words(through_cache).words("-c value.c").ok();
    }
    assert!(project.command("CCACHE_DIR=cache ccache --print-stats").ok().contains("cache_miss\t0\n"));
    let without_preprocessor = project.command("CCACHE_DIR=cache CCACHE_DEPEND=1 ccache probelink cc -MD -c main.c");
    without_preprocessor.refuses(&["probelink wrap ccache"]);
}

#[test]
#[ignore = "needs reference tools"]
fn the_tools_that_call_cargo() {
    let mut project = Project::new();
    project.installation = project.installation.with("maturin/bin/maturin").with("nextest/bin/cargo-nextest");
    project.installation = project.installation.with("zigbuild/bin/cargo-zigbuild").with("zig/bin/zig");
    let work = &project.work;
    work.write("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n");
    work.write(
        "src/main.rs",
        "unsafe extern \"C\" { safe fn work(); }\nfn main() { work() }\n#[test] fn runs() { main() }\n",
    );
    let build = |words: &str| project.command("RUSTFLAGS=-Clink-arg=probes.o").words(words).ok();

    build("cargo build");
    assert_eq!(project.notes("target/debug/app"), BARE);
    build("probelink run -- cargo build");
    assert_eq!(project.notes("target/debug/app"), WITH_PASS);

    work.script("runner", "cp \"$1\" tested; exec \"$@\"");
    build("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=./runner probelink run -- cargo-nextest nextest run");
    assert_eq!(project.notes("tested"), WITH_PASS);

    build("probelink run -- cargo-zigbuild zigbuild --target x86_64-unknown-linux-gnu.2.17");
    assert_eq!(project.notes("target/x86_64-unknown-linux-gnu/debug/app"), WITH_PASS);

    build("probelink run -- maturin build --zig --bindings bin --target-dir wheel");
    work.run("unzip").arg("-j").args(files_in(&work.path("wheel/wheels"), ".whl")).words("*/scripts/app").ok();
    assert_eq!(project.notes("app"), WITH_PASS);
}

#[test]
#[ignore = "needs reference tools"]
fn pip_builds_an_extension() {
    let project = Project::new();
    let work = &project.work;
    let flags = format!("extra_compile_args=['-ffunction-sections'], extra_link_args='{LLD}'.split()");
    let extension = format!("Extension('app', ['probes.c'], {flags})");
    work.write(
        "setup.py",
        format!("from setuptools import *\nsetup(name='app', version='1', ext_modules=[{extension}])\n"),
    );
    let pip = project.command("probelink run --").arg(tools::installed("maturin/bin/pip"));
    pip.words("install -q --no-index --no-build-isolation --target site .").ok();
    assert_eq!(project.notes(files_in(&work.path("site"), ".so")[0].to_str().unwrap()), WITH_PASS);
}

/// As the release workflow runs it there, and with a compiler that has pseudo probes for a PE.
#[test]
#[ignore = "needs reference tools"]
fn the_smoke_test_passes_for_windows() {
    let mut project = Project::new();
    project.installation = project.installation.with("zig/bin/zig");
    let script = "import platform, smoke, sys; platform.system = lambda: 'Windows'; sys.exit(smoke.main())";
    for (compiler, has_pseudo_probes) in
        [("zig cc -target x86_64-windows-gnu", false), ("clang -target x86_64-w64-mingw32 -fuse-ld=lld -w", true)]
    {
        let python = project.command("python3 -B -c").arg(script).env("PYTHONPATH", repository("examples"));
        let printed = python.env("PROBELINK_CC", compiler).ok();
        assert!(printed.ends_with("shop passed\n") && printed.contains("not tried") != has_pseudo_probes, "{printed}");
    }
}
