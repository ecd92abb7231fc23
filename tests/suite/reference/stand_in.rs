//! `probelink` under the name `llvm-symbolizer`, against the real one.

use testkit::{Work, windows};

use crate::{PROBELINK, Product, section};

const LLVM: &str = "/usr/lib/llvm-22/bin/llvm-symbolizer";
const SOURCE: &str = "#include <stdlib.h>
volatile int sink; int table[9];
static inline int peek(const int *at, int index) { int copy[2][3] = {{*at}}; sink = copy[index & 1][0]; return at[index]; }
__attribute__((noinline)) int use(int *at, int index) { return peek(at, index) + table[index]; }
int main(int count, char **words) { int *block = (int *)malloc(8); free(block); return use(block, count); }
";

fn project(flags: &str) -> Work {
    let work = Work::default();
    work.probelink("install-names bin --llvm-symbolizer").ok();
    work.write("main.cc", SOURCE);
    work.run("clang++-22").words("-g -O1 -c main.cc").words(flags).ok();
    work.run("clang++-22").words("main.o -fuse-ld=lld -Wl,--build-id -o out").words(flags).ok();
    work
}

fn every_address(work: &Work, image: &str, form: &str) -> String {
    let (start, code) = section(&work.read(image), ".text").unwrap();
    (start..start + code.len() as u64).map(|address| form.replace('@', &format!("{address:#x}")) + "\n").collect()
}

#[track_caller]
fn agree(work: &Work, flags: &str, requests: &str) -> String {
    let theirs = work.run(LLVM).words(flags).input(requests).ok();
    let ours = work.run(work.path("bin/llvm-symbolizer")).words(flags).input(requests).finish();
    assert_eq!(ours.stderr, "", "{flags}");
    let separator = if flags.contains("JSON") { "\n" } else { "\n\n" };
    for ((ours, theirs), request) in ours.stdout.split(separator).zip(theirs.split(separator)).zip(requests.lines()) {
        assert_eq!(ours, theirs, "{flags}: {request}");
    }
    assert_eq!(ours.stdout.len(), theirs.len(), "{flags}");
    theirs
}

/// Of our own functions. For the C library's start-up code, the two choose differently among aliases.
fn own_addresses(work: &Work, form: &str) -> String {
    let functions = work.json("query out functions");
    let function = crate::items(&functions["functions"])
        .iter()
        .filter(|function| function["name"] == "main" || function["symbol"] == "_Z3usePii");
    let range = |function: &serde_json::Value| {
        function["address"].as_u64().unwrap()
            ..function["address"].as_u64().unwrap() + function["size"].as_u64().unwrap()
    };
    function.flat_map(range).map(|address| form.replace('@', &format!("{address:#x}")) + "\n").collect()
}

#[test]
#[ignore = "needs reference tools"]
fn a_report_of_address_sanitizer_is_the_same() {
    let work = project("-fsanitize=address");
    let report = |symbolizer: &std::path::Path| {
        // Without random addresses, only the process's number differs.
        let finished = work.run("setarch").words("-R ./out").env("ASAN_SYMBOLIZER_PATH", symbolizer).finish();
        finished.stderr.lines().map(|line| line.rsplit("==").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    // A path of the same length leaves the stack where it was.
    work.run("mkdir").arg("ref").ok();
    std::os::unix::fs::symlink(LLVM, work.path("ref/llvm-symbolizer")).unwrap();
    let theirs = report(&work.path("ref/llvm-symbolizer"));
    assert!(theirs.iter().any(|line| line.contains("in peek(int const*, int)") && line.contains("main.cc:3")));
    assert_eq!(report(&work.path("bin/llvm-symbolizer")), theirs);
}

#[test]
#[ignore = "needs reference tools"]
fn the_flags_and_requests_of_real_clients() {
    let work = project("");
    for flags in [
        "--inlining -demangle=false --output-style=JSON",
        "--demangle --inlines --default-arch=x86_64",
        "--no-demangle --no-inlines --default-arch=riscv64",
        "--functions=short --inlining=false",
        "--functions=false --no-debuginfod",
    ] {
        agree(&work, flags, &own_addresses(&work, "CODE \"out\" @"));
    }
    for flags in ["", "--output-style=JSON"] {
        assert!(agree(&work, flags, &own_addresses(&work, "FRAME out @")).contains("copy"));
        agree(&work, flags, "CODE out main\nout _Z3usePii+4\n");
    }
    agree(
        &work,
        "-e out --adjust-vma=1",
        &own_addresses(&work, "@").split_inclusive('\n').skip(1).take(9).collect::<String>(),
    );
}

#[test]
#[ignore = "needs reference tools"]
fn debug_files_are_found_by_link_and_by_build_id() {
    let work = project("");
    let requests = own_addresses(&work, "@");
    let whole = agree(&work, "-e out", &requests);
    let notes = work.run("readelf").words("-n out").ok();
    let id = notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap();
    work.write(".debug/out.debug", "");
    work.run("objcopy").words("--only-keep-debug out .debug/out.debug").ok();
    work.run("objcopy").words("--strip-all --add-gnu-debuglink=.debug/out.debug out linked").ok();
    work.run("objcopy").words("--strip-all out bare").ok();
    work.write(&format!("store/.build-id/{}/{}.debug", &id[..2], &id[2..]), work.read(".debug/out.debug"));
    let by_id = format!("--build-id={id} --debug-file-directory=store");
    for flags in ["-e linked", "-e .debug/out.debug", "-e bare --debug-file-directory=store", &by_id] {
        assert_eq!(agree(&work, flags, &requests), whole, "{flags}");
    }
    let warnings = || work.probelink("symbolize -e linked").input(&requests).finish().stderr;
    work.write(".debug/out.debug", work.read("out"));
    assert_eq!((warnings().matches("checksum does not match").count(), warnings().lines().count()), (1, 1));
    std::fs::remove_file(work.path(".debug/out.debug")).unwrap();
    assert_eq!((warnings().matches("out.debug, which is not found").count(), warnings().lines().count()), (1, 1));
}

#[test]
#[ignore = "needs reference tools"]
fn split_dwarf_in_files_and_in_a_package() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let work = project(&format!("-gsplit-dwarf {version}"));
        let requests = own_addresses(&work, "@");
        agree(&work, "-e out --output-style=JSON", &requests);
        let whole = agree(&work, "-e out", &requests);
        work.run("llvm-dwp-22").words("-e out -o package").ok();
        work.run("rm").arg("main.dwo").ok();

        let lost = work.run(PROBELINK).words("symbolize -e out").input(&requests).finish();
        assert_eq!((lost.stderr.matches("main.dwo").count(), lost.stderr.lines().count()), (1, 1), "{}", lost.stderr);
        assert!(lost.stdout.contains("use(int*, int)\n??:0:0") && !lost.stdout.contains("main.cc"));
        assert_eq!(agree(&work, "-e out --dwp=package", &requests), whole);
        work.run("mv").words("package out.dwp").ok();
        assert_eq!(agree(&work, "-e out", &requests), whole);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_larger_windows_program() {
    let work = project("");
    windows::build(&work, 3, 20).unwrap();
    for flags in ["", "--no-demangle --no-inlines", "--output-style=JSON"] {
        agree(&work, flags, &every_address(&work, "out.exe", "out.exe @"));
    }
}
