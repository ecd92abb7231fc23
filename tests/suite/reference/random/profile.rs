//! Profiles of random programs. The judges are llvm-profgen, and for Mach-O clang and the emulator's own counts.

use std::collections::BTreeMap;

use fastrand::Rng;
use object::{Object, ObjectSymbol};
use testkit::Linker::{Ld64, Lld, Zig};
use testkit::perf::{Recording, branches_of};
use testkit::{Run, Target, Work, sample, seeds};

use super::some_of;
use crate::Product;
use crate::reference::profile::profile_of_profgen;

const FUNCTIONS: usize = 14;
const FILES: [&str; 2] = ["main", "other"];

/// A function calls only those before it.
fn call(random: &mut Rng, caller: usize) -> String {
    match random.usize(..4) {
        _ if caller == 0 => "x * 3".to_owned(),
        0 if caller > 3 => format!("table[x % 3](x + {})", random.u8(..)),
        _ => format!("f{}(x + {})", random.usize(..caller), random.u8(..)),
    }
}

fn statement(random: &mut Rng, caller: usize) -> String {
    let [first, second] = [(); 2].map(|()| call(random, caller));
    let divisor = random.u8(2..6);
    match random.usize(..6) {
        0 => format!("if (x % {divisor} == 0) return {first};"),
        1 => format!("if (x % {divisor}) x += {first}; else sink = {second};"),
        2 => format!("for (unsigned i = x % {divisor}; i; i--) sink = sink + i;"),
        3 => format!("if (sink == 123456789) sink = {first};"),
        4 => format!("switch (x % 5) {{ case 0: x = {first}; break; case 1: sink = 1; case 3: sink = 3; }}"),
        _ => format!("x ^= {first};"),
    }
}

/// Writes C++ with inlined, indirect and tail calls, and COMDATs. Gives the functions that are never inlined.
fn write_program(work: &Work, random: &mut Rng) -> Vec<String> {
    let mut header = String::from("extern volatile unsigned sink;\nextern unsigned (*table[3])(unsigned);\n");
    let mut sources = FILES.map(|_| String::from("#include \"all.h\"\n"));
    let mut never_inlined = Vec::new();
    for index in 0..FUNCTIONS {
        let body: Vec<String> = (0..random.usize(1..4)).map(|_| statement(random, index)).collect();
        // The store keeps each call alive, and each function unlike the others.
        let body = format!("{{\nsink = {index};\n{}\nreturn {};\n}}\n", body.join("\n"), call(random, index));
        let declaration = format!("unsigned f{index}(unsigned x)");
        let is_kept = random.usize(..3) == 0 || index == FUNCTIONS - 1;
        let attribute = if is_kept { "__attribute__((noinline))" } else { "" };
        match random.usize(..4) {
            0 if !is_kept => header += &format!("static {declaration} {body}"),
            0 | 1 => header += &format!("{attribute} inline {declaration} {body}"),
            _ => {
                header += &format!("{declaration};\n");
                sources[random.usize(..2)] += &format!("{attribute} {declaration} {body}");
            }
        }
        if is_kept {
            let name = format!("f{index}");
            never_inlined.push(format!("_Z{}{name}j", name.len()));
        }
    }
    sources[1] += "volatile unsigned sink;\nextern \"C\" [[gnu::used]] void __main() {}\nunsigned (*table[3])(unsigned);\n\
        void fill() { table[0] = f0; table[1] = f1; table[2] = f2; }\n";
    sources[0] += &format!(
        "void fill();\nint main(int count, char **) {{\nfill();\n\
         for (unsigned x = 0; x < 20u * count; x++) sink = f{}(x) + f{}(x);\nreturn 0;\n}}\n",
        FUNCTIONS - 1,
        FUNCTIONS - 2
    );
    work.write("all.h", header);
    for (name, text) in FILES.iter().zip(sources) {
        work.write(&format!("{name}.cpp"), text);
    }
    never_inlined
}

fn compiler(work: &Work, target: Target, flags: &str) -> Run {
    target.compiler().inside(work.path("")).words("-fpseudo-probe-for-profiling -fno-exceptions").words(flags)
}

