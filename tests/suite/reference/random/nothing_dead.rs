//! Programs in which no function is dead or overridden, so that every pseudo-probe record of their objects must survive.

use std::fmt::Write;

use fastrand::Rng;
use object::{Object, ObjectSection};
use testkit::{Work, seeds};

use super::some_of;
use crate::reference::profile::records;
use crate::{Product, sorted};

/// Each is the end of a symbol's name, as a string of C.
const ODD_NAMES: [&str; 10] =
    ["", "", "", " two words", ":(b)", ":(.text)", "\\303\\251", " 0x10 0x20 x.o", "(int)", "\\ttab "];

/// A triple, and the linkers that take its objects.
const TARGETS: [(&str, &[&str]); 8] = [
    ("x86_64-linux-gnu", &["ld.bfd", "ld.gold", "ld.lld-22", "mold"]),
    ("x86_64-linux-gnu", &["ld.bfd", "ld.gold", "ld.lld-22", "mold"]),
    ("i686-linux-gnu", &["ld.bfd -m elf_i386", "ld.gold", "ld.lld-22", "mold"]),
    ("aarch64-linux-gnu", &["aarch64-linux-gnu-ld.bfd", "aarch64-linux-gnu-ld.gold", "ld.lld-22", "mold"]),
    ("thumbv7-linux-gnueabihf", &["arm-linux-gnueabihf-ld.bfd", "arm-linux-gnueabihf-ld.gold", "ld.lld-22", "mold"]),
    ("riscv64-linux-gnu", &["riscv64-linux-gnu-ld.bfd", "ld.lld-22", "mold"]),
    ("powerpc64le-linux-gnu", &["powerpc64le-linux-gnu-ld.bfd", "ld.lld-22", "mold"]),
    ("s390x-linux-gnu", &["s390x-linux-gnu-ld.bfd", "ld.lld-22", "mold"]),
];

/// Functions that all differ, and the table `all{file}`, which keeps each alive.
///
/// Where the linker shortens calls, clang takes no pseudo probe after a call. With `is_straight` there is none.
fn source(file: usize, is_straight: bool, random: &mut Rng) -> String {
    let mut text =
        String::from("static volatile int sink;\nstatic __attribute__((noinline)) int leaf(int n) { return n * n; }\n");
    let mut names = Vec::new();
    let mut callee = String::from("leaf");
    for number in 0..random.usize(2..6) {
        let linkage = ["", "static", "__attribute__((weak))", "__attribute__((weak, visibility(\"hidden\")))"];
        let head = format!("{} __attribute__((noinline)) int f{file}_{number}(int n)", random.choice(linkage).unwrap());
        if let name @ [_, ..] = random.choice(ODD_NAMES).unwrap().as_bytes() {
            writeln!(text, "{head} __asm__(\"f{file}_{number}{}\");", str::from_utf8(name).unwrap()).unwrap();
        }
        let constant = 10 * file + number;
        match is_straight {
            true => writeln!(text, "{head} {{ return {callee}(n + {constant}); }}").unwrap(),
            false => writeln!(text, "{head} {{ if (n > 3) sink = {callee}(n); return sink + {constant}; }}").unwrap(),
        }
        callee = format!("f{file}_{number}");
        names.push(callee.clone());
    }
    text + &format!("int (*all{file}[])(int) = {{{}}};\n", names.join(", "))
}

fn records_of(work: &Work, files: &[&str]) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for bytes in files.iter().map(|file| work.read(file)) {
        let file = object::File::parse(&*bytes).unwrap();
        for section in file.sections().filter(|section| section.name() == Ok(".pseudo_probe")) {
            // Records are cut alike in either byte order.
            all.extend(records(section.data().unwrap()).into_iter().map(|record| record.1.to_vec()));
        }
    }
    sorted(all)
}

#[test]
#[ignore = "needs reference tools"]
fn every_record_survives() {
    let mut links = 0;
    for seed in seeds(24) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        let (triple, linkers) = TARGETS[seed as usize % TARGETS.len()];
        let level = match triple {
            // clang 22 crashes at any other level.
            "thumbv7-linux-gnueabihf" => "-O0 ",
            "riscv64-linux-gnu" => "-O1 ",
            _ => random.choice(["-O0 ", "-O1 "]).unwrap(),
        };
        let compiled_with =
            level.to_owned() + &some_of(random, &["-ffunction-sections", "-fno-unique-section-names", "-xc++"]);
        for file in 0..2 {
            work.write(&format!("{file}.c"), source(file, triple.starts_with("riscv"), random));
        }
        let compile = work.run("clang-22").words("-w -fPIC -fno-exceptions -fpseudo-probe-for-profiling -c");
        compile.args(["-target", triple]).words(&compiled_with).words("0.c 1.c").ok();
        let wanted = records_of(&work, &["0.o", "1.o"]);

        for linker in linkers {
            let joiner = random.choice([None, None, Some(linkers[0]), Some("ld.lld-22")]).unwrap();
            if let Some(joiner) = joiner {
                work.run("env").words(joiner).words("-r 0.o 1.o -o joined.o").ok();
            }
            let inputs = if joiner.is_some() { "joined.o" } else { "0.o 1.o" };
            let mut flags = some_of(random, &["--gc-sections", "-s", "-x", "--defsym=x=1", "--unique=.pseudo_probe"]);
            if !linker.contains("bfd") {
                flags = flags.replace("--unique=.pseudo_probe", "");
            }
            let (program, own_flags) = linker.split_once(' ').unwrap_or((linker, ""));
            let words = format!("{own_flags} -shared {flags} {inputs} -o out");
            let case = format!("seed {seed}, {triple} {compiled_with}, {joiner:?}, {program} {words}");
            if work.run(program).words(&words).finish().code != Some(0) {
                continue;
            }
            let finished = work.probelink("link --linker").args([program, "--"]).words(&words).finish();
            assert_eq!(finished.code, Some(0), "{case}: {finished:?}");
            let kept = records_of(&work, &["out"]);
            assert!(kept == wanted, "{case}: {} of {} records: {}", kept.len(), wanted.len(), finished.stderr);
            links += 1;
        }
    }
    assert!(links >= 2 * seeds(24).count(), "{links}");
}
