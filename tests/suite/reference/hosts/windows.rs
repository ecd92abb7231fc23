//! The Windows program and library, under Wine.

use std::path::Path;
use std::process::Stdio;

use fastrand::Rng;
use testkit::Linker::Lld;
use testkit::{Finished, Fixture, Run, Target, Work, files_in, repository, seeds, tools};

use super::unpacked;
use crate::reference::random::pseudo::{INPUTS, compile, sources_without_dtrace};
use crate::reference::random::some_of;
use crate::{ARM64, PROBELINK, Product};

struct Windows(Work);

/// Wine's drive `Z` is the root.
fn with_drive(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// Wine's server outlives the command and would hold a pipe open, so the output goes through files.
fn finish(mut command: Run) -> Finished {
    let logs = Work::default();
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| std::fs::File::create(logs.path(name)).unwrap());
    let status = testkit::wait(&mut command.0.stdout(stdout).stderr(stderr).spawn().unwrap());
    Finished { code: status.code(), stdout: logs.text("stdout"), stderr: logs.text("stderr") }
}

#[track_caller]
fn ok(command: Run) -> String {
    let finished = finish(command);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stdout
}

impl Windows {
    fn new() -> Self {
        Self(unpacked("windows.zip"))
    }

    fn probelink(&self, work: &Work, words: &str) -> Run {
        tools::wine(self.0.path("bin/probelink.exe")).inside(work.path("")).words(words)
    }
}

/// The same lld for Linux, under its names.
fn add_linux_linkers(work: &Work) {
    for name in ["lld-link", "ld.lld"] {
        work.script(name, &format!("exec '{}' {name} \"$@\"", tools::installed("wine/zig").display()));
    }
}

