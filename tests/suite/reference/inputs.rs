//! The ways in which build systems hand objects to a linker.

use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Fixture, Target, Work, emulate, repository};

use crate::{ARM64, Product};

const USED: &str = "store:read probe used";

fn compile(work: &Work, target: Target, name: &str, source: &str) {
    work.write(&format!("{name}.c"), format!("#include \"probe.h\"\n{source}"));
    let compiler = target.compiler().inside(work.path("")).arg("-I").arg(repository("tests/fixtures"));
    compiler.args([&format!("{name}.c"), "-o", &format!("{name}.o")]).ok();
}

/// A program and a library, whose two members have one name.
fn library() -> Work {
    let work = Work::default();
    compile(&work, ARM64, "main", "int used(int); int main(int n) { return used(n); }");
    compile(&work, ARM64, "a/same", "KEEP int unused(int n) { FIRE(store, write, n); return n; }");
    compile(&work, ARM64, "b/same", "KEEP int used(int n) { FIRE(store, read, n); return n; }");
    work.run("llvm-ar-22").words("--format=darwin qcs libstore.a a/same.o b/same.o").ok();
    work
}

#[test]
#[ignore = "needs reference tools"]
fn libraries_are_found_as_the_linker_finds_them() {
    let work = library();
    for copy in ["sdk/usr/lib/libsdk.a", "sdk/opt/libopt.a", "frameworks/Store.framework/Store", "libstore-1a2b.rlib"] {
        work.write(copy, work.read("libstore.a"));
    }
    work.run("llvm-ar-22").words("qcsT libthin.a a/same.o b/same.o").ok();
    compile(&work, Target("x86_64"), "other", "int used(int n) { FIRE(wrong, slice, n); return n; }");
    work.run("llvm-ar-22").words("--format=darwin qcs other.a other.o").ok();
    work.run("llvm-lipo-22").words("-create other.a libstore.a -output libfat.a").ok();
    compile(&work, ARM64, "asks", r#"__asm__(".linker_option \"-lstore\"");"#);
    let common = [
        "libstore.a",
        "-L . -lstore",
        "-L. -lfat",
        "-syslibroot sdk -lsdk",
        "-syslibroot sdk -L/opt -lopt",
        "-Fframeworks -framework Store",
        "libstore-1a2b.rlib",
        "-L. asks.o",
    ];
    for (linker, flags) in
        common.map(|flags| [(Lld, flags), (Ld64, flags)]).concat().into_iter().chain([(Lld, "libthin.a")])
    {
        work.link(linker, ARM64, "main.o").words(flags).ok();
        assert_eq!(work.sites("out"), [USED], "{linker:?} {flags}");
    }
    // zig 0.15 itself panics on a static framework.
    for flags in ["libstore.a", "-L. -lfat"] {
        work.link(Zig, ARM64, "").arg("main.o").words(flags).ok();
        assert_eq!(work.sites("out"), [USED], "zig {flags}");
    }
    for (linker, flags) in
        [(Lld, "-all_load libstore.a"), (Lld, "-force_load libthin.a"), (Ld64, "-force_load libstore.a")]
    {
        work.link(linker, ARM64, "main.o").words(flags).ok();
        assert_eq!(work.sites("out"), [USED, "store:write probe unused"], "{linker:?} {flags}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_relocatable_link_leaves_the_sites_for_the_final_one() {
    for fixture in ["same-name", "tail-call"].map(Fixture::named) {
        let work = Work::default();
        let partial = work.probelink("link --linker").arg(Ld64.program()).words("-- -arch arm64 -r -o joined.o");
        partial.args(fixture.inputs(ARM64)).ok();
        for linker in [Lld, Ld64, Zig] {
            work.link(linker, ARM64, "").arg("joined.o").ok();
            assert_eq!(Some(emulate(&work.path("out"))), fixture.native_output(), "{linker:?}");
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn folding_and_hidden_symbols_lose_no_probe() {
    let fixture = Fixture::named("icf");
    for (linker, flags) in [
        (Lld, "--icf=safe"),
        (Lld, "--icf=safe_thunks"),
        (Lld, "--icf=all -x -dead_strip"),
        (Ld64, "-x -S"),
        (Zig, "-x"),
    ] {
        let work = Work::default();
        work.link(linker, ARM64, flags).args(fixture.inputs(ARM64)).ok();
        assert_eq!(Some(emulate(&work.path("out"))), fixture.native_output(), "{linker:?} {flags}");
    }
}

/// 8,000 records need more than the 512 KiB that the kernel takes in one DOF.
#[test]
#[ignore = "needs reference tools"]
fn a_large_provider_is_split() {
    let work = Work::default();
    let functions: String =
        (0..8000).map(|index| format!("KEEP void f{index}(int n) {{ FIRE(big, step, n); }}\n")).collect();
    compile(&work, ARM64, "main", &(functions + "int main(int n) { f0(1); f7999(2); return 3; }"));
    for linker in [Lld, Ld64, Zig] {
        work.link(linker, ARM64, "").arg("main.o").ok();
        assert!(work.probelink("check out").ok().contains("8000 sites, 2 DOF sections"));
        assert_eq!(emulate(&work.path("out")), "3\nbig:step 1\nbig:step 2\n3\n");
    }
}
