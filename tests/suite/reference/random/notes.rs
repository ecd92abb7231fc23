//! Random ELF programs with hundreds of SystemTap notes. The judge is the image's code.
//!
//! Each site stands between two marker instructions, which hold the number of its probe. So the code shows which sites
//! are in an image, whatever the linker has dropped or folded, and each of them must have exactly one note.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolIndex};
use testkit::{Run, Work, seeds, tools};

use super::{add_wild, some_of};
use crate::reference::uprobes::{Note, notes_of};
use crate::{PROBELINK, Product, sorted};

const PROBES: usize = 4;
const FILES: usize = 4;
const FUNCTIONS_PER_FILE: usize = 30;
const LINKERS: [&str; 5] = ["lld", "bfd", "gold", "mold", "wild"];

/// `nopl 0xa55aKKPP(%rax)`, where `KK` is 1 before a site and 2 after it, and `PP` is the probe.
const MARKER_OPCODE: [u8; 3] = [0x0f, 0x1f, 0x80];
const MARKER_END: [u8; 2] = [0x5a, 0xa5];
const BEFORE_SITE: u8 = 1;
const AFTER_SITE: u8 = 2;

const COMMON_H: &str = r#"#define MARK(kind, probe) __asm__ volatile(".byte 0x0f, 0x1f, 0x80, " #probe ", " #kind ", 0x5a, 0xa5")
#ifdef OURS
#include "app.h"
#define FIRE(probe, value) APP_P##probe(value)
#else
#include <sys/sdt.h>
#define FIRE(probe, value) STAP_PROBE1(app, p##probe, value)
#endif
#define SITE(probe, value) MARK(1, probe); FIRE(probe, value); MARK(2, probe);
/* The offset of a dead site is often the address of one of these. */
#define NOPS(count) __asm__ volatile(".skip " #count ", 0x90");
#define APART __attribute__((noinline))
extern volatile int sink;
#ifdef __cplusplus
template <int N> APART int shared(int n) { SITE(0, N) SITE(1, n) return n + N; }
#define SHARED(number, n) shared<number>(n)
#else
static inline int shared(int n) { SITE(0, 1) SITE(1, n) return n + 1; }
#define SHARED(number, n) shared(n)
#endif
"#;

/// It has no branch, so a compiler keeps each site between its markers.
fn body(random: &mut Rng) -> String {
    let mut body = String::new();
    let is_large = random.u8(..12) == 0;
    for _ in 0..if is_large { 30 } else { random.usize(1..4) } {
        if is_large {
            write!(body, "NOPS({}) ", random.usize(1..700)).unwrap();
        }
        let value = random.choice(["n", "7"]).unwrap();
        write!(body, "SITE({}, {value}) ", random.usize(..PROBES)).unwrap();
        match random.u8(..6) {
            0 => write!(body, "sink += {}; ", random.u8(..3)).unwrap(),
            1 => write!(body, "n = SHARED({}, n); ", random.u8(..4)).unwrap(),
            _ => {}
        }
    }
    body + "return n;"
}

/// `0.c` has `main`, and the last file goes into an archive.
fn write_sources(work: &Work, random: &mut Rng) {
    let probes: String = (0..PROBES).map(|probe| format!("probe p{probe}(int); ")).collect();
    work.write("app.d", format!("provider app {{ {probes}}};"));
    work.probelink("dtrace -h -s app.d").ok();
    work.write("common.h", COMMON_H);
    let twins = [body(random), body(random)];
    let mut main = String::from("volatile int sink;\nint main(int n, char **words) {\nSITE(0, n)\n");
    let mut sources = Vec::new();
    for file in 0..FILES {
        let mut text = format!("{}#include \"common.h\"\n", if random.bool() { "#define OURS\n" } else { "" });
        writeln!(text, "static APART int own(int n) {{ {} }}", body(random)).unwrap();
        let binding = if file == 1 { "" } else { "__attribute__((weak))" };
        writeln!(text, "{binding} APART int hook(int n) {{ {} }}", body(random)).unwrap();
        for number in 0..FUNCTIONS_PER_FILE {
            let name = format!("f{file}_{number}");
            let body = match random.usize(..8) {
                twin @ 0..2 => twins[twin].clone(),
                2 => format!("n = own(hook(n)); {}", body(random)),
                _ => body(random),
            };
            // `used` makes LTO leave a dead function for the linker to collect.
            let attribute =
                random.choice(["", "APART", "APART __attribute__((used, visibility(\"hidden\")))"]).unwrap();
            writeln!(text, "{attribute} int {name}(int n) {{ {body} }}").unwrap();
            if random.u8(..3) > 0 {
                writeln!(main, "int {name}(int); n = {name}(n);").unwrap();
            }
        }
        sources.push(text);
    }
    sources[0] += &(main + "return 0;\n}\n");
    for (file, text) in sources.iter().enumerate() {
        work.write(&format!("{file}.c"), text);
    }
}

