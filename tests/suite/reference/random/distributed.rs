//! ThinLTO that is spread over machines must give the probes of a local link.

use std::fmt::Write;

use fastrand::Rng;
use testkit::{Run, Work, emulate, repository, seeds, tools};

use crate::reference::random::some_of;
use crate::reference::uprobes::Kernel;
use crate::{Product, items, sorted, text};

const FILES: [&str; 4] = ["0", "1", "2", "3"];
const FUNCTIONS_PER_FILE: usize = 4;
const PROBES: usize = 5;

/// Each file has a static function of the same name. Each site counts its own hits, and the program prints the counts.
fn write_sources(work: &Work, random: &mut Rng, may_use_sdt: bool) {
    let probes: String = (0..PROBES).map(|probe| format!("probe p{probe}(int); ")).collect();
    work.write("app.d", format!("provider app {{ {probes}}};"));
    work.probelink("dtrace -h -s app.d").ok();
    let site = |random: &mut Rng| format!("SITE({});", random.usize(..PROBES));
    let mut main = format!("volatile int hits[{PROBES}];\nint main(int n, char **words) {{\nSITE(0);\n");
    let mut sources = Vec::new();
    for file in FILES {
        let mut source = String::from(if may_use_sdt && random.bool() {
            "#include <sys/sdt.h>\n#define FIRE(probe) STAP_PROBE1(app, p##probe, n)\n"
        } else {
            "#include \"app.h\"\n#define FIRE(probe) APP_P##probe(n)\n"
        });
        source += "#define SITE(probe) FIRE(probe); hits[probe]++\nextern volatile int hits[];\n";
        writeln!(source, "static __attribute__((noinline)) int own(int n) {{ {} return n; }}", site(random)).unwrap();
        for number in 0..FUNCTIONS_PER_FILE {
            let attribute = random.choice(["", "", "noinline", "used, visibility(\"hidden\")"]).unwrap();
            let result = random.choice(["n", "own(n)"]).unwrap();
            let body = format!("{} return {result};", site(random));
            writeln!(source, "__attribute__(({attribute})) int f{file}_{number}(int n) {{ {body} }}").unwrap();
            if random.u8(..3) > 0 {
                writeln!(main, "int f{file}_{number}(int); n = f{file}_{number}(n);").unwrap();
            }
        }
        sources.push(source);
    }
    let report = format!("for (int probe = 0; probe < {PROBES}; probe++) __builtin_printf(\"%d\\n\", hits[probe]);");
    sources[0] += &format!("{main}#ifdef __linux__\n{report}\n#endif\nreturn 0;\n}}\n");
    for (file, source) in FILES.iter().zip(&sources) {
        work.write(&format!("{file}.c"), source);
    }
}

/// Makes `local`, and `steps` by an index, a compiler for each file, and a link of their objects.
fn link_locally_and_in_steps(work: &Work, clang: impl Fn() -> Run, link_flags: &str) {
    clang().words("-flto=thin -c").args(FILES.map(|file| format!("{file}.c"))).ok();
    let link = |flags: &str| clang().words(link_flags).words(flags);
    let bitcode = FILES.map(|file| format!("{file}.o"));
    link("-flto=thin -o local").args(&bitcode).ok();

    let indexed = link("-flto=thin -Wl,--thinlto-index-only=objects -o steps").args(&bitcode).finish();
    assert_eq!((indexed.code, &*indexed.stderr, work.path("steps").exists()), (Some(0), "", false));
    let mut native = Vec::new();
    for object in work.text("objects").lines() {
        let compile =
            clang().words(&format!("-x ir {object} -fthinlto-index={object}.thinlto.bc -c -o native-{object}"));
        compile.arg("-Wno-unused-command-line-argument").ok();
        native.push(format!("native-{object}"));
    }
    link("-o steps").args(native).ok();
}

/// Without their addresses.
fn pseudo_probes(work: &Work, image: &str) -> Vec<String> {
    let listing = work.json(&format!("list {image}"));
    let describe = |probe: &serde_json::Value| {
        let mut probe = probe.as_object().unwrap().clone();
        probe.remove("address");
        serde_json::to_string(&probe).unwrap()
    };
    sorted(items(&listing["pseudo_probes"]).iter().map(describe))
}

#[test]
#[ignore = "needs reference tools"]
fn for_linux_in_steps_and_through_a_distributor() {
    let kernel = Kernel::new();
    for seed in seeds(3) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        write_sources(&work, random, true);
        let flags = some_of(random, &["-Wl,--gc-sections", "-Wl,--icf=all"]) + " -fuse-ld=lld";
        let case = format!("seed {seed}, {flags}");
        let clang = || work.probelink("wrap clang-22 -O2 -fPIC -ffunction-sections -fpseudo-probe-for-profiling");
        link_locally_and_in_steps(&work, clang, &flags);
        let distributor = format!("-fthinlto-distributor={}", repository("tests/kit/distributor.py").display());
        clang().words(&flags).words("-flto=thin 0.o 1.o 2.o 3.o -o farmed").arg(distributor).ok();
        assert!(work.text("farm.log").starts_with("4\n"), "{case}");

        assert!(pseudo_probes(&work, "local").len() > 1, "{case}");
        for image in ["local", "steps", "farmed"] {
            work.probelink("check --require-pseudo-probes").arg(image).ok();
            let traced = kernel.trace(&work, "before", image, image);
            let hits = (0..PROBES).map(|probe| traced.hits.get(&format!("app:p{probe}")).map_or(0, |count| *count));
            let counted = traced.output.split_whitespace().map(|count| count.parse::<u64>().unwrap());
            assert_eq!(Vec::from_iter(hits), Vec::from_iter(counted), "{case}, {image}");
            // Which functions are folded depends on whether the linker could be told to spare some.
            if !flags.contains("icf") {
                assert_eq!(work.sites(image), work.sites("local"), "{case}, {image}");
                assert_eq!(pseudo_probes(&work, image), pseudo_probes(&work, "local"), "{case}, {image}");
            }
        }
    }
}

/// ld64.lld has no distributor.
#[test]
#[ignore = "needs reference tools"]
fn for_macos_in_steps() {
    for seed in seeds(2) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        write_sources(&work, random, false);
        let target = random.choice(["arm64-apple-macos11", "x86_64-apple-macos11"]).unwrap();
        let clang = || work.probelink("wrap clang-22 -O2 -target").arg(target).env("SDKROOT", tools::installed("sdk"));
        link_locally_and_in_steps(&work, clang, &some_of(random, &["-Wl,-dead_strip"]));
        assert_eq!(text(&work.json("check steps")["files"][0]["type"]), "image");
        assert_eq!(work.sites("steps"), work.sites("local"), "seed {seed}");
        let fired = emulate(&work.path("steps"));
        assert!(fired.contains("app:p0") && fired == emulate(&work.path("local")), "seed {seed}: {fired}");
    }
}
