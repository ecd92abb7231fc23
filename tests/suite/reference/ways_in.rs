//! Probes that reach an image by unusual ways, and maps of other linkers.

use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Fixture, Target, Work, emulate, repository, tools};

use super::profile::equals_profgen;
use crate::{ARM64, Product};

fn compile(work: &Work, target: Target, name: &str, flags: &str, source: &str) {
    work.write(name, source);
    target.compiler().inside(work.path("")).arg("-I").arg(repository("tests/fixtures")).words(flags).arg(name).ok();
}

const PROBE_H: &str = "#include \"probe.h\"\n";

#[test]
#[ignore = "needs reference tools"]
fn a_probe_that_only_inline_assembly_in_bitcode_names() {
    // The length of the first string moves the assembly to each of the bit offsets.
    for (padding, lto, linker) in
        [("", "-flto", Lld), (" ", "-flto=thin", Lld), ("  ", "-flto", Ld64), ("   ", "-flto=thin", Ld64)]
    {
        let work = Work::default();
        let call = format!(r#"asm volatile("{padding}bl ___dtrace_probe$app$go$v1$696e74" : "+r"(first) : : "lr");"#);
        compile(
            &work,
            ARM64,
            "main.c",
            lto,
            &format!("int main(int n) {{ register long first asm(\"x0\") = n; {call} return 5; }}"),
        );
        work.link(linker, ARM64, "main.o").ok();
        assert_eq!(emulate(&work.path("out")), "5\napp:go 1\n5\n");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_library_that_only_bitcode_names() {
    let by_metadata = (
        "main.ll",
        "target datalayout = \"e-m:o-i64:64-i128:128-n32:64-S128\"\ndeclare i32 @used(i32)\n\
        define i32 @main(i32 %n) { %r = call i32 @used(i32 %n) ret i32 %r }\n!llvm.linker.options = !{!0}\n!0 = !{!\"-lstore\"}",
    );
    let by_assembly =
        ("main.c", r#"asm(".linker_option \"-lstore\""); int used(int); int main(int n) { return used(n); }"#);
    // A member that is bitcode itself is left out: ld64 alone never ends on it.
    for ((name, source), linker) in [(by_metadata, Lld), (by_metadata, Ld64), (by_assembly, Ld64)] {
        let work = Work::default();
        compile(&work, ARM64, name, "-flto", source);
        compile(
            &work,
            ARM64,
            "store.c",
            "",
            &format!("{PROBE_H}KEEP int used(int n) {{ FIRE(store, read, n); return 7; }}"),
        );
        work.run("llvm-ar-22").words("--format=darwin rcs libstore.a store.o").ok();
        work.link(linker, ARM64, "main.o -L.").ok();
        assert_eq!(emulate(&work.path("out")), "7\nstore:read 1\n7\n", "{name} {linker:?}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_labels_of_xcode_15() {
    let (work, fixture) = (Work::default(), Fixture::named("archive"));
    let rewrite =
        r"sed -i -E 's/^(\[ *[0-9]+\] .*\.a)\(/\1[2](/; s/^(\[ *0\]) .*/\1 linker synthesized/' .probelink-*/map";
    work.script("ld", &format!("ld64.lld-22 \"$@\" && {rewrite}"));
    work.probelink("link --linker ./ld --").args(Lld.arguments(ARM64, "-o out")).args(fixture.inputs(ARM64)).ok();
    assert_eq!(Some(emulate(&work.path("out"))), fixture.native_output());

    work.script("ld", r#"ld64.lld-22 "$@" && sed -i -E 's/\.a\((.*)\)$/.a{\1}/' .probelink-*/map"#);
    let link =
        work.probelink("link --linker ./ld --").args(Lld.arguments(ARM64, "-o other")).args(fixture.inputs(ARM64));
    link.refuses(&["cannot understand this line", "libcase.a{libused.o}`"]);
    assert_eq!(work.names(), ["ld", "out"]);
}

#[test]
#[ignore = "needs reference tools"]
fn a_function_with_a_private_label() {
    let source = format!(
        "{PROBE_H}#define PRIVATE(name) static int name(int) asm(\"l_\" #name); \
        __attribute__((noinline)) static int name(int n) {{ FIRE(app, go, n); return n + 1; }}\n\
        PRIVATE(a) PRIVATE(b) int main(int n) {{ return b(a(n)); }}"
    );
    let work = Work::default();
    compile(&work, ARM64, "main.c", "", &source);
    for (linker, flags) in [(Lld, ""), (Lld, "--icf=all"), (Ld64, ""), (Zig, "")] {
        work.link(linker, ARM64, flags).arg("main.o").ok();
        assert_eq!(emulate(&work.path("out")), "3\napp:go 1\napp:go 2\n3\n", "{linker:?} {flags}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn sites_that_never_reach_the_image_take_no_room() {
    let work = Work::default();
    let functions: String =
        (0..2000).map(|index| format!("int f{index}(int n) {{ FIRE(lib, a, n); return n; }}\n")).collect();
    compile(&work, ARM64, "unused.c", "", &format!("{PROBE_H}{functions}"));
    work.run("llvm-ar-22").words("--format=darwin rcs libunused.a unused.o").ok();
    for fire in ["FIRE(app, go, n);", ""] {
        compile(&work, ARM64, "main.c", "", &format!("{PROBE_H}int main(int n) {{ {fire} return n; }}"));
        let sizes = ["", "libunused.a", "-all_load libunused.a", "unused.o"].map(|more| {
            work.link(Lld, ARM64, "-dead_strip main.o").words(more).ok();
            work.read("out").len() / 1024
        });
        assert_eq!(sizes, [sizes[0]; 4], "{fire}");
    }
    // Nothing that is loaded has probes, so the bytes are the linker's own.
    work.link(Lld, ARM64, "main.o libunused.a").ok();
    let ours = work.read("out");
    work.run(Lld.program()).args(Lld.arguments(ARM64, "main.o libunused.a -o out")).ok();
    assert!(ours == work.read("out"));
}

#[test]
#[ignore = "needs reference tools"]
fn a_jump_that_cannot_reach_its_thunk_is_a_stated_limit() {
    let work = Work::default();
    let site = |instruction| {
        format!(
            ".globl _main\n.p2align 2\n_main: {instruction} \"___dtrace_probe$app$go$v1\"\nret\n.subsections_via_symbols"
        )
    };
    let filler: String = (0..33).map(|index| format!("_filler{index}: .space 4194304\n")).collect();
    compile(&work, ARM64, "filler.s", "", &format!(".p2align 2\n{filler}.subsections_via_symbols"));
    compile(&work, ARM64, "main.s", "", &site("b"));
    work.link(Lld, ARM64, "main.o filler.o").refuses(&["main.o: _main+0x0", "128 MiB"]);
    work.link(Lld, ARM64, "filler.o main.o").ok();
    compile(&work, ARM64, "main.s", "", &site("bl"));
    work.link(Lld, ARM64, "main.o filler.o").ok();
    assert_eq!(work.sites("out"), ["app:go probe main"]);
}

/// The numbers are those of the relocations in the objects that LTO makes.
#[test]
#[ignore = "needs reference tools"]
fn tcl_with_thin_lto_has_the_sites_of_its_lto_objects() {
    for linker in [Lld, Ld64] {
        let work = Work::default();
        let link = work.link(linker, Target("x86_64"), "-dylib -undefined dynamic_lookup -object_path_lto lto");
        link.args(tools::objects("tcl-thin")).ok();
        let relocations = work.run("llvm-objdump-22").arg("-r").args(testkit::files_in(&work.path("lto"), ".o")).ok();
        let in_objects =
            relocations.lines().filter(|line| line.contains("BRANCH") && line.contains("___dtrace_")).count();
        assert_eq!((work.sites("out").len(), in_objects), if linker == Lld { (1103, 1103) } else { (974, 974) });
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_function_that_the_optimiser_makes_gets_a_descriptor() {
    let source = "volatile int sink; __attribute__((cold, noinline)) void moan(int n) { sink = -n; }\n\
        int main(int n) { if (__builtin_expect(n == 77, 0)) { moan(1); sink = n * 3; moan(sink); moan(4); moan(5); __builtin_trap(); } \
        for (int i = 0; i < n; i++) if (sink & i) sink = i; return sink; }";
    let flags = "-g -fpseudo-probe-for-profiling -mllvm -hot-cold-split -mllvm -hotcoldsplit-threshold=-1";
    let work = Work::default();
    compile(&work, Target("elf"), "main.c", flags, source);
    work.run("ld.lld-22").words("-e main main.o -o out").ok();
    work.probelink("check out").refuses(&["no descriptor: 1, such as main.cold.1"]);
    assert_eq!(work.probelink("link --linker ld.lld-22 -- -e main main.o -o out").finish().stderr, "");
    equals_profgen(&work, "cold code");
    compile(&work, Target("arm64-23"), "main.c", flags, source);
    assert_eq!(work.link(Lld, ARM64, "main.o").finish().stderr, "");
    assert!(work.probelink("list out").ok().contains("main.cold.1:"));
}

#[test]
#[ignore = "needs reference tools"]
fn records_follow_the_copy_that_won_even_in_a_stripped_image() {
    let work = Work::default();
    for (target, linker, flags) in [
        ("elf", "ld.lld-22", "-e main -o out -z muldefs"),
        ("elf", "ld.lld-22", "-e main -o out -z muldefs -s"),
        ("elf", "ld.bfd", "-e main -o out --allow-multiple-definition -x"),
        ("coff", "lld-link-22", "/entry:main /subsystem:console /out:out /force:multiple /debug"),
    ] {
        let probes = "-fpseudo-probe-for-profiling -O1";
        let branches = "(int n) { for (volatile int i = 0; i < n; i++) if (i & 1) n--; return n; }";
        let losers = format!("__attribute__((weak)) int hook{branches} __attribute__((noinline)) int twice{branches}");
        compile(
            &work,
            Target(target),
            "main.c",
            probes,
            &format!("{losers} int main(int n) {{ return hook(n) + twice(n); }}"),
        );
        for winners_have_probes in [true, false] {
            let probes = if winners_have_probes { probes } else { "" };
            compile(&work, Target(target), "first.c", probes, "int twice(int n) { return 2 * n; }");
            compile(&work, Target(target), "last.c", probes, "int hook(int n) { return n + 2; }");
            work.probelink("link --profile-dir profile --linker")
                .arg(linker)
                .words("-- first.o main.o last.o")
                .words(flags)
                .ok();
            let stream = work.read("profile/pseudo_probes");
            let sizes: Vec<usize> = super::profile::records(&stream).iter().map(|record| record.1.len()).collect();
            // A function of one block has a record of 13 bytes. The other record is that of `main`.
            let wanted = if winners_have_probes { (3, 3) } else { (1, 1) };
            assert_eq!(
                (sizes.len(), sizes.iter().filter(|&&size| size == 13).count()),
                wanted,
                "{linker} {flags}: {sizes:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_encoding_of_clang_14_is_refused_by_name() {
    let work = Work::default();
    work.write("main.c", "int one(int n) { return n + 1; } int main(int n) { return n ? 2 : one(n); }");
    work.run("clang-14").words("-w -O0 -fpseudo-probe-for-profiling -c main.c").ok();
    let linked = work.probelink("link --linker ld.lld-22 -- -e main main.o -o out").finish();
    assert!(
        linked.code == Some(0)
            && linked.stderr.contains("warning: out: its pseudo probes are in the encoding of clang 14"),
        "{linked:?}"
    );
    work.run("ld.lld-22").words("-e main main.o -o bare").ok();
    assert!(work.read("out") == work.read("bare"));
    work.probelink("list out").refuses(&["clang 14"]);
    work.probelink("check out").refuses(&["clang 14"]);
}

#[test]
#[ignore = "needs reference tools"]
fn zig_takes_sources_on_its_link_line() {
    let fixture = Fixture::named("weak");
    let work = Work::with(fixture.sources().into_iter().chain([repository("tests/fixtures/probe.h")]));
    work.link(Zig, ARM64, "").words("-w -O2 -fno-stack-protector main.c -x c other.c").ok();
    assert_eq!(Some(emulate(&work.path("out"))), fixture.native_output());
    // A source on standard input cannot be read beforehand, so its probes are left for dyld.
    let link = work
        .link(Zig, ARM64, "-undefined dynamic_lookup")
        .words("-w -I. -shared -o other -x c -")
        .input(work.read("other.c"));
    link.refuses(&["other: ___dtrace_probe$shop$sale", "left for dyld"]);
    assert!(!work.path("other").exists());
}
