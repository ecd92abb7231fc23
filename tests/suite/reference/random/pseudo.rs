//! Pseudo probes in all three formats. The judges are the objects, the image's symbol table, and llvm-profgen.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use object::{Object, ObjectSymbol};
use probelink::comdat::pseudo::Guid;
use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Target, Work, seeds};

use super::{FILES, add_wild, lto_flags, some_of, sources};
use crate::reference::profile::{descriptors, equals_profgen, records};
use crate::{Product, section, sorted};

/// Without DTrace: a site is a store, so that each probe still makes its function's code differ.
/// mold's LTO does not take the entry point for a use of `main`.
const PROBE_H: &str = "extern volatile int sink;\n#define KEEP __attribute__((noinline))\n#define REFER(p)\n\
    #define CALL(p, n, x) (sink = (x) + sizeof #p #n)\n#define FIRE CALL\n#define ON(p, n) sink\n#define SECTION(name)\n\
    __attribute__((used)) int main(int);\n";
pub const INPUTS: &str = "main.o other.o third.o libcase.a";

/// The sources of a program that has no other probes.
pub fn sources_without_dtrace(random: &mut Rng) -> Work {
    let work = sources(random);
    work.write("probe.h", PROBE_H);
    work.write("main.c", work.text("main.c") + "volatile int sink;\nvoid __main(void) {}\n");
    work
}

pub fn compile(work: &Work, target: Target, flags: &str, lto: [&str; 5]) {
    for (name, lto) in FILES.iter().zip(lto) {
        let compiler = target.compiler().inside(work.path("")).words("-gline-tables-only -fpseudo-probe-for-profiling");
        // For MSVC, static functions of C get no unique names, and llvm-profgen cannot tell two of one name apart.
        let compiler = compiler.args(["own", "last", "outer", "quick"].map(|own| format!("-D{own}={own}_{name}")));
        compiler.words(&format!("{flags} {lto} {name}.c")).ok();
    }
    _ = std::fs::remove_file(work.path("libcase.a"));
    let format = if target.0.ends_with("64-23") { "darwin" } else { "gnu" };
    work.run("llvm-ar-22").words(&format!("--format={format} rcs libcase.a libone.o libtwo.o")).ok();
}

/// For each function of a file, its records.
fn records_by_owner(file: &[u8]) -> BTreeMap<Guid, BTreeSet<Vec<u8>>> {
    use object::ObjectSection;
    let mut by_owner = BTreeMap::<_, BTreeSet<_>>::new();
    let file = object::File::parse(file).unwrap();
    for section in file.sections().filter(|section| matches!(section.name(), Ok(".pseudo_probe" | "__probes"))) {
        for (owner, bytes, _) in records(section.data().unwrap()) {
            assert!(by_owner.entry(owner).or_default().insert(bytes.to_vec()), "a record is there twice");
        }
    }
    by_owner
}

/// The weak function of which the COFF symbol `name` is the default.
fn weak_name(name: &str) -> Option<&str> {
    Some(name.strip_prefix(".weak.")?.split_once(".default")?.0)
}

/// The function of each weak default that is all that GNU ld has left of its name in a PE. llvm-profgen overlooks those.
fn weak_defaults_without_symbol<'f>(file: &object::File<'f>) -> Vec<&'f str> {
    let defined = file.symbols().filter(|symbol| symbol.section_index().is_some());
    let names: Vec<&str> = defined.map(|symbol| symbol.name().unwrap()).collect();
    names.iter().filter_map(|name| weak_name(name)).filter(|name| !names.contains(name)).collect()
}

