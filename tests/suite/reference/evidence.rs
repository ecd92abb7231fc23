//! The evidence that an ELF or PE linker is asked for, and what becomes of a link that gives none.

use probelink::comdat::pseudo::Guid;
use testkit::{Run, Target, Work, tools};

use crate::reference::profile::records;
use crate::{Product, section};

const MAIN: &str = "int hook(int); int main(int n) { return hook(n); } void __main(void) {}";
const WEAK: &str = "__attribute__((weak)) int hook(int n) { return n + 1; }";
const STRONG: &str = "volatile int sink; int hook(int n) { if (n) sink = n; return 7; }";
const ELF: &str = "-e main -o out";

fn compiled(target: &str) -> Work {
    let work = Work::default();
    for (name, source) in [("main.c", MAIN), ("weak.c", WEAK), ("strong.c", STRONG)] {
        work.write(name, source);
        Target(target).compiler().inside(work.path("")).words("-fPIC -fpseudo-probe-for-profiling").arg(name).ok();
    }
    work
}

/// A link by ld.lld under another name. The arguments of each run become a line of `runs`.
fn logged_link(work: &Work, name: &str) -> Run {
    work.write("runs", "");
    work.script(name, "[ \"$*\" = --version ] || echo \"$*\" >> runs; exec ld.lld-22 \"$@\"");
    work.probelink(&format!("link --linker ./{name} --"))
}

fn records_of_hook(work: &Work, file: &str) -> Vec<Vec<u8>> {
    let (_, stream) = section(&work.read(file), ".pseudo_probe").unwrap();
    records(&stream)
        .into_iter()
        .filter(|record| record.0 == Guid::of(b"hook"))
        .map(|record| record.1.to_vec())
        .collect()
}

#[test]
#[ignore = "needs reference tools"]
fn ld_lld_writes_a_map_only_if_a_function_may_be_overridden() {
    let work = compiled("elf");
    let cases =
        [("weak.o", "weak.o", false), ("weak.o strong.o", "strong.o", true), ("strong.o --icf=all", "strong.o", true)];
    for (inputs, prevailing, has_map) in cases {
        logged_link(&work, "ld.lld").words(ELF).arg("main.o").words(inputs).ok();
        assert_eq!(Vec::from_iter(work.text("runs").lines().map(|run| run.contains("-Map="))), [has_map], "{inputs}");
        assert_eq!(records_of_hook(&work, "out"), records_of_hook(&work, prevailing), "{inputs}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_linker_of_any_name_is_known_by_its_version() {
    let work = compiled("elf");
    logged_link(&work, "ld").words(ELF).words("main.o weak.o strong.o").ok();
    assert_eq!(work.text("runs").lines().count(), 1);
    assert_eq!(records_of_hook(&work, "out"), records_of_hook(&work, "strong.o"));
}

#[test]
#[ignore = "needs reference tools"]
fn without_a_map_the_symbols_tell_and_without_those_a_warning_says_so() {
    let work = compiled("elf");
    work.script("ld", "ld.lld-22 \"$@\" && rm -f .probelink-*/map");
    let link = |flags| work.probelink("link --linker ./ld --").words(ELF).words("main.o weak.o strong.o").words(flags);
    assert_eq!(link("").finish().stderr, "");
    assert_eq!(records_of_hook(&work, "out"), records_of_hook(&work, "strong.o"));

    let finished = link("-s").finish();
    assert!(finished.code == Some(0) && finished.stderr.contains("stay as the linker left them"), "{finished:?}");
    assert_eq!(records_of_hook(&work, "out"), ["weak.o", "strong.o"].map(|name| records_of_hook(&work, name)).concat());
}

#[test]
#[ignore = "needs reference tools"]
fn zig_gives_evidence_for_elf_and_pe() {
    for (target, triple, stripping) in [("elf", "x86_64-linux-musl", "-s"), ("mingw", "x86_64-windows-gnu", "")] {
        let work = compiled(target);
        let link =
            work.probelink("link --linker").arg(tools::zig()).words("-- cc -shared -nostdlib -target").arg(triple);
        let entry = if target == "mingw" { "-Wl,--entry,main" } else { "" };
        let finished = link.words(&format!("main.o weak.o strong.o {entry} {stripping} -o out")).finish();
        assert_eq!((finished.code, &*finished.stdout, &*finished.stderr), (Some(0), "", ""), "{target}");
        assert_eq!(records_of_hook(&work, "out"), records_of_hook(&work, "strong.o"), "{target}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_library_without_a_soname_has_the_bare_linkers_version_name() {
    let work = compiled("elf");
    work.write("versions", "V1 { global: hook; local: *; };");
    for linker in ["ld.lld-22", "ld.gold", "ld.bfd", "mold"] {
        let flags = "-shared --version-script versions weak.o strong.o -o ./libx.so";
        let names = || {
            let printed = work.run("readelf").words("-V libx.so").ok();
            Vec::from_iter(printed.lines().filter_map(|line| Some(line.split_once("Name: ")?.1.to_owned())))
        };
        work.run(linker).words(flags).ok();
        let wanted = names();
        work.probelink("link --linker").args([linker, "--"]).words(flags).ok();
        assert_eq!((wanted.len(), names()), (2, wanted), "{linker}");
    }
}
