//! Random ELF programs that count their own probes, and run under the kernel's uprobes.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use object::{Object, ObjectSection, ObjectSymbol};
use testkit::{Work, seeds, tools};

use super::{add_wild, some_of};
use crate::reference::uprobes::{Kernel, uprobes_of, uprobes_of_perf};
use crate::{PROBELINK, Product};

const PROBES: usize = 4;
const LINKS_PER_SEED: usize = 5;

const MAIN: &str = "#include <signal.h>\n#include <stdio.h>\nextern int counts[4];\nvoid work(int);\n\
    int main(int n, char **words) { if (n > 1) raise(SIGSTOP); work(1); work(2); \
    for (int p = 0; p < 4; p++) printf(\"%d \", counts[p]); puts(\"\"); return 0; }\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Header {
    Ours,
    /// Our `_ENABLED()`, with `DTRACE_PROBE1`.
    Mixed,
    /// That of SystemTap's `dtrace`, with the object of its `-G`.
    SystemTap,
    /// `sys/sdt.h`, and semaphores that the program defines in this section.
    ByHand(&'static str),
}

impl Header {
    fn draw(random: &mut Rng) -> Self {
        let section = |random: &mut Rng| random.choice([".probes", ".data", ".bss"]).unwrap();
        match random.u8(..6) {
            0 | 1 => Self::Ours,
            2 => Self::Mixed,
            3 => Self::SystemTap,
            _ => Self::ByHand(section(random)),
        }
    }

    /// Writes `probes.h`, which has `FIRE` and `ENABLED`, and `semaphores.o`.
    fn write(self, work: &Work) {
        let probes: String = (0..PROBES).map(|probe| format!("probe p{probe}(int);\n")).collect();
        work.write("app.d", format!("provider app {{\n{probes}}};"));
        let mut text = String::from("#include \"app.h\"\n#define ENABLED(k) APP_P##k##_ENABLED()\n");
        if let Self::ByHand(section) = self {
            let names = Vec::from_iter((0..PROBES).map(|probe| format!("app_p{probe}_semaphore")));
            let attributes = format!("__attribute__((visibility(\"hidden\"), section(\"{section}\")))");
            work.write("semaphores.c", format!("{attributes} unsigned short {};", names.join(", ")));
            work.run("gcc").words("-fPIC -c semaphores.c").ok();
            text =
                "#define _SDT_HAS_SEMAPHORES 1\n#include <sys/sdt.h>\n#define ENABLED(k) app_p##k##_semaphore\n".into();
            writeln!(text, "extern {attributes} volatile unsigned short {};", names.join(", ")).unwrap();
        } else {
            let dtrace: &[&str] = if self == Self::SystemTap { &["/usr/bin/dtrace"] } else { &[PROBELINK, "dtrace"] };
            work.run(dtrace[0]).args(&dtrace[1..]).words("-h -s app.d").ok();
            work.run(dtrace[0]).args(&dtrace[1..]).words("-G -s app.d -o semaphores.o").ok();
        }
        let fire =
            if matches!(self, Self::Ours | Self::SystemTap) { "APP_P##k(n)" } else { "DTRACE_PROBE1(app, p##k, n)" };
        work.write("probes.h", format!("{text}#define FIRE(k, n) {fire}\n"));
    }
}

/// Functions of one body, so that `--icf` would fold them, and data that moves the segments within their pages.
fn write_library(work: &Work, random: &mut Rng, linkage: &str) {
    let mut text = format!("#include \"probes.h\"\nint counts[{PROBES}];\n");
    writeln!(
        text,
        "__attribute__((used)) char data[{}] = {{1}}, zeros[{}];",
        random.usize(1..6000),
        random.usize(1..9000)
    )
    .unwrap();
    writeln!(text, "__attribute__((used)) char *const relocated[{}] = {{data, zeros}};", random.usize(2..700)).unwrap();
    writeln!(text, "{} int mine = {};", random.choice(["", "__thread"]).unwrap(), random.u8(..2)).unwrap();
    let mut calls = String::from("mine += *relocated[n & 1];\n");
    for number in 0..PROBES + random.usize(..4) {
        let probe = number % PROBES;
        let guard = if random.bool() { format!("if (ENABLED({probe}))") } else { String::new() };
        let head = format!("{linkage} __attribute__((noinline)) int f{number}(int n)");
        writeln!(text, "{head} {{ {guard} FIRE({probe}, n); return n * 3; }}").unwrap();
        for _ in 0..random.usize(usize::from(number < PROBES)..4) {
            writeln!(calls, "mine += f{number}(mine); counts[{probe}]++;").unwrap();
        }
    }
    let start = "#ifdef __cplusplus\nextern \"C\"\n#endif\n";
    work.write("library.c", format!("{text}{start}void work(int n) {{\n{calls}}}\n"));
}