#[test]
#[ignore = "needs reference tools"]
fn random_profiles_are_those_of_llvm_profgen() {
    for seed in seeds(6) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        write_program(&work, random);
        let gc = some_of(random, &["--gc-sections"]);
        let pe =
            format!("/opt:{},noicf /entry:main /subsystem:console /out:out", random.choice(["ref", "noref"]).unwrap());
        for (target, link) in [
            ("elf", format!("ld.lld-22 -- {gc} -e main -o out")),
            ("elf", format!("ld.bfd -- {gc} -e main -o out")),
            ("elf-arm64", format!("ld.lld-22 -- {gc} -e main -o out")),
            ("mingw", format!("ld.lld-22 -- -m i386pep {gc} -e main -o out")),
            ("coff", format!("lld-link-22 -- /debug:dwarf {pe}")),
        ] {
            let level = random.choice(["-O0", "-O1", "-O2", "-Os", "-O3"]).unwrap();
            let lto = random.choice(["", "", "-flto=thin", "-flto"]).filter(|_| link.contains("lld")).unwrap_or("");
            let others = some_of(random, &["-ffunction-sections", "-fdebug-info-for-profiling"]);
            let codeview = if target == "coff" { "-gcodeview" } else { "" };
            let flags = format!("-gdwarf {codeview} -g {level} {lto} {others}");
            let case = format!("seed {seed}: {target} {flags}, {link}");
            compiler(&work, Target(target), &flags).words("main.cpp other.cpp").ok();
            work.probelink("link --linker").words(&link).words("main.o other.o").ok();
            sample(&work, "out");

            // Real samples miss much, and their ranges and branches do not agree.
            let whole = work.text("branches");
            for samples in [thinned(&whole, random), whole] {
                work.write("branches", samples);
                profile_of_profgen(&work, &case);
            }
            let wanted = work.text("theirs");
            // With every instruction counted, plain addresses give the same but for the targets of calls.
            let plain = work.probelink("profile out addresses -o -").ok();
            assert_eq!(first_difference(&plain, &wanted), None, "{case}");
            assert!(wanted.lines().any(|line| line.starts_with("main:")), "{case}");
            if target == "coff" {
                // The same code, with its symbols only in a PDB.
                let symbols = work.run("llvm-nm-22").words("-j out").ok();
                let statics =
                    Vec::from_iter(symbols.lines().filter_map(|name| name.strip_prefix('?')?.split_once(".__uniq.")));
                let with_pdb = link.replace("/debug:dwarf", "/debug");
                work.probelink("link --linker").words(&with_pdb).words("main.o other.o").ok();
                let finished = work.probelink("profile out branches -o -").finish();
                // A PDB gives static functions of one name nothing to tell them apart.
                let has_namesakes = statics.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1);
                let is_right = finished.stdout == wanted || has_namesakes && finished.stderr.contains("left out");
                assert!(is_right, "{case}: {}", finished.stderr);
            }
        }
    }
}

/// Writes `perf.data` of the last emulated run of `out`, and has perf confirm its branches.
fn record_branches(work: &Work, slide: u64) {
    let taken = branches_of(&work.text("taken"));
    let mut recording = Recording::new(&work.read("out"), "/elsewhere/out", slide);
    recording.add(&taken);
    work.write("perf.data", recording.as_file());
    work.write("pipe.data", recording.as_pipe());
    let printed = work.run("perf").words("script -F brstack").ok();
    let in_order = printed.lines().flat_map(|stack| stack.split_whitespace().rev());
    let wanted = taken.iter().map(|[from, to]| format!("{:#x}/{:#x}/", from + slide, to + slide));
    assert!(
        in_order.clone().count() == taken.len() && in_order.zip(wanted).all(|(it, wanted)| it.starts_with(&wanted))
    );
}