/// Requires that each function of the image has the records of one of its copies, and that nothing else has any.
/// `winners` names the object for the functions whose copies differ.
pub fn has_exact_records(work: &Work, winners: &[(&str, &str)], case: &str) {
    let image = work.read("out");
    let in_image = records_by_owner(&image);
    let objects = FILES.map(|name| records_by_owner(&work.read(&format!("{name}.o"))));
    let file = object::File::parse(&*image).unwrap();
    let mut by_address = BTreeMap::<u64, BTreeSet<Guid>>::new();
    let unnamed = weak_defaults_without_symbol(&file);
    for symbol in file.symbols().filter(|symbol| symbol.section_index().is_some()) {
        let name = symbol.name().unwrap();
        let guid = Guid::of(weak_name(name).filter(|name| unnamed.contains(name)).unwrap_or(name).as_bytes());
        if objects.iter().any(|object| object.contains_key(&guid)) {
            by_address.entry(symbol.address()).or_default().insert(guid);
        }
    }
    // In Mach-O, each of several folded functions keeps its records. Elsewhere one does.
    for names in by_address.values() {
        let wanted = if file.format() == object::BinaryFormat::MachO { names.len() } else { 1 };
        assert_eq!(names.iter().filter(|name| in_image.contains_key(name)).count(), wanted, "{case}: {names:?}");
    }
    for (owner, kept) in &in_image {
        assert!(by_address.values().any(|names| names.contains(owner)), "{case}: {owner} is not in the image");
        assert!(objects.iter().any(|object| object.get(owner) == Some(kept)), "{case}: {owner} has mixed records");
    }
    for (name, object) in winners {
        let copy = &objects[FILES.iter().position(|file| file == object).unwrap()];
        for guid in [Guid::of(name.as_bytes()), Guid::of(format!("_{name}").as_bytes())] {
            assert!(
                in_image.get(&guid).is_none_or(|kept| copy.get(&guid) == Some(kept)),
                "{case}: {name} is not that of {object}"
            );
        }
    }
}

pub fn has_exact_descriptors(work: &Work, case: &str) {
    let image = work.read("out");
    let stream = |names: [&str; 2]| names.iter().find_map(|name| section(&image, name)).expect(case).1;
    let mentioned: BTreeSet<Guid> =
        records(&stream([".pseudo_probe", "__probes"])).into_iter().flat_map(|record| record.2).collect();
    let described = descriptors(&stream([".pseudo_probe_desc", "__probe_descs"]));
    assert_eq!(described.iter().collect::<BTreeSet<_>>().len(), described.len(), "{case}");
    assert_eq!(described.iter().map(|entry| entry.0).collect::<BTreeSet<_>>(), mentioned, "{case}");
    // Only folding can take the records of this function away.
    let hooks = described.iter().filter(|entry| entry.0 == Guid::of(b"hook")).count();
    assert!(hooks == 1 || hooks == 0 && case.contains("icf"), "{case}: {hooks}");
}

/// A linker with its flags, and those of them that only take symbols out of the image.
struct Link {
    program: &'static str,
    flags: String,
    stripping: &'static str,
}

fn links_for(target: &str, random: &mut Rng, has_lto: bool) -> Vec<Link> {
    const PLUGIN: &str = "-plugin /usr/lib/llvm-22/lib/LLVMgold.so";
    let gc = some_of(random, &["--gc-sections"]);
    let icf = some_of(random, &["--icf=all"]);
    let plugin = if has_lto { PLUGIN } else { "" };
    let mut link = |program, flags: String| Link {
        program,
        flags: format!("{flags} -e main -o out"),
        stripping: random.choice(["-s", "-x"]).unwrap(),
    };
    match target {
        "elf" => vec![
            link("ld.lld-22", format!("{gc} {icf}")),
            link("ld.bfd", format!("{gc} {plugin}")),
            link("ld.gold", format!("{gc} {icf} {plugin}")),
            link("mold", format!("-m elf_x86_64 {gc} {icf} {plugin}")),
            Link {
                stripping: "-s",
                ..link("wild/ld", format!("{} {plugin}", if gc.is_empty() { "--no-gc-sections" } else { "" }))
            },
        ],
        "mingw" => {
            let lld = Link { stripping: "-s", ..link("ld.lld-22", format!("-m i386pep {gc} {icf}")) };
            // LLVM's plug-in does not work in GNU ld for Windows.
            let other = match has_lto {
                true => Link { stripping: "-s", ..link("ld.lld-22", "-m i386pep".to_owned()) },
                false => link("x86_64-w64-mingw32-ld", gc),
            };
            vec![lld, other]
        }
        _ => Vec::from(["ref,icf", "ref,noicf", "noref"].map(|mode| Link {
            program: "lld-link-22",
            flags: format!(
                "/opt:{mode} /debug:dwarf /lld-allow-duplicate-weak /entry:main /subsystem:console /out:out"
            ),
            stripping: "/debug:none",
        })),
    }
}

/// Every record and descriptor of `out`.
fn streams(work: &Work) -> Vec<Vec<u8>> {
    let image = work.read("out");
    let [stream, described] = [".pseudo_probe", ".pseudo_probe_desc"].map(|name| section(&image, name).unwrap().1);
    let records = records(&stream).into_iter().map(|record| record.1.to_vec());
    sorted(records.chain(descriptors(&described).into_iter().map(|entry| entry.1)))
}