/// The address of each symbol, and of each section that has bytes and that a repair neither adds nor renames.
fn addresses(work: &Work, image: &str) -> Vec<u64> {
    let bytes = work.read(image);
    let file = object::File::parse(&*bytes).unwrap();
    let is_of_repair = |name: &str| {
        [".probelink.", ".relro_padding", ".stapsdt.base", ".probes", ".bss"].iter().any(|it| name.starts_with(it))
    };
    let sections = file.sections().filter(|it| it.size() > 0 && !is_of_repair(it.name().unwrap()));
    let symbols = file.symbols().filter(|symbol| symbol.address() != 0);
    sections.map(|section| section.address()).chain(symbols.map(|symbol| symbol.address())).collect()
}

fn assert_every_probe_fires(kernel: &Kernel, work: &Work, image: &str, case: &str) {
    for when in ["before", "running"] {
        let traced = kernel.trace(work, when, "out", image);
        let counts = traced.output.split_whitespace().map(|count| count.parse().unwrap());
        let counted: BTreeMap<_, u64> = (0..).map(|probe| format!("app:p{probe}")).zip(counts).collect();
        assert_eq!(traced.hits, counted, "{case}, {when}");
    }
    assert_eq!(uprobes_of_perf(work, image), uprobes_of(work, image), "{case}");
    let checked = work.probelink("check --allow-unreadable-arguments").arg(image).finish();
    assert_eq!(checked.code, Some(0), "{case}: {checked:?}");
}

fn draw_linker(random: &mut Rng, is_gcc_lto: bool) -> &'static str {
    let of_all = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=mold", "-fuse-ld=mold", "-Bwild", "-Bwild"];
    let of_llvm = ["-fuse-ld=lld -B/usr/lib/llvm-22/bin"; 3];
    let linkers = Vec::from_iter(of_all.into_iter().chain(of_llvm.into_iter().filter(|_| !is_gcc_lto)));
    random.choice(linkers).unwrap()
}