#[test]
#[ignore = "needs reference tools"]
fn commands_give_what_they_give_on_linux() {
    let (windows, work) = (Windows::new(), Work::with(files_in(&repository("examples/shop"), "")));
    work.link_fixture(&Fixture::named("basic"), Lld, ARM64).ok();
    work.run("clang-22")
        .words("-O1 -g -fpseudo-probe-for-profiling -fuse-ld=lld -DDTRACE_PROBES_DISABLED -xc - -o elf")
        .input("int main(int n, char **w) { return n; }")
        .ok();
    testkit::windows::build(&work, 2, 5).unwrap();
    for command in [
        "dtrace -h -s shop.d -o /dev/stdout",
        "dtrace -h -s shop.c",
        "list --json out",
        "list elf",
        "list out.exe",
        "check out elf out.exe --require shop",
        "symbolize --obj out.exe --basenames --relative-address 0x1000 0x1020",
        "symbolize --obj elf --basenames main",
        "query out.exe functions",
        "layout shop.o",
        "apply shop.o -o applied",
        "btf out -o btf",
        "nonsense",
    ] {
        let of_linux = work.probelink(command).finish();
        let files = || {
            ["applied", "btf"].map(|name| {
                std::fs::read(work.path(name)).ok().inspect(|_| std::fs::remove_file(work.path(name)).unwrap())
            })
        };
        let made = files();
        let mut of_windows = finish(windows.probelink(&work, command));
        of_windows.stderr = of_windows.stderr.replace("probelink.exe", "probelink");
        assert_eq!(of_windows, of_linux, "{command}");
        assert!(files() == made, "{command}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn random_links_give_the_images_of_linux() {
    let windows = Windows::new();
    let mut links = 0;
    for seed in seeds(4) {
        let random = &mut Rng::with_seed(seed);
        let work = sources_without_dtrace(random);
        add_linux_linkers(&work);
        for (target, linker, flags) in [
            ("elf", "ld.lld", format!("-e main -o out {}", some_of(random, &["--gc-sections", "--icf=all", "-s"]))),
            (
                "coff",
                "lld-link",
                format!(
                    "/brepro /lld-allow-duplicate-weak /entry:main /subsystem:console /out:out /opt:{}",
                    random.choice(["ref,icf", "noref"]).unwrap()
                ),
            ),
        ] {
            // zig's lld cannot read the bitcode of a newer clang.
            compile(&work, Target(target), "-ffunction-sections", [""; 5]);
            let arguments = format!("-- {flags} {INPUTS}");
            let of_linux = work.probelink("link --linker").arg(format!("./{linker}")).words(&arguments).finish();
            let image = std::fs::read(work.path("out")).ok();
            _ = std::fs::remove_file(work.path("out"));
            let before = work.names();
            let mut of_windows = finish(windows.probelink(&work, "link --linker").arg(linker).words(&arguments));
            // That is how lld ends its own lines there.
            of_windows.stderr = of_windows.stderr.replace("\r\n", "\n");
            assert_eq!(of_windows, of_linux, "seed {seed}: {arguments}");
            assert!(std::fs::read(work.path("out")).ok() == image, "seed {seed}: {arguments}");
            _ = std::fs::remove_file(work.path("out"));
            assert_eq!(work.names(), before);
            links += usize::from(image.is_some());
        }
    }
    assert!(links > seeds(4).count(), "{links}");
}

fn with_notes() -> Work {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    work.probelink("dtrace -h -s shop.d").ok();
    work.run("clang-22").words("-O2 -c shop.c -o main.o").ok();
    add_linux_linkers(&work);
    work.probelink("link --linker ./ld.lld -- -e main -pie main.o -o wanted").ok();
    work
}

#[test]
#[ignore = "needs reference tools"]
fn paths_and_commands_have_the_habits_of_windows() {
    let (windows, work) = (Windows::new(), with_notes());
    let link = || windows.probelink(&work, "link --linker LD.LLD.EXE -- -e main -pie");
    work.write("sub dir/é.o", work.read("main.o"));
    work.run("llvm-ar-22").args(["rcs", "sub dir/libé.a", "sub dir/é.o"]).ok();
    work.write("inputs.rsp", "\"SUB DIR\\é.o\"\r\n-o \"sub dir\\out\"");
    let output = with_drive(&work.path("sub dir/out"));
    // Just under the limit, which our own arguments then pass.
    let many = vec!["--no-undefined"; 2130];
    for command in [
        link().arg(with_drive(&work.path("sub dir/é.o"))).args(["-o", &output]),
        link().arg("@inputs.rsp"),
        link().args(many).args(["MAIN.O", "-o", "sub dir\\out"]),
    ] {
        let case = format!("{:.300?}", command.0);
        ok(command);
        assert!(work.read("sub dir/out") == work.read("wanted"), "{case}");
        assert_eq!(files_in(&work.path("sub dir"), "").len(), 3, "{case}");
        work.write("sub dir/out", "the old image");
    }
    // Notes that only the linker's search finds are repaired in lld's default layout.
    let of_library = "-lé --icf=all -o";
    work.probelink("link --linker ./ld.lld -- -e main -pie").arg("-Lsub dir").words(of_library).arg("native").ok();
    ok(link().arg("-LSub Dir").words(of_library).arg("sub dir/out"));
    assert!(work.read("sub dir/out") == work.read("native"));
    ok(link().args(["main.o", "-Map=map", "-o", "sub dir\\out"]));
    assert!(!work.text("map").contains(".probelink-"));
    let failed = finish(link().args(["main.o", "--require-defined=missing", "-o", "sub dir\\failed"]));
    assert!(failed.code == Some(1) && !failed.stderr.contains("probelink-"), "{failed:?}");
    assert_eq!(files_in(&work.path("sub dir"), "").len(), 3);
}

#[test]
#[ignore = "needs reference tools"]
fn the_other_names_need_no_symbolic_links() {
    let (windows, work) = (Windows::new(), with_notes());
    for _ in 0..2 {
        assert_eq!(ok(windows.probelink(&work, "install-names names")).lines().count(), 5);
    }
    assert!(!work.path("names/dtrace.exe").is_symlink());
    let header = work.text("shop.h");
    work.write("shop.h", "");
    ok(tools::wine("names\\DTRACE.EXE").inside(work.path("")).words("-h -s shop.d"));
    assert_eq!(work.text("shop.h"), header);
}

/// No compiler for Windows runs here. This one answers `-###` and finds its linker as clang does.
const COMPILER: &str = r#"#include <io.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
    if (strcmp(words[1], "-###") == 0)
        return fputs("Target: x86_64-linux-gnu\n \".\\\\real\\\\ld.lld\" \"-pie\"\n", stderr) < 0;
    static char linker[999], quoted[999];
    const char *first = getenv("COMPILER_PATH");
    sprintf(linker, "%s\\ld.lld.exe", first ? first : "real");
    sprintf(quoted, "\"%s\"", linker);
    words[0] = quoted;
    return _spawnv(_P_WAIT, linker, (const char *const *)words);
}
"#;

#[test]
#[ignore = "needs reference tools"]
fn a_compiler_finds_the_shim() {
    let (windows, work) = (Windows::new(), with_notes());
    work.write("real/ld.lld.exe", std::fs::read(tools::installed("wine/ld.lld.exe")).unwrap());
    work.write("tools/stand-in.c", COMPILER);
    work.run("x86_64-w64-mingw32-gcc").words("tools/stand-in.c -o tools/clang.exe").ok();
    let of_variable = windows.probelink(&work, "cc").env("PROBELINK_CC", "tools\\clang.exe -pie");
    for command in [windows.probelink(&work, "wrap tools\\clang -pie"), of_variable] {
        ok(command.words("-e main main.o -o out"));
        assert!(work.read("out") == work.read("wanted"));
        work.write("out", "");
    }
    assert_eq!(finish(windows.probelink(&work, "wrap tools\\clang missing.o -o out")).code, Some(1));
}

#[test]
#[ignore = "needs reference tools"]
fn a_killed_link_takes_its_linker_with_it() {
    let (windows, work) = (Windows::new(), with_notes());
    let source = "#include <stdio.h>\n#include <windows.h>\nint main(void) { fclose(fopen(\"started\", \"w\")); Sleep(3000); fopen(\"survived\", \"w\"); }";
    work.run("x86_64-w64-mingw32-gcc").words("-xc - -o slow.exe").input(source).ok();
    let mut link = windows.probelink(&work, "link --linker .\\slow.exe -- main.o -o out");
    let mut child = link.0.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !work.path("started").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    ok(windows.probelink(&work, "link --linker ld.lld -- -e main -pie main.o -o out"));
    assert!(work.read("out") == work.read("wanted"));
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert!(work.path("started").exists() && !work.path("survived").exists());
    assert!(!work.names().iter().any(|name| name.starts_with(".probelink")));
}

#[test]
#[ignore = "needs reference tools"]
fn the_c_library_replays_a_mach_o_link() {
    let windows = Windows::new();
    let build = |output: &str, libraries: &str| {
        let compile = windows.0.run("x86_64-w64-mingw32-gcc").arg(repository("tests/c/replay.c"));
        compile.words("-Iinclude -Llib -o").arg(output).words(libraries).ok()
    };
    build("bin/shared.exe", "-lprobelink");
    build("bin/static.exe", "lib/libprobelink.a -lntdll -luserenv -lws2_32 -ldbghelp");
    for (name, program) in
        [("basic", "shared"), ("tail-call", "static"), ("archive", "shared"), ("dead-strip", "static")]
    {
        let fixture = Fixture::named(name);
        let inputs = fixture.inputs(ARM64);
        let work = Work::with(inputs.iter().cloned().chain([repository("examples/shop/libSystem.tbd")]));
        let names = Vec::from_iter(inputs.iter().map(|input| testkit::name_of(input))).join(" ");
        let arguments = format!(
            "-arch arm64 -platform_version macos 11.0 11.0 {} libSystem.tbd {names} -o out",
            fixture.directive("ldflags")
        );
        work.script(
            "ld64.lld",
            "ld64.lld-22 \"$@\" && cp .probelink-*/map recorded-map && cp .probelink-*/image/out recorded-image",
        );
        work.run(PROBELINK).words("link --linker ./ld64.lld --").words(&arguments).ok();
        let of_linux = work.read("out");
        work.write("out", "");
        ok(tools::wine(windows.0.path(&format!("bin/{program}.exe"))).inside(work.path("")).words(&arguments));
        assert!(work.read("out") == of_linux, "{name}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn an_output_waits_for_a_scanner_that_holds_its_file() {
    let (windows, work) = (Windows::new(), Work::with([repository("examples/shop/shop.d")]));
    work.run("x86_64-w64-mingw32-gcc").arg(repository("tests/c/wine_holder.c")).words("-o holder.exe").ok();
    work.write("probelink.exe", windows.0.read("bin/probelink.exe"));
    work.write("shop.h", "old");
    ok(tools::wine("holder.exe").inside(work.path("")).words("shop.h probelink.exe dtrace -h -s shop.d"));
    assert!(work.text("shop.h").contains("SHOP_ORDER_PLACED"));
    assert_eq!(work.names(), ["holder.exe", "probelink.exe", "shop.d", "shop.h"]);
}