/// Where the code has a site, and of which probe.
struct Site {
    between: Range<u64>,
    probe: String,
}

fn sites_in_code(image: &object::File) -> Vec<Site> {
    let mut sites = Vec::new();
    for section in image.sections().filter(|section| section.kind() == SectionKind::Text) {
        let mut start = None;
        for (address, window) in (section.address()..).zip(section.data().unwrap().windows(7)) {
            if !window.starts_with(&MARKER_OPCODE) || !window.ends_with(&MARKER_END) {
                continue;
            }
            match window[4] {
                BEFORE_SITE => start = Some(address + 7),
                AFTER_SITE => {
                    sites.push(Site { between: start.take().unwrap()..address, probe: format!("p{}", window[3]) })
                }
                _ => {}
            }
        }
    }
    sites.sort_by_key(|site| site.between.start);
    sites
}

/// The address and probe of each note of our provider, as readelf shows them.
fn notes(work: &Work) -> Vec<(u64, String)> {
    let of_provider = |note: Note| Some((note.site, note.name.strip_prefix("app:")?.to_owned()));
    sorted(notes_of(work, "out").into_iter().filter_map(of_provider))
}

/// With `--emit-relocs`, each relocation of a note must give the address that the note holds.
fn assert_relocations_hold(image: &object::File, case: &str) {
    let notes = image.section_by_name(".note.stapsdt").unwrap();
    let Some(table) = image.section_by_name(".rela.note.stapsdt") else { return };
    for entry in table.data().unwrap().as_chunks::<24>().0 {
        let [place, info, addend] = [0, 8, 16].map(|at| u64::from_le_bytes(*entry[at..].first_chunk().unwrap()));
        let stored = notes.data().unwrap().get(place as usize..).and_then(<[u8]>::first_chunk);
        let stored = u64::from_le_bytes(*stored.unwrap_or_else(|| panic!("{case}: {place:#x} is outside the notes")));
        if let Ok(symbol) = image.symbol_by_index(SymbolIndex((info >> 32) as usize))
            && symbol.section_index().is_some()
        {
            assert_eq!(stored, symbol.address().wrapping_add(addend), "{case}: the relocation at {place:#x}");
        }
    }
}

fn assert_one_note_for_each_site(work: &Work, case: &str) {
    let bytes = work.read("out");
    let image = object::File::parse(&*bytes).unwrap();
    let (sites, notes) = (sites_in_code(&image), notes(work));
    assert!(sites.len() >= 100, "{case}: only {} sites", sites.len());
    assert_eq!(notes.len(), sites.len(), "{case}");
    for (site, (address, probe)) in sites.iter().zip(&notes) {
        assert!(site.between.contains(address) && site.probe == *probe, "{case}: {probe} at {address:#x}");
    }
    assert_relocations_hold(&image, case);
    let checked = work.probelink("check --allow-unreadable-arguments out").finish();
    assert_eq!(checked.code, Some(0), "{case}: {checked:?}");
}

/// Whether the program loads what the bare linker's does. A build id covers the notes too, and a repair for tracers
/// puts zeros and another base into the file.
fn is_same_program(work: &Work) -> bool {
    let loaded = |path: &str| {
        let bytes = work.read(path);
        let image = object::File::parse(&*bytes).unwrap();
        let sections = image.sections().filter(|section| section.address() != 0 && section.size() != 0);
        let differing =
            [".note.gnu.build-id", ".relro_padding", ".probelink.padding", ".stapsdt.base", ".stapsdt.base.old"];
        let sections = sections.filter(|section| !differing.contains(&section.name().unwrap()));
        Vec::from_iter(sections.map(|section| (section.address(), section.data().unwrap().to_vec())))
    };
    loaded("out") == loaded("bare/out")
}

