//! Programs whose DOFs are far larger than their code.

use std::fmt::Write;

use fastrand::Rng;
use testkit::Linker::{Ld64, Lld, OlderLld};
use testkit::{Target, Work, emulate, repository, seeds};

use super::random::some_of;
use crate::Product;
use crate::large::{assert_well_formed, counted_link, runs};

const SITES_IN_NOTE: usize = 12;

/// `main.c` and `many.c`. Each of `functions` inlines `note`, and ends in a site that is a jump.
fn write_program(work: &Work, functions: usize) {
    let fires: String = (0..SITES_IN_NOTE).map(|probe| format!("FIRE(big, p{probe}, x + {probe}); ")).collect();
    let mut many =
        format!("#include \"probe.h\"\nstatic inline __attribute__((always_inline)) void note(int x) {{ {fires}}}\n");
    for number in 0..functions {
        writeln!(many, "__attribute__((noinline)) void f{number}(int x) {{ note(x); CALL(big, last, {number}); }}")
            .unwrap();
    }
    let all: String = (0..functions).map(|number| format!("f{number}, ")).collect();
    writeln!(many, "void (*volatile table[])(int) = {{ {all}}};\nconst char *volatile word = \"four\";").unwrap();
    work.write("many.c", many);
    let main = "extern void (*volatile table[])(int); extern const char *volatile word;";
    work.write(
        "main.c",
        format!("{main}\nint main(int n) {{ table[n](5); table[n + {}](7); return word[n]; }}", functions - 2),
    );
}

/// A directory with the program, and what it prints natively.
fn program(functions: usize) -> (Work, String) {
    let work = Work::with(["probe.h", "native.c"].map(|name| repository("tests/fixtures").join(name)));
    write_program(&work, functions);
    work.run("cc")
        .words("-w -DNATIVE -Dmain=case_main -Dalways_inline=noinline -Dinline= main.c many.c native.c -o native")
        .ok();
    let printed = ["off", "on"].map(|state| work.run(work.path("native")).arg(state).ok());
    (work, printed.concat())
}

#[track_caller]
fn assert_runs_like_native(work: &Work, functions: usize, wanted: &str, case: &str) {
    assert_well_formed(&work.read("out"));
    work.run("llvm-objdump-22").words("--macho --private-headers out").ok();
    let report = work.probelink("check out").ok();
    assert!(report.contains(&format!("{} sites", functions * (SITES_IN_NOTE + 1))), "{case}: {report}");
    assert_eq!(emulate(&work.path("out")), wanted, "{case}");
}

#[test]
#[ignore = "needs reference tools"]
fn many_dofs_take_one_run_of_each_lld() {
    const FUNCTIONS: usize = 2500;
    let (work, wanted) = program(FUNCTIONS);
    for target in [Target("arm64"), Target("x86_64")] {
        target.compiler().inside(work.path("")).words("-O1 -foptimize-sibling-calls main.c many.c").ok();
        for seed in seeds(4) {
            let random = &mut Rng::with_seed(seed);
            let linker = [Lld, OlderLld(16), OlderLld(17), OlderLld(19)][seed as usize % 4];
            let options = some_of(random, &["-dead_strip", "-no_data_const", "-headerpad 1000", "--icf=safe"]);
            let flags = format!("main.o many.o -no_fixup_chains {options}");
            counted_link(&work, linker, target, &flags, "").ok();
            assert_eq!(runs(&work), 1);
            assert_runs_like_native(&work, FUNCTIONS, &wanted, &format!("{linker:?} {target:?} {flags}"));
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn lto_compiles_once_however_many_dofs_inlining_fills() {
    const FUNCTIONS: usize = 1000;
    let (work, wanted) = program(FUNCTIONS);
    for (target, lto, flags) in
        [("arm64", "-flto", "-dead_strip"), ("x86_64", "-flto=thin -g", "-object_path_lto kept")]
    {
        Target(target).compiler().inside(work.path("")).words(lto).words("main.c many.c").ok();
        counted_link(&work, Lld, Target(target), flags, "").words("main.o many.o").ok();
        assert_eq!(runs(&work), 1, "{lto}");
        assert_runs_like_native(&work, FUNCTIONS, &wanted, lto);
    }
    // ld64 cannot wait, so it needs a second run, and takes ThinLTO's objects for that from a cache.
    let count_cached = "[ \"$1\" = -v ] || ls .probelink-*/cache 2> /dev/null | grep -c llvmcache- >> cached";
    counted_link(&work, Ld64, Target("x86_64"), "main.o many.o", count_cached).ok();
    assert_eq!(work.text("cached"), "0\n2\n");
    assert_runs_like_native(&work, FUNCTIONS, &wanted, "ld64");
}

#[test]
#[ignore = "needs reference tools"]
fn lto_reserves_space_for_just_the_members_that_bitcode_asks_for() {
    let work = Work::with([repository("tests/fixtures/probe.h")]);
    write_program(&work, 500);
    let compiler = || Target("arm64").compiler().inside(work.path(""));
    compiler().arg("many.c").ok();
    work.run("llvm-ar-22").words("--format=darwin rcs libmany.a many.o").ok();
    for (declaration, use_of_it, sites) in [
        ("", "0", 1),
        ("void f7(int);", "(f7(n), 0)", 6501),
        ("extern const char *volatile word;", "word[n]", 6501),
        ("void other(int) __asm__(\"_f7\");", "(other(n), 0)", 6501),
    ] {
        let body = format!("int main(int n) {{ FIRE(app, go, n); return {use_of_it}; }}");
        work.write("main.c", format!("#include \"probe.h\"\n{declaration}\n{body}"));
        compiler().words("-flto main.c").ok();
        counted_link(&work, Lld, Target("arm64"), "main.o libmany.a", "").ok();
        assert_eq!((runs(&work), work.sites("out").len()), (1, sites), "{declaration}");
        assert_eq!(work.read("out").len() < 64 << 10, sites == 1, "{declaration}");
    }
}
