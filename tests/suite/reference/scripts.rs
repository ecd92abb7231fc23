//! Compilers and linkers that are scripts.

use testkit::{emulate, repository, tools};

use crate::reference::toolchain::{BARE, LLD, Project, WITH_PASS};

#[test]
#[ignore = "needs reference tools"]
fn the_shim_gets_before_whatever_flags_a_script_adds() {
    let project = Project::new();
    project.work.script("tools/ld.lld", "echo \"$*\" > arguments; exec ld.lld-22 \"$@\"");
    for body in [
        r#"clang-22 -Btools "$@""#,
        r#"clang-22 "$@" -Btools"#,
        r#"clang-22 --ld-path=tools/ld.lld "$@""#,
        r#"clang-22 "$@" --ld-path=tools/ld.lld"#,
        r#"env COMPILER_PATH=tools clang-22 "$@""#,
        r#"gcc -Btools "$@""#,
        r#"env COMPILER_PATH=tools gcc "$@""#,
    ] {
        project.work.script("bin/my-cc", &format!("exec {body}"));
        assert_eq!(project.link("my-cc"), BARE, "{body}");
        let bare_arguments = project.work.text("arguments");
        assert_eq!(project.link("probelink run -- my-cc"), WITH_PASS, "{body}");
        // The script's own linker has run, and was asked for evidence.
        assert!(
            project.work.text("arguments").contains(".probelink-") && !bare_arguments.contains(".probelink-"),
            "{body}"
        );
    }
}

#[test]
#[ignore = "needs reference tools"]
fn an_elf_image_that_is_out_of_reach_gets_the_pass_afterwards() {
    let project = Project::new();
    let link = format!("exec env -u COMPILER_PATH gcc {LLD} main.o probes.o -o out");
    for answer in ["exit 1", r#"exec clang-22 "$@""#] {
        project.work.script("bin/opaque", &format!("case \" $* \" in *' -### '*) {answer};; esac\n{link}"));
        assert_eq!(project.link("opaque"), BARE);
        assert_eq!(project.link("probelink wrap opaque"), WITH_PASS, "{answer}");
        project.command("probelink check out").ok();
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_wrapped_link_that_fails_leaves_no_new_image() {
    let project = Project::new();
    let work = &project.work;
    work.write("mac.c", "#include \"probe.h\"\nint main(int n) { FIRE(app, go, n); return 5; }\n");
    let flags = "-target arm64-apple-macos11 -w -fuse-ld=lld -nostdlib -Wl,-undefined,dynamic_lookup mac.c -o out";
    let include = format!("-I{}", repository("tests/fixtures").display());
    let link = format!("exec env -u COMPILER_PATH -u CCC_OVERRIDE_OPTIONS clang-22 '{include}' {flags}");
    work.script("bin/opaque", &format!("case \" $* \" in *' -### '*) exec clang-22 \"$@\";; esac\n{link}"));
    project.command("probelink wrap opaque").words(flags).refuses(&["opaque insists on", "lacked the pass"]);
    assert!(!work.path("out").exists());
    project.command("opaque").ok();
    assert!(work.path("out").exists());
}

#[test]
#[ignore = "needs reference tools"]
fn a_script_around_zig_links_for_its_own_target() {
    let project = Project::new();
    let work = &project.work;
    let script = |name: &str, target: &str| {
        work.script(&format!("bin/{name}"), &format!("exec '{}' cc -target {target} \"$@\"", tools::zig().display()));
    };
    for name in ["zigcc", "cc"] {
        script(name, "x86_64-linux-gnu");
        project.command("probelink wrap").arg(name).words("-Wl,--gc-sections main.o probes.o -o out").ok();
        assert_eq!(project.notes("out"), WITH_PASS, "{name}");

        script(name, "aarch64-macos");
        work.write("probe.h", std::fs::read(repository("tests/fixtures/probe.h")).unwrap());
        work.write("mac.c", "#include \"probe.h\"\nint main(int n) { FIRE(app, go, n); return 5; }\n");
        project.command("probelink wrap").arg(name).words("-w -O1 mac.c -o out").ok();
        assert_eq!(emulate(&work.path("out")), "5\napp:go 1\n5\n", "{name}");
    }
}

/// Activating them puts their folder on the PATH, and their whole paths into `CC`.
#[test]
#[ignore = "needs reference tools"]
fn the_compilers_of_conda_forge() {
    let project = Project::new();
    let folder = tools::installed("conda-compilers/bin");
    let path = format!("{}:{}:/usr/bin:/bin", folder.display(), project.installation.path("bin").display());
    project.work.write("Makefile", format!("all:\n\t$(CC) {LLD} main.o probes.o -o out\n"));
    for name in ["x86_64-conda-linux-gnu-cc", "x86_64-conda-linux-gnu-gcc", "x86_64-conda-linux-gnu-clang"] {
        for (launcher, notes) in [("", &BARE[..]), ("probelink run --", &WITH_PASS)] {
            let command = project.installation.run("env").inside(project.work.path("")).env("PATH", &path);
            command.env("CC", folder.join(name)).words(launcher).arg("make").ok();
            assert_eq!(project.notes("out"), notes, "{name}");
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn cargo_shows_the_warnings_of_a_link() {
    let project = Project::new();
    let work = &project.work;
    let twin = |body: &str, caller: &str| {
        format!(
            "volatile static int v;\nstatic __attribute__((noinline)) int twin(int n) {{ {body} }}\nint {caller}(int n) {{ return twin(n); }}\n"
        )
    };
    work.write("one.c", twin("return n + v;", "one"));
    work.write("two.c", twin("while (v) v--; return n;", "two"));
    work.run("clang-22")
        .words("-O1 -fPIC -fno-unique-internal-linkage-names -fpseudo-probe-for-profiling -c one.c two.c")
        .ok();
    work.write("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n");
    let functions = "unsafe extern \"C\" { safe fn one(n: i32) -> i32; safe fn two(n: i32) -> i32; }";
    work.write("src/main.rs", format!("{functions}\nfn main() {{ one(two(1)); }}\n"));
    let build = project.command("PROBELINK_HASH_CONFLICTS=warn probelink cargo build");
    let said = build.env("RUSTFLAGS", "-Clink-arg=one.o -Clink-arg=two.o").finish().stderr;
    assert_eq!(
        said.lines().filter(|line| line.starts_with("probelink: warning:") && line.contains("twin")).count(),
        1,
        "{said}"
    );
}