/// Compiles the program, and returns the inputs of its link.
fn compile(work: &Work, compiler: impl Fn() -> Run, joins: bool) -> &'static str {
    compiler().words("-c -w -fPIC 0.c 1.c 2.c 3.c").ok();
    work.run("llvm-ar-22").words("rcs lib3.a 3.o").ok();
    if !joins {
        return "0.o 1.o 2.o lib3.a";
    }
    work.run("ld.bfd").words("-r 1.o 2.o -o joined.o").ok();
    "0.o joined.o lib3.a"
}

#[test]
#[ignore = "needs reference tools"]
fn random_programs_with_notes() {
    let mut links = 0;
    let mut refusals = 0;
    for seed in seeds(10) {
        let random = &mut Rng::with_seed(seed);
        let work = Work::default();
        write_sources(&work, random);
        work.write("bare/out", "");
        add_wild(&work);
        let program = random.choice(["gcc", "g++", "clang-22", "clang++-22"]).unwrap();
        let is_gcc = program.starts_with('g');
        let lto = random.choice(["", "", "-flto", if is_gcc { "-flto" } else { "-flto=thin" }]).unwrap();
        let level = random.choice(["-O0", "-O1", "-O2"]).unwrap();
        let sections = random.choice(["", "-ffunction-sections", "-ffunction-sections -fdata-sections"]).unwrap();
        let compiled_with = format!("{level} {lto} {sections}");
        let inputs = compile(&work, || work.run(program).words(&compiled_with), lto.is_empty() && random.bool());
        if is_gcc {
            work.run("gcc-ar").words("s lib3.a").ok();
        }

        for linker in LINKERS.into_iter().chain(LINKERS) {
            // lld has no plug-in for gcc's LTO.
            let linker = if linker == "lld" && is_gcc && !lto.is_empty() { "mold" } else { linker };
            let kind = random.choice(["-pie", "-pie", "-shared -Wl,-soname,out", "-no-pie"]).unwrap();
            let collecting = some_of(random, &["-Wl,--gc-sections"]);
            let folding =
                if ["bfd", "wild"].contains(&linker) { String::new() } else { some_of(random, &["-Wl,--icf=all"]) };
            let symbols = random.choice(["", "", "-s", "-Wl,-x", "-Wl,--emit-relocs"]).unwrap();
            let symbols = if linker == "wild" && symbols.contains("emit") { "" } else { symbols };
            let choice = if linker == "wild" { "-Bwild".into() } else { format!("-fuse-ld={linker}") };
            let flags =
                format!("{compiled_with} {choice} -B/usr/lib/llvm-22/bin {kind} {collecting} {folding} {symbols}");
            let case = format!("seed {seed}, {program} {flags} {inputs}");
            let bare = work.run(program).words(&flags).words(inputs).words("-o bare/out").finish();
            let ours = work.run(PROBELINK).env("PROBELINK_CC", program).arg("cc");
            let ours = ours.words(&flags).words(inputs).words("-o out").finish();
            assert_eq!(ours.code, bare.code, "{case}: {ours:?}");
            // gold refuses a note of code that it has collected, and mold crashes on its relocations.
            if bare.code != Some(0) {
                assert!(linker == "gold" || linker == "mold" && symbols.contains("emit"), "{case}: {bare:?}");
                refusals += 1;
                continue;
            }
            // Sites that differ only in an argument can have the same code.
            let mut said = ours.stderr.lines().filter(|line| line.contains("probelink"));
            assert!(said.all(|line| line.contains("without --icf")), "{case}: {}", ours.stderr);
            assert_one_note_for_each_site(&work, &case);
            // Keeping such sites apart makes another program.
            let has_merged = work.probelink("check bare/out").finish().stderr.contains("has folded functions");
            if !has_merged && !is_same_program(&work) {
                assert_eq!(linker, "lld", "{case}");
                let with_our_flag = work.run(program).words(&flags).words("-Wl,-z,separate-loadable-segments");
                with_our_flag.words(inputs).words("-o bare/out").ok();
                assert!(is_same_program(&work), "{case}");
            }
            links += 1;
        }
        if lto.is_empty() {
            let flags = some_of(random, &["-Wl,--gc-sections", "-s", "-pie"]);
            let zig = work.probelink("cc -target x86_64-linux-gnu -o out").env("PROBELINK_CC", tools::zig());
            let case = format!("seed {seed}, {program} {compiled_with}, zig {flags} {inputs}");
            assert_eq!(zig.words(&flags).words(inputs).finish().stderr, "", "{case}");
            assert_one_note_for_each_site(&work, &case);
        }
    }
    assert!(refusals <= links / 3, "{refusals}");
    println!("links: {links} of ELF");
}