#[test]
#[ignore = "needs reference tools"]
fn branch_stacks_give_the_profile_of_llvm_profgen_by_probes_and_by_lines() {
    for seed in seeds(6) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        write_program(&work, random);
        for marks in ["-fpseudo-probe-for-profiling", "-fdebug-info-for-profiling", ""] {
            let target = Target(random.choice(["elf", "elf", "elf-arm64"]).unwrap());
            let flags = format!("-g -fno-exceptions {marks} {}", random.choice(["-O1", "-O2", "-Os", "-O3"]).unwrap());
            let link = some_of(random, &["--build-id", "--gc-sections", "-zseparate-code"]);
            let case = format!("seed {seed}: {} {flags}, {link}", target.0);
            target.compiler().inside(work.path("")).words(&flags).words("main.cpp other.cpp").ok();
            work.probelink("link --linker ld.lld-22 -- -e main -o out main.o other.o").words(&link).ok();
            sample(&work, "out");
            record_branches(&work, random.u64(..3) << 32);

            let profgen = || work.run("llvm-profgen-22").words("--binary=out --perfdata=perf.data");
            profgen().words("--format=text --output=theirs").ok();
            profgen().words("--skip-symbolization --output=offsets").ok();
            for samples in ["perf.data", "pipe.data", "offsets"] {
                let (ours, theirs) = (work.probelink("profile out -o -").arg(samples).ok(), work.text("theirs"));
                assert!(
                    ours == theirs,
                    "{case}, {samples}: {:?}",
                    ours.lines().zip(theirs.lines()).find(|(a, b)| a != b)
                );
            }
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn wrong_samples_get_a_refusal_or_the_right_profile() {
    for seed in seeds(6) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        let marks = random.choice(["-fpseudo-probe-for-profiling", ""]).unwrap();
        let link = some_of(random, &["--build-id", "--image-base=0x1000"]);
        let build = |random: &mut Rng| {
            write_program(&work, random);
            Target("elf").compiler().inside(work.path("")).words("-g -O2 main.cpp other.cpp").words(marks).ok();
            work.probelink("link --linker ld.lld-22 -- -e main -o out main.o other.o").words(&link).ok();
            sample(&work, "out");
        };
        build(random);
        record_branches(&work, 0);
        for name in ["addresses", "branches"] {
            work.write(&format!("old-{name}"), work.read(name));
        }
        build(random);
        let wanted = work.probelink("profile out addresses -o -").ok();
        let in_decimal = |line: &str| {
            let (address, count) = line.split_once(' ').unwrap();
            format!("{} {count}\n", u64::from_str_radix(&address[2..], 16).unwrap())
        };
        work.write("decimal", work.text("addresses").lines().map(in_decimal).collect::<String>());
        assert_eq!(work.probelink("profile out decimal -o -").ok(), wanted, "seed {seed}");

        let base = if link.contains("image-base") { 0x1000 } else { 0x20_0000 };
        let slid = [1, 16, 0x100, 0x1000].map(|slide| format!("addresses --load-address {}", base - slide));
        for samples in ["old-addresses", "old-branches", "perf.data"].into_iter().chain(slid.iter().map(|it| &**it)) {
            let finished = work.probelink("profile out -o profile").words(samples).finish();
            let is_refused = finished.code == Some(1) && !work.path("profile").exists();
            assert!(is_refused, "seed {seed}, {samples}: {finished:?}");
        }
    }
}

/// ELF's profile is judged by llvm-profgen above, and is of the same code.
#[test]
#[ignore = "needs reference tools"]
fn clang_takes_a_profile_by_lines_from_each_format() {
    for (target, flags, link) in [
        ("x86_64", "-g", "ld64.lld-22 -- -arch x86_64 -platform_version macos 11 11 -o out"),
        ("arm64", "-g", "ld64.lld-22 -- -arch arm64 -platform_version macos 11 11 -o out"),
        ("coff", "-g -gdwarf", "lld-link-22 -- /debug:dwarf /entry:main /subsystem:console /out:out"),
        ("coff", "-g -gcodeview", "lld-link-22 -- /debug:full,symtab /entry:main /subsystem:console /out:out"),
    ] {
        let work = Work::with([testkit::repository("examples/collatz/collatz.c")]);
        let compile = || Target(target).compiler().inside(work.path("")).words(flags).words("-O2 collatz.c");
        compile().words("-fdebug-compilation-dir").arg(work.path("")).ok();
        work.probelink("link --linker").words(link).arg("collatz.o").ok();
        sample(&work, "out");
        for samples in ["branches", "addresses"] {
            let case = format!("{target} {flags} {samples}");
            work.probelink("profile out -o ours").arg(samples).ok();
            // `step` is called 3 lines below the start of its caller, and has only one line.
            let profile = work.text("ours");
            assert!(profile.starts_with("chain_length:") && profile.contains("\n 3: step:"), "{case}: {profile}");
            assert!(
                profile.split("step:").nth(1).unwrap().lines().nth(1).unwrap().starts_with("  0: "),
                "{case}: {profile}"
            );
            let rebuilt =
                compile().words("-fprofile-sample-use=ours -Rpass=sample-profile -S -emit-llvm -o ir").finish();
            assert!(
                rebuilt.stderr.contains("'step' inlined into 'chain_length' to match profiling"),
                "{case}: {rebuilt:?}"
            );
            assert!(entry_counts(&work.text("ir"))["chain_length"] >= 299, "{case}");
        }
    }
}

/// The first two lines that differ in more than the targets of a call.
fn first_difference<'t>(ours: &'t str, theirs: &'t str) -> Option<(&'t str, &'t str)> {
    assert_eq!(ours.lines().count(), theirs.lines().count());
    let without_targets = |line: &'t str| line.split_whitespace().take(2);
    ours.lines().zip(theirs.lines()).find(|(ours, theirs)| without_targets(ours).ne(without_targets(theirs)))
}

