//! What LTO costs and leaves behind in a Mach-O link.

use testkit::Linker::{Ld64, Lld};
use testkit::{Linker, Run, Target, Work, repository};

use crate::Product;

const X86_64: Target = Target("x86_64");
const HEADER: &str = "#include \"probe.h\"\n";

fn compile(work: &Work, name: &str, source: &str, flags: &str) {
    work.write(&format!("{name}.c"), format!("{HEADER}{source}"));
    let compiler = X86_64.compiler().inside(work.path("")).arg("-I").arg(repository("tests/fixtures"));
    compiler.words(&format!("{flags} {name}.c")).ok();
}

/// A link that adds a line to `log` for each run of the linker.
fn logged_link(work: &Work, linker: Linker, log: &str) -> Run {
    let name = if linker == Lld { "ld64.lld" } else { "ld" };
    work.script(name, &format!("[ \"$1\" = -v ] || echo run >> {log}; exec \"$REAL\" \"$@\""));
    let command = work.probelink(&format!("link --linker ./{name} --")).env("REAL", linker.program());
    command.args(linker.arguments(X86_64, "-o out"))
}

#[test]
#[ignore = "needs reference tools"]
fn probes_in_a_member_that_is_not_loaded_cost_no_second_run() {
    for lto in ["-flto", "-flto=thin"] {
        let work = Work::default();
        compile(&work, "main", "int main(int n) { return n; }", lto);
        compile(&work, "unused", "void unused(int n) { FIRE(lib, go, n); }", lto);
        work.run("llvm-ar-22").words("--format=darwin rcs libx.a unused.o").ok();
        logged_link(&work, Lld, "runs").words("main.o libx.a").ok();
        assert_eq!(work.text("runs"), "run\n", "{lto}");
        assert_eq!(work.sites("out"), [""; 0], "{lto}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_second_run_deletes_no_file_of_the_users() {
    const FUNCTIONS: usize = 200;
    let mut source =
        String::from("static inline __attribute__((always_inline)) void note(int x) { FIRE(app, go, x); }\n");
    let mut calls = String::new();
    for number in 0..FUNCTIONS {
        source += &format!("KEEP void f{number}(int x) {{ note(x + {number}); }}\n");
        calls += &format!("f{number}(x); ");
    }
    let work = Work::default();
    compile(&work, "main", &format!("{source}int main(int x) {{ {calls}return 0; }}"), "-flto=thin");
    work.write("objects/build.log", "");
    logged_link(&work, Ld64, "objects/build.log").words("main.o -object_path_lto objects").ok();
    assert_eq!(work.text("objects/build.log"), "run\nrun\n");
    assert_eq!(work.sites("out").len(), FUNCTIONS);
}

/// In an `N_OSO` symbol, the field for a section's number holds the processor's subtype.
#[test]
#[ignore = "needs reference tools"]
fn the_debug_map_keeps_its_subtype() {
    let work = Work::default();
    compile(&work, "main", "int main(int n) { FIRE(app, go, n); return 0; }", "-g -flto");
    work.run(Lld.program()).args(Lld.arguments(X86_64, "main.o -o bare")).ok();
    work.link(Lld, X86_64, "main.o").ok();
    let subtype = |image: &str| {
        let symbols = work.run("llvm-nm-22").args(["-ap", image]).ok();
        symbols.lines().find(|line| line.contains(" OSO ")).unwrap().split_whitespace().nth(2).unwrap().to_owned()
    };
    assert_eq!(subtype("out"), subtype("bare"));
}
