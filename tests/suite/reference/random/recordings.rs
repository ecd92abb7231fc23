//! Real recordings of programs whose hot functions are known. The judge is `perf script`.

use std::collections::BTreeMap;

use fastrand::Rng;
use testkit::{Work, seeds, tools};

use crate::Product;

const FUNCTIONS: usize = 4;

/// Each function of the program and of its library spins for a time of its own, and `never` only in the decoy.
/// The program forks, and its child runs the library's functions.
fn write_program(work: &Work, random: &mut Rng) {
    let spin = |name: &str| {
        format!(
            "__attribute__((noinline)) void {name}(unsigned n) {{\nunsigned x = sink;\ndo\nsink = x = x * x + __LINE__;\nwhile (--n);\n}}\n"
        )
    };
    let mut define = |prefix: &str| {
        let names = Vec::from_iter((0..FUNCTIONS).map(|number| format!("{prefix}{number}")));
        let calls: String = names.iter().map(|name| format!("{name}({});\n", random.u32(2..12) * 1_000_000)).collect();
        let functions: String = names.iter().map(|name| spin(name)).collect();
        format!("static volatile unsigned sink;\n{functions}void all_{prefix}(void) {{\n{calls}}}\n")
    };
    work.write("library.c", define("shared"));
    let main = "void all_shared(void);\nint main(void) {\n#ifdef DECOY\nnever(30000000);\n#else\n\
        if (fork()) all_own(), wait(0); else all_shared();\n#endif\n}\n";
    work.write(
        "main.c",
        format!("#include <unistd.h>\n#include <sys/wait.h>\n{}{}{main}", define("own"), spin("never")),
    );
}

/// The timer's samples in each function of `image`, as perf counts them.
fn counts_of_perf(work: &Work, image: &str) -> BTreeMap<String, u64> {
    let printed = work.run("perf").words("script -i perf.data -G -F event,ip,sym,dso").ok();
    let own = format!("({})", work.path(image).display());
    let mut counts = BTreeMap::new();
    for line in printed.lines().filter(|line| line.contains("cpu-clock") && line.ends_with(&own)) {
        *counts.entry(line.split_whitespace().nth(2).unwrap().to_owned()).or_default() += 1;
    }
    counts
}

/// Requires the summary of a profile to have perf's counts, and gives the profile.
fn profile(work: &Work, image: &str, samples: &str, wanted: &BTreeMap<String, u64>, case: &str) -> String {
    let summary = work.probelink("profile -o profile").arg(image).words(samples).ok();
    let placed: u64 = summary.split_whitespace().nth(2).unwrap().parse().unwrap();
    let spinning = wanted.iter().filter(|(name, _)| name.ends_with(|last: char| last.is_ascii_digit()));
    assert_eq!(spinning.clone().count(), FUNCTIONS, "{case}: {wanted:?}");
    for (name, count) in spinning {
        let permille = count * 1000 / placed;
        let line = format!(" {}.{}%  {name}\n", permille / 10, permille % 10);
        assert!(summary.contains(&line), "{case}, {image}, {samples}: no {line}in {summary}");
    }
    let text = work.text("profile");
    assert!(!text.contains("never"), "{case}");
    text
}

#[test]
#[ignore = "needs reference tools"]
fn only_the_samples_of_the_image_count_in_each_kind_of_recording() {
    for seed in seeds(3) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        write_program(&work, random);
        let marks = ["-fpseudo-probe-for-profiling", ""][seed as usize % 2];
        let linker = random.choice(["lld", "bfd"]).unwrap();
        let options = ["", "-z", "-g --buildid-mmap -e page-faults"][seed as usize % 3];
        let case = format!("seed {seed}: {marks} {linker} {options}");
        let build = |words: &str| {
            let compiler = work.probelink("wrap clang-22 -O2 -g -fPIC -Wl,--build-id,-rpath,$ORIGIN").words(marks);
            compiler.arg(format!("-fuse-ld={linker}")).words(words).ok()
        };
        build("-shared library.c -o libwork.so");
        build("main.c -L. -lwork -o app");
        // It has the program's name, and without randomisation its addresses too.
        std::fs::create_dir(work.path("decoy")).unwrap();
        build("-DDECOY main.c -o decoy/app");
        let script = "setarch -R ./app & ./app & setarch -R decoy/app; wait";
        let record = work.run("perf").words("record -q -N -o perf.data -e cpu-clock:u").words(options);
        record.args(["sh", "-c", script]).ok();
        work.run("gzip").words("-k perf.data").ok();
        let mut others = vec!["perf.data.gz"];
        if options.is_empty() {
            work.run("sh").args(["-c", "perf inject -b -i perf.data -o - >pipe.data"]).ok();
            work.run(tools::installed("samply/bin/samply"))
                .words("import --save-only -o profile.json.gz perf.data")
                .ok();
            others.extend(["pipe.data", "profile.json.gz"]);
        }

        for image in ["app", "libwork.so"] {
            let wanted = counts_of_perf(&work, image);
            let text = profile(&work, image, "perf.data", &wanted, &case);
            for samples in &others {
                assert_eq!(profile(&work, image, samples, &wanted, &case), text, "{case}, {samples}");
            }
            let doubled = wanted.iter().map(|(name, count)| (name.clone(), 2 * count)).collect();
            profile(&work, image, "perf.data perf.data.gz", &doubled, &case);
        }

        build("main.c -DANOTHER -O1 -L. -lwork -o app");
        std::fs::remove_file(work.path("profile")).unwrap();
        for samples in others {
            work.probelink("profile app -o profile").arg(samples).refuses(&["is of another build"]);
        }
        assert!(!work.path("profile").exists());
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_pipe_from_perf_and_the_causes_of_a_refusal() {
    let work = Work::with([testkit::repository("examples/collatz/collatz.c")]);
    let record = |flags: &str| {
        work.probelink("wrap clang-22 -O2 -Wl,--build-id collatz.c -o app").words(flags).ok();
        work.run("perf").words("record -q -N -o perf.data -e cpu-clock:u ./app 200000").ok();
    };
    let refuses = |parts: &[&str]| work.probelink("profile app perf.data -o profile").refuses(parts);
    record("");
    refuses(&["neither pseudo probes nor debug information", "chain_length"]);
    record("-gline-tables-only");
    refuses(&["only line tables", "-fdebug-info-for-profiling"]);
    record("-fpseudo-probe-for-profiling");
    refuses(&["inlined code cannot be counted", "-g"]);

    record("-g -fpseudo-probe-for-profiling");
    let whole = work.probelink("profile app perf.data -o -").ok();
    for options in ["", "-z"] {
        let script = format!("perf record -q -N {options} -o - ./app 200000 | \"$0\" profile app - -o piped");
        let summary = work.run("sh").args(["-c", &script, crate::PROBELINK]).ok();
        assert!(summary.lines().nth(1).unwrap().ends_with("%  chain_length"), "{summary}");
    }
    work.run("llvm-objcopy-22").words("--only-keep-debug app app.debug").ok();
    work.run("llvm-objcopy-22").words("--strip-all --add-gnu-debuglink=app.debug app").ok();
    assert_eq!(work.probelink("profile app perf.data -o -").ok(), whole);
    work.probelink("profile app.debug perf.data -o profile").refuses(&["not its debug file"]);
    work.write("app.debug", std::fs::read("/bin/true").unwrap());
    refuses(&["app.debug is not used", "neither pseudo probes nor debug information"]);
    work.probelink("profile /bin/true perf.data -o profile").refuses(&["has no samples of it; most are of", "/app"]);
    assert!(!work.path("profile").exists());
}