#[test]
#[ignore = "needs reference tools"]
fn random_programs_with_pseudo_probes() {
    let mut links = BTreeMap::<&str, usize>::new();
    let mut refusals = 0;
    let mut without_evidence = 0;
    for seed in seeds(8) {
        let random = &mut Rng::with_seed(seed);
        let work = sources_without_dtrace(random);
        add_wild(&work);
        let defines = |file: &&str, name: &str| work.text(&format!("{file}.c")).contains(name);
        let hook = FILES
            .into_iter()
            .find(|file| defines(file, "special"))
            .or(FILES.into_iter().find(|file| defines(file, "usual")));
        let winners = [("hook", hook.unwrap())];
        // Gives false if the driver says that it lacks evidence, which the caller must then have expected.
        let link = |linker: testkit::Run, case: &str| {
            let finished = linker.words(INPUTS).finish();
            if finished.code == Some(0) && finished.stderr.contains("stay as the linker left them") {
                return false;
            }
            assert!(finished.code == Some(0) && !finished.stderr.contains("probelink"), "{case}: {finished:?}");
            work.probelink("check out").ok();
            has_exact_descriptors(&work, case);
            true
        };

        for (target, format) in [("elf", "ELF"), ("coff", "PE"), ("mingw", "PE")] {
            let compiled_with = some_of(random, &["-ffunction-sections", "-O1", "-fno-unique-section-names"]);
            let lto = if random.bool() { lto_flags(random) } else { [""; 5] };
            compile(&work, Target(target), &compiled_with, lto);
            for Link { program, flags, stripping } in links_for(target, random, lto != [""; 5]) {
                let case = format!("seed {seed}, {target} {compiled_with} {lto:?}, {program} {flags}");
                // wild lets a weak function of machine code prevail over a strong one of bitcode, and drops its symbol.
                if program == "wild/ld" && lto.contains(&"") && lto != [""; 5] {
                    continue;
                }
                // COFF has no true weak definitions, so its linkers refuse some of these programs.
                if target != "elf" && work.run(program).words(&flags).words(INPUTS).finish().code != Some(0) {
                    refusals += 2;
                    continue;
                }
                let ours = || work.probelink("link --linker").args([program, "--"]).words(&flags);
                let is_proven = link(ours(), &case);
                let image = work.read("out");
                let unnamed = weak_defaults_without_symbol(&object::File::parse(&*image).unwrap());
                if !is_proven {
                    // GNU ld does not say which of two weak defaults prevails.
                    assert!(BTreeSet::from_iter(&unnamed).len() < unnamed.len(), "{case}");
                    without_evidence += 2;
                    continue;
                }
                if unnamed.is_empty() {
                    equals_profgen(&work, &case);
                }
                if lto == [""; 5] {
                    has_exact_records(&work, &winners, &case);
                }
                let with_symbols = streams(&work);
                if link(ours().arg(stripping), &format!("{case} {stripping}")) {
                    assert!(streams(&work) == with_symbols, "{case} {stripping}");
                } else {
                    // gold lists no static function, so nothing tells one from its twin in a section of the same name.
                    assert!(program == "ld.gold" && compiled_with.contains("-fno-unique-section-names"), "{case}");
                    let cautious = streams(&work);
                    assert!(with_symbols.iter().all(|entry| cautious.contains(entry)), "{case} {stripping}");
                }
                *links.entry(format).or_default() += 2;
            }
        }
        let target = Target(random.choice(["arm64-23", "x86_64-23"]).unwrap());
        compile(&work, target, "-fvisibility=hidden", [""; 5]);
        for linker in [Lld, Ld64, Zig] {
            let flags = some_of(random, if linker == Lld { &["-dead_strip", "--icf=all"] } else { &["-dead_strip"] });
            let case = format!("seed {seed}, {}, {linker:?} {flags}", target.0);
            assert!(link(work.link(linker, Target(target.base()), &flags), &case), "{case}");
            has_exact_records(&work, &winners, &case);
            *links.entry("Mach-O").or_default() += 1;
        }
    }
    assert!(refusals + without_evidence <= links["PE"], "{refusals}, {without_evidence}");
    println!("links: {links:?}, and {without_evidence} without evidence");
}