/// About a third of the ranges and of the branches, with the first of each.
fn thinned(samples: &str, random: &mut Rng) -> String {
    let lines = samples.lines().filter(|line| line.contains(':'));
    let (branches, ranges): (Vec<&str>, Vec<&str>) = lines.partition(|line| line.contains("->"));
    let mut text = String::new();
    for all in [ranges, branches] {
        let kept: Vec<&str> =
            all[..1].iter().chain(all[1..].iter().filter(|_| random.usize(..3) == 0)).copied().collect();
        text += &format!("{}\n{}\n", kept.len(), kept.join("\n"));
    }
    text
}

/// How often the first instruction of each function ran, by the compiler's name for it.
fn entries_of_run(work: &Work) -> BTreeMap<String, u64> {
    let (image, hits) = (work.read("out"), work.text("addresses"));
    let hits: BTreeMap<&str, &str> = hits.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let mut entries = BTreeMap::new();
    for symbol in object::File::parse(&*image).unwrap().symbols() {
        if let Some(count) = hits.get(&*format!("{:#x}", symbol.address())) {
            entries.insert(symbol.name().unwrap()[1..].to_owned(), count.parse().unwrap());
        }
    }
    entries
}

/// The entry count of each function that the LLVM IR `text` defines.
pub fn entry_counts(text: &str) -> BTreeMap<&str, i64> {
    let mut counts = BTreeMap::new();
    for line in text.lines().filter(|line| line.starts_with("define ")) {
        let name = line.split_once('@').unwrap().1.split_once('(').unwrap().0;
        let node = line.split_once("!prof ").unwrap().1.split(' ').next().unwrap();
        let count = text.split_once(&format!("\n{node} = !{{!\"function_entry_count\", i64 ")).unwrap().1;
        counts.insert(name, count.split(['}', ',']).next().unwrap().parse().unwrap());
    }
    counts
}

#[test]
#[ignore = "needs reference tools"]
fn clang_takes_random_mach_o_profiles_with_the_true_entry_counts() {
    for seed in seeds(4) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        let never_inlined = write_program(&work, random);
        for target in [Target("arm64-23"), Target("x86_64-23")] {
            let flags = format!("-g -fvisibility=hidden {}", random.choice(["-O1", "-O2", "-Os"]).unwrap());
            compiler(&work, target, &flags).words("main.cpp other.cpp").ok();
            let linker = random.choice([Lld, Ld64, Zig]).unwrap();
            work.link(linker, Target(target.base()), &some_of(random, &["-dead_strip"])).words("main.o other.o").ok();
            sample(&work, "out");
            let mut wanted = entries_of_run(&work);
            wanted.retain(|name, _| never_inlined.contains(name));

            for samples in ["branches", "addresses"] {
                let case = format!("seed {seed}: {} {flags}, {linker:?}, {samples}", target.0);
                assert!(work.probelink("profile out -o ours").arg(samples).ok().contains("(100.0%)"), "{case}");
                work.run("llvm-profdata-22").words("merge --sample ours -o binary").ok();
                let mut judged = BTreeMap::new();
                for file in FILES {
                    let rebuild =
                        compiler(&work, target, &flags).words("-fprofile-sample-use=ours -S -emit-llvm -o ir");
                    // Inference would adjust the counts to the loops around them. Without it, clang adds 1 to each.
                    let rebuild = rebuild.words("-mllvm -sample-profile-use-profi=false");
                    let said = rebuild.words(&format!("-mllvm -report-profile-staleness {file}.cpp")).finish();
                    assert!(said.code == Some(0) && said.stderr.starts_with("(0/"), "{case}: {said:?}");
                    for (name, count) in entry_counts(&work.text("ir")) {
                        if wanted.contains_key(name) {
                            judged.insert(name.to_owned(), count as u64 - 1);
                        }
                    }
                }
                assert_eq!(judged, wanted, "{case}");
                assert!(judged["_Z3f13j"] == 20, "{case}");
            }
        }
    }
}
