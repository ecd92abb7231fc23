//! `symbolize` against llvm-symbolizer, over clang's common targets and each flag that both have.

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use serde_json::Value;
use testkit::{Run, Work};

use crate::{Product, items, text};

const SOURCE: &str = "\
#ifdef WITH_DATA
volatile int sink[40];
#endif
extern volatile int sink[40];
static inline int clamp(int x) { return x > 9 ? 9 : x < sink[2] ? sink[3] : x; }
static int __attribute__((noinline)) hidden(int x) {
    int sum = 0;
    for (int i = 0; i < x; i++)
        sum += clamp(i + sink[1]);
    return sum;
}
int __attribute__((noinline)) shown(int x) {
    int kept[4] = {x, sink[4], 2, 3};
    if (x > 4) sink[0] = hidden(x) + kept[x & 3];
    else sink[0] = hidden(x + 1) + kept[x & 3];
    return hidden(clamp(x));
}
int main(void) { return shown(sink[0]) + 1; }
";

const ELF: &str = "ld.lld-22 -e main --unresolved-symbols=ignore-all -o out";
const PE: &str = "lld-link-22 /debug:dwarf /entry:main /subsystem:console /safeseh:no /force:unresolved /out:out";
const MACOS: &str = "ld64.lld-22 -platform_version macos 11 11 -undefined dynamic_lookup -o out -arch";

/// Each with the command that links it, if there is a linker for it here.
fn targets() -> Vec<(&'static str, Option<String>)> {
    let elf = "x86_64-linux-gnu i386-linux-gnu aarch64-linux-gnu aarch64_be-linux-gnu armv7-linux-gnueabihf \
        thumbv7-linux-gnueabihf riscv64-linux-gnu riscv32-unknown-elf loongarch64-linux-gnu powerpc64le-linux-gnu \
        powerpc-linux-gnu s390x-linux-gnu mips-linux-gnu mips64el-linux-gnuabi64 x86_64-unknown-freebsd";
    let pe = "x86_64-windows-msvc i686-windows-msvc aarch64-windows-msvc x86_64-w64-mingw32 i686-w64-mingw32";
    let mut targets = Vec::from_iter(elf.split_whitespace().map(|triple| (triple, Some(ELF.to_owned()))));
    targets.extend(pe.split(' ').map(|triple| (triple, Some(PE.to_owned()))));
    targets.push(("arm64-apple-macos11", Some(format!("{MACOS} arm64"))));
    targets.push(("x86_64-apple-macos11", Some(format!("{MACOS} x86_64"))));
    targets.extend(["i386-apple-macos10.13", "armv7-apple-ios9", "sparcv9-linux-gnu", "bpfel"].map(|own| (own, None)));
    targets
}

fn compile(work: &Work, target: &str, flags: &str) {
    work.write("main.c", SOURCE);
    work.run("clang-22").words("-c -gdwarf -g -fno-stack-protector main.c -target").arg(target).words(flags).ok();
}

/// Each byte of each function.
fn code_addresses(work: &Work, name: &str) -> String {
    let bytes = work.read(name);
    let file = object::File::parse(&*bytes).unwrap();
    let code = file.sections().find(|section| section.kind() == SectionKind::Text && section.size() > 0).unwrap();
    (code.address()..code.address() + code.size()).map(|address| format!("{address:#x}\n")).collect()
}

/// The first answer that differs, with its request.
fn difference(work: &Work, flags: &str, requests: &str) -> Option<String> {
    let answers = |program: Run| program.words(flags).input(requests).ok();
    let [ours, theirs] = [work.probelink("symbolize"), work.run("llvm-symbolizer-22")].map(answers);
    assert!(theirs.contains("main"), "{flags}: {theirs}");
    let at = ours.lines().zip(theirs.lines()).take_while(|(a, b)| a == b).count();
    let around = |text: &str| Vec::from_iter(text.lines().skip(at.saturating_sub(2)).take(4)).join(" | ");
    (ours != theirs).then(|| format!("{flags}\n  ours: {}\ntheirs: {}", around(&ours), around(&theirs)))
}

