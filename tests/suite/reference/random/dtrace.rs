//! A linked program fires in the emulator what its native build prints.

use fastrand::Rng;
use testkit::Linker::{Ld64, Lld, OlderLld, Zig};
use testkit::{Linker, Target, Work, emulate, seeds};

use super::{FILES, lto_flags, some_of, sources};
use crate::Product;

/// What the program prints with its probes off, and then on.
pub fn native_output(work: &Work) -> String {
    let compiler = || work.run("cc").words("-w -DNATIVE -Dmain=case_main -DSECTION(name)=");
    compiler().words("-c libone.c libtwo.c").ok();
    work.run("ar").words("rcs native.a libone.o libtwo.o").ok();
    compiler().words("main.c other.c third.c native.c native.a -o native").ok();
    let printed = ["off", "on"].map(|state| work.run(work.path("native")).arg(state).ok());
    printed.concat().replace("__", "-")
}

/// Compiles the program, and returns the linker's inputs.
pub fn compile(work: &Work, random: &mut Rng, target: Target, lto: [&str; 5]) -> &'static str {
    let level = random.choice(["-O0", "-O2", "-Os", "-Oz"]).unwrap();
    let debug = some_of(random, &["-g"]);
    for (name, lto) in FILES.iter().zip(lto) {
        let compiler = target.compiler().inside(work.path("")).words(&format!("{level} {debug} {lto} {name}.c"));
        compiler.arg("-DSECTION(name)=__attribute__((section(\"__TEXT,__\" #name)))").ok();
    }
    _ = std::fs::remove_file(work.path("libcase.a"));
    work.run("llvm-ar-22").words("--format=darwin rcs libcase.a libone.o libtwo.o").ok();
    if lto[1..3] != ["", ""] || random.bool() {
        return "main.o other.o third.o libcase.a";
    }
    // Now two static functions of each name are in one object.
    let arch = if matches!(target.0, "arm" | "thumb") { "armv7" } else { target.0 };
    work.run(Ld64.program()).words("-r -keep_private_externs other.o third.o -o joined.o -arch").arg(arch).ok();
    "main.o joined.o libcase.a"
}

pub fn linker_flags(random: &mut Rng, linker: Linker) -> String {
    let common = some_of(random, &["-dead_strip", "-x -S"]);
    if linker == Zig {
        return common;
    }
    // The directories are used again by later links of other objects.
    let lto = some_of(random, &["-export_dynamic", "-cache_path_lto cache"]);
    let objects = some_of(random, &[&format!("-object_path_lto objects-{}", linker.name())]);
    let folding = if linker == Ld64 { "" } else { random.choice(["", "--icf=all", "--icf=safe"]).unwrap() };
    format!("{common} {lto} {objects} {folding}")
}

/// Each seed links four times for each of four wide targets, and twice for a narrow one. Without LTO it links more.
#[test]
#[ignore = "needs reference tools"]
fn random_programs_through_each_linker() {
    let mut links = 0;
    let mut zig_crashes = 0;
    for seed in seeds(10) {
        let random = &mut Rng::with_seed(seed);
        let work = sources(random);
        let wanted = native_output(&work);
        assert!(wanted.contains("shop:start 1"));
        let narrow = Target::RUNNABLE[random.usize(2..5)];
        for target in [Target("arm64"), Target("x86_64"), Target("arm64"), Target("x86_64"), narrow] {
            let lto = if target == narrow { [""; 5] } else { lto_flags(random) };
            let inputs = compile(&work, random, target, lto);
            // zig has no LTO for Mach-O, and an older lld cannot read this bitcode.
            let older = OlderLld(random.choice([17, 19]).unwrap());
            let others = if lto == [""; 5] { vec![Zig, Zig, older] } else { Vec::new() };
            // ld64 takes this path for a file or a directory, by the kind of LTO, and cannot change one into the other.
            _ = std::fs::remove_file(work.path("objects-ld64"));
            if lto.contains(&"-flto") {
                _ = std::fs::remove_dir_all(work.path("objects-ld64"));
            }
            for linker in [Lld, Lld, Ld64, Ld64].into_iter().chain(others) {
                if !linker.targets().contains(&target) {
                    continue;
                }
                let flags = linker_flags(random, linker);
                let case = format!("seed {seed}, {} {lto:?}, {linker:?} {flags} {inputs}", target.0);
                let finished = work.link(linker, target, &flags).words(inputs).finish();
                if linker == Zig && finished.stderr.contains("panic") {
                    // zig cannot read every object that `ld -r` makes, with or without us.
                    let bare = work.run(Zig.program()).args(Zig.arguments(target, "-undefined dynamic_lookup"));
                    assert!(bare.words(inputs).finish().stderr.contains("panic"), "{case}");
                    zig_crashes += 1;
                    continue;
                }
                assert_eq!(finished.code, Some(0), "{case}: {}", finished.stderr);
                // A provider that is only ever tested has no type symbols.
                let mut own = finished.stderr.lines().filter(|line| line.contains("probelink"));
                assert!(
                    own.all(|line| line.contains(" symbol; ") && !line.contains(".probelink-")),
                    "{case}: {finished:?}"
                );
                assert_eq!(emulate(&work.path("out")), wanted, "{case}");
                work.probelink("check out").ok();
                links += 1;
            }
        }
    }
    assert!(zig_crashes <= links / 5, "{zig_crashes}");
    println!("links: {links} of Mach-O");
}