#[test]
#[ignore = "needs reference tools"]
fn random_programs_fire_every_probe() {
    let kernel = Kernel::new();
    let (mut fired, mut refused) = (0, 0);
    for seed in seeds(8) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        let header = Header::draw(random);
        header.write(&work);
        add_wild(&work);
        let linkage = random.choice(["", "", "static"]).unwrap();
        write_library(&work, random, linkage);
        work.write("main.c", MAIN);
        work.run("gcc").words("-fPIC -c main.c").ok();
        let compiler = random.choice(["gcc", "g++", "clang-22", "clang++-22"]).unwrap();
        let lto = random.choice(["", "", "", "-flto"]).unwrap();
        let compiled_with = format!("{} {lto} -fPIC -ffunction-sections", random.choice(["-O0", "-O2"]).unwrap());
        work.run(compiler).words(&compiled_with).words("-w -c library.c").ok();

        for _ in 0..LINKS_PER_SEED {
            let mut driver = compiler.to_owned();
            let mut linker = draw_linker(random, compiler.starts_with('g') && !lto.is_empty());
            let mut flags = some_of(random, &["-Wl,--gc-sections", "-Wl,-z,now"]);
            match random.u8(..8) {
                0 if lto.is_empty() => {
                    (driver, linker) = (format!("{} cc -target x86_64-linux-gnu", tools::zig().display()), "")
                }
                1 if lto.is_empty() => linker = "-fuse-ld=lld -B/usr/lib/llvm-15/bin",
                2 => flags += " -Wl,-z,max-page-size=65536",
                3 => flags += " -Wl,-z,norelro",
                _ => {}
            }
            if !linker.is_empty() && !linker.contains("bfd") && !linker.contains("wild") && random.bool() {
                flags += " -Wl,--icf=all";
            }
            let kind = random.choice(["-pie main.o", "-no-pie main.o", "-shared -Wl,-soname,libout.so"]).unwrap();
            let image = if kind.contains("main.o") { "out" } else { "libout.so" };
            let link = format!("{compiled_with} {linker} {flags} {kind} -Wl,--build-id library.o semaphores.o");
            let case = format!("seed {seed}, {header:?}, {linkage} {driver} {link}");

            work.write("bare/out", "");
            let bare = work.run("env").words(&driver).words(&link).arg("-o").arg(format!("bare/{image}")).finish();
            let ours = work.probelink("cc").env("PROBELINK_CC", &driver).words(&link).args(["-o", image]).finish();
            assert_eq!(ours.code, bare.code, "{case}: {ours:?}");
            if bare.code != Some(0) {
                // It refuses a note of code that it has collected.
                assert!(linker.contains("gold"), "{case}: {bare:?}");
                refused += 1;
                continue;
            }
            let can_keep_apart =
                header == Header::Ours || linkage.is_empty() && lto.is_empty() && !linker.contains("mold");
            let is_expected = |line: &str| !can_keep_apart && line.contains("it is linked without --icf");
            assert!(
                ours.stderr.lines().all(|line| !line.contains("probelink:") || is_expected(line)),
                "{case}: {ours:?}"
            );
            if !linker.is_empty() && (header == Header::Ours || !flags.contains("icf")) {
                if linker.contains("lld") && !flags.contains("page-size") {
                    let with_flag =
                        work.run("env").words(&driver).words(&link).arg("-Wl,-z,separate-loadable-segments");
                    with_flag.arg("-o").arg(format!("bare/{image}")).ok();
                }
                let bare = format!("bare/{image}");
                assert_eq!(addresses(&work, image), addresses(&work, &bare), "{case}");
                let is_right = work.probelink("check --allow-unreadable-arguments").arg(&bare).finish().code == Some(0);
                assert!(!is_right || work.read(image) == work.read(&bare), "{case}");
            }

            if image != "out" {
                work.run("gcc").words("main.o libout.so -o out").ok();
            }
            let tools = [
                "true",
                "strip",
                "llvm-strip-22 --strip-all-gnu",
                "objcopy",
                "llvm-objcopy-22",
                "patchelf --add-needed libm.so.6",
            ];
            let tool = random.choice(tools).unwrap();
            assert_eq!(work.run("env").words(tool).arg(image).finish().stderr, "", "{case}, {tool}");
            assert_every_probe_fires(&kernel, &work, image, &format!("{case}, {tool}"));
            fired += 1;
        }
    }
    assert!(refused <= fired / 2, "{refused}");
    println!("programs: {fired} fired every probe, {refused} did not link");
}

/// Whether patchelf breaks a bare program of mold's depends on where its zero-filled data ends in a page.
#[test]
#[ignore = "needs reference tools"]
fn a_repaired_program_of_mold_survives_patchelf_whatever_its_size() {
    let (kernel, work) = (Kernel::new(), Work::default());
    Header::Ours.write(&work);
    write_library(&work, &mut Rng::with_seed(0), "");
    work.write("main.c", MAIN);
    work.run("gcc").words("-c main.c library.c").ok();
    for size in (256..=4096).step_by(256) {
        for storage in ["", "__thread"] {
            work.write("zeros.c", format!("{storage} char more_zeros[{size}];"));
            work.probelink("wrap gcc -fuse-ld=mold -no-pie main.o library.o zeros.c -o out").ok();
            work.run("patchelf").words("--add-needed libm.so.6 out").ok();
            assert_every_probe_fires(&kernel, &work, "out", &format!("{storage} {size}"));
        }
    }
}