#[test]
#[ignore = "needs reference tools"]
fn objects_and_images_of_each_target() {
    let mut differences = Vec::new();
    let mut files = 0;
    for (target, link) in targets() {
        for flags in ["-O2", "-O0 -gdwarf-4"] {
            let work = Work::default();
            compile(&work, target, flags);
            // llvm-symbolizer gets these objects wrong, so another test has them.
            let mut names = if target.starts_with("loongarch") { Vec::new() } else { vec!["main.o"] };
            if let Some((linker, arguments)) = link.as_deref().and_then(|link| link.split_once(' ')) {
                work.run(linker).words(arguments).arg("main.o").ok();
                names.push("out");
                if target.contains("apple") {
                    work.run("dsymutil-22").arg("out").ok();
                }
            }
            // There it would take the assembler's labels for functions.
            let has_labels = target.starts_with("riscv") || target.starts_with("loongarch");
            let functions = if has_labels { "short" } else { "linkage" };
            for name in names {
                let requests = code_addresses(&work, name);
                for style in ["-a", "--output-style=JSON"] {
                    let found = difference(&work, &format!("-e {name} {style} --functions={functions}"), &requests);
                    differences.extend(found.map(|found| format!("{target} {flags}: {found}")));
                }
                files += 1;
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(files, 94);
}

#[test]
#[ignore = "needs reference tools"]
fn each_flag_in_each_style() {
    let flags = "-a -p -s -C -i --no-demangle --no-inlines --functions=none --functions=short --functions=linkage \
        --skip-line-zero --relative-address --adjust-vma=0 --no-untag-addresses --no-debuginfod --disable-gsym \
        --cache-size=1000 --default-arch=x86_64 -demangle=false --inlining=false --print-address";
    let flags: Vec<&str> = flags.split_whitespace().collect();
    let work = Work::default();
    compile(&work, "x86_64-linux-gnu", "-O2 -DWITH_DATA -xc++ -fdebug-info-for-profiling");
    work.run("ld.lld-22").words("-e main main.o -o out").ok();
    let image = work.read("out");
    let file = object::File::parse(&*image).unwrap();
    let mut requests = code_addresses(&work, "out") + "0x1\nmain\nmain+3\n";
    for symbol in file.symbols().filter(|symbol| matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)) {
        requests += &format!("DATA {0:#x}\nFRAME {0:#x}\nCODE {0:#x}\n", symbol.address() + 1);
    }
    assert!(work.probelink("symbolize -e out --skip-line-zero").input(&requests).ok().contains("(approximate)"));

    let random = &mut fastrand::Rng::with_seed(1);
    let mut cases: Vec<String> = flags.iter().map(|flag| flag.to_string()).collect();
    cases.push("-f".into());
    cases.extend((0..20).map(|_| [(); 4].map(|()| flags[random.usize(..flags.len())]).join(" ")));
    let mut differences = Vec::new();
    for case in cases {
        for style in ["LLVM", "GNU", "JSON"] {
            differences.extend(difference(&work, &format!("-e out --output-style={style} {case}"), &requests));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// llvm-symbolizer cannot tell these sections apart, so the judge is its answer for the linked image.
#[test]
#[ignore = "needs reference tools"]
fn an_object_with_a_section_for_each_function() {
    let elf = format!("{ELF} --no-relax --discard-locals");
    let targets = ["x86_64-linux-gnu", "i386-linux-gnu", "riscv64-linux-gnu", "loongarch64-linux-gnu"];
    for (target, link) in targets.map(|target| (target, &*elf)).into_iter().chain([("x86_64-w64-mingw32", PE)]) {
        let work = Work::default();
        compile(&work, target, "-Oz -DWITH_DATA -ffunction-sections");
        let (linker, arguments) = link.split_once(' ').unwrap();
        work.run(linker).words(arguments).arg("main.o").ok();
        let image = work.read("out");
        let file = object::File::parse(&*image).unwrap();
        let functions: Value = work.json("query main.o functions");
        assert_eq!(items(&functions["functions"]).len(), 3, "{target}");
        for function in items(&functions["functions"]) {
            let name = text(&function["name"]);
            let from = |start: u64| -> String {
                (0..function["size"].as_u64().unwrap()).map(|offset| format!("{}\n", start + offset)).collect()
            };
            let ours = work.probelink("symbolize -e main.o").input(from(function["address"].as_u64().unwrap())).ok();
            let linked = from(file.symbol_by_name(name).unwrap().address());
            assert_eq!(ours, work.run("llvm-symbolizer-22").words("-e out").input(linked).ok(), "{target}: {name}");
        }
        if link != PE {
            assert!(work.probelink("symbolize -e main.o (.text.main)(+0)").ok().starts_with("main\n"));
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_relocation_that_is_not_applied_is_refused() {
    let work = Work::default();
    work.write("main.s", "main: ret\n.section .debug_line\n.reloc ., R_X86_64_GOTPC32, main\n.long 0\n");
    work.run("clang-22").words("-c main.s").ok();
    let finished = work.probelink("symbolize -e main.o 0").finish();
    assert!(finished.stderr.contains(".debug_line needs the relocation"), "{finished:?}");
}

#[test]
#[ignore = "needs reference tools"]
fn exports_and_the_calling_conventions_of_i386() {
    let work = Work::default();
    let conventions = ["cdecl", "stdcall", "fastcall", "vectorcall"];
    let define =
        |own: &&str| format!("__declspec(dllexport) int __{own} main_{own}(int n) {{ return n * {}; }}\n", own.len());
    work.write("main.c", conventions.iter().map(define).collect::<String>());
    for target in ["i686-windows-msvc", "x86_64-windows-msvc"] {
        work.run("clang-22").words("-O1 -w -c main.c -target").arg(target).ok();
        for symbols in ["/debug:none", "/debug:symtab"] {
            work.run("lld-link-22").words("/dll /noentry /safeseh:no /out:out main.o").arg(symbols).ok();
            for flags in ["-e out", "-e out --no-demangle"] {
                assert_eq!(difference(&work, flags, &code_addresses(&work, "out")), None, "{target} {symbols}");
            }
            assert_eq!(items(&work.json("query out functions")["functions"]).len(), 4);
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn an_image_that_is_missing_gets_a_json_record() {
    let work = Work::default();
    let [ours, theirs] = [work.probelink("symbolize"), work.run("llvm-symbolizer-22")].map(|program| {
        let finished = program.words("--output-style=JSON -e absent 4").finish();
        let mut record: Value = serde_json::from_str(&finished.stdout).unwrap();
        assert!(text(&record["Error"]["Message"].take()).contains("No such file"));
        (finished.code, record)
    });
    assert_eq!(ours, theirs);
}

#[test]
#[ignore = "needs reference tools"]
fn type_units_do_not_hide_the_lines_of_an_object() {
    let work = Work::default();
    work.write("main.cpp", "struct Pair { int a, b; };\nint sum(Pair pair) { return pair.a + pair.b; }\n");
    work.run("gcc").words("-g -fdebug-types-section -c main.cpp").ok();
    assert_eq!(work.probelink("symbolize -s -e main.o --output-style=GNU 0").ok(), "sum(Pair)\nmain.cpp:2\n");
}
