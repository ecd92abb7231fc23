//! Pseudo probes against the linker's map and against llvm-profgen.

use std::collections::{BTreeSet, HashMap};

use object::{Object, ObjectSymbol};
use probelink::comdat::pseudo::{ByteOrder, Guid, Item, Reader};
use serde_json::Value;
use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Fixture, Target, Work, repository, sample, spread_samples, tools};

use crate::pseudo::described;
use crate::{ARM64, Product, items, section, sorted, text};

/// Each record's owner, bytes and the functions that it mentions.
pub fn records(stream: &[u8]) -> Vec<(Guid, &[u8], Vec<Guid>)> {
    let mut reader = Reader::new(stream, ByteOrder::Little);
    let next = || {
        let mut mentions = Vec::new();
        let record = reader
            .record(|item| {
                if let Item::Node(node) = item {
                    mentions.push(node.guid)
                }
            })
            .unwrap()?;
        Some((record.owner, record.bytes, mentions))
    };
    std::iter::from_fn(next).collect()
}

pub fn descriptors(stream: &[u8]) -> Vec<(Guid, Vec<u8>)> {
    let mut reader = Reader::new(stream, ByteOrder::Little);
    std::iter::from_fn(|| reader.descriptor().unwrap()).map(|entry| (entry.key.guid, entry.bytes.to_vec())).collect()
}

/// The functions that a map credits to each file.
fn winners(map: &str, code_end: u64) -> HashMap<&str, BTreeSet<Guid>> {
    let live = map.split("# Dead Stripped").next().unwrap();
    let files: HashMap<_, _> =
        live.lines().filter(|line| line.starts_with('[')).filter_map(|line| line.split_once("] ")).collect();
    let mut winners = HashMap::<_, BTreeSet<_>>::new();
    for line in live.lines().filter(|line| line.starts_with("0x") && line.contains("\t[")) {
        let [address, _, rest] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (file, name) = rest.split_once("] ").unwrap();
        if u64::from_str_radix(&address[2..], 16).unwrap() < code_end {
            winners.entry(files[file]).or_default().insert(Guid::of(name.as_bytes()));
        }
    }
    winners
}

#[test]
#[ignore = "needs reference tools"]
fn googletest_has_no_dead_duplicate_or_missing_entry() {
    for linker in [Lld, Ld64] {
        let work = Work::default();
        work.link(linker, ARM64, "-dead_strip -undefined dynamic_lookup -map map").args(tools::objects("gtest")).ok();
        work.probelink("check out").ok();
        let (image, map) = (work.read("out"), work.text("map"));
        let (start, code) = section(&image, "__text").unwrap();
        let last_code = section(&image, "__StaticInit").map_or(0, |(start, code)| start + code.len() as u64);
        let (mut wanted_records, mut wanted_descriptors) = (Vec::new(), BTreeSet::new());
        for (path, live) in
            winners(&map, last_code.max(start + code.len() as u64)).into_iter().filter(|entry| entry.0.ends_with(".o"))
        {
            let object = std::fs::read(path).unwrap();
            let [own_records, own_descriptors] =
                ["__probes", "__probe_descs"].map(|name| section(&object, name).unwrap().1);
            let kept: Vec<_> = records(&own_records).into_iter().filter(|record| live.contains(&record.0)).collect();
            let mentioned: BTreeSet<_> = kept.iter().flat_map(|record| &record.2).collect();
            wanted_descriptors
                .extend(descriptors(&own_descriptors).into_iter().filter(|entry| mentioned.contains(&entry.0)));
            wanted_records.extend(kept.iter().map(|record| record.1.to_vec()));
        }
        let [in_records, in_descriptors] = ["__probes", "__probe_descs"].map(|name| section(&image, name).unwrap().1);
        assert!(wanted_records.len() > 1000);
        assert!(
            sorted(records(&in_records).iter().map(|record| record.1.to_vec())) == sorted(wanted_records),
            "{linker:?}"
        );
        assert!(sorted(descriptors(&in_descriptors)) == sorted(wanted_descriptors), "{linker:?}");

        let opened = probelink_query::Image::open(&work.path("out"), &Default::default()).unwrap();
        let calls = opened
            .pseudo_probes()
            .unwrap()
            .iter()
            .filter(|probe| probe.kind != probelink::comdat::pseudo::ProbeKind::Block);
        let base = object::File::parse(&*image).unwrap().symbol_by_name("__mh_execute_header").unwrap().address();
        let words: Vec<u32> = calls
            .map(|probe| u32::from_le_bytes(*image[(probe.address.0 - base) as usize..].first_chunk().unwrap()))
            .collect();
        // B or BL, and BR or BLR.
        assert!(
            words.len() > 5000
                && words.iter().all(|word| word & 0x7c00_0000 == 0x1400_0000 || word & 0xffdf_fc1f == 0xd61f_0000)
        );
    }
}

/// Requires our listing of `out` to be llvm-profgen's, which needs a descriptor for every probe.
pub fn equals_profgen(work: &Work, case: &str) {
    let printed = work
        .run("llvm-profgen-22")
        .words("--binary=out --show-disassembly-only --show-pseudo-probe --output=/dev/null")
        .ok();
    let (mut theirs, mut waiting) = (Vec::new(), Vec::new());
    for line in printed.lines() {
        if let Some(probe) = line.strip_prefix(" [Probe]:\t") {
            waiting.push(probe.split_whitespace().collect::<Vec<_>>().join(" "));
        } else if let Some(address) =
            line.split_once(':').and_then(|(address, _)| u64::from_str_radix(address.trim(), 16).ok())
        {
            theirs.extend(waiting.drain(..).map(|probe| (address, probe)));
        }
    }
    let spell = |probe: &Value| {
        let kind = match text(&probe["kind"]) {
            "block" => "Block",
            "direct-call" => "DirectCall",
            _ => "IndirectCall",
        };
        let calls: String = items(&probe["inline_stack"])
            .iter()
            .map(|call| format!(" @ {}:{}", text(&call["function"]), call["index"]))
            .collect();
        let inlined = if calls.is_empty() { "" } else { " Inlined:" };
        (
            probe["address"].as_u64().unwrap(),
            format!("FUNC: {} Index: {} Type: {kind}{inlined}{calls}", text(&probe["function"]), probe["index"]),
        )
    };
    let (ours, theirs) = (sorted(items(&work.json("list out")["pseudo_probes"]).iter().map(spell)), sorted(theirs));
    assert_eq!(ours.iter().zip(&theirs).find(|(a, b)| a != b), None, "{case}");
    assert!(ours.len() == theirs.len() && ours.len() > 5, "{case}: {} and {}", ours.len(), theirs.len());

    let image = work.read("out");
    let entries = descriptors(&section(&image, ".pseudo_probe_desc").unwrap().1);
    let mentioned: BTreeSet<Guid> =
        records(&section(&image, ".pseudo_probe").unwrap().1).into_iter().flat_map(|record| record.2).collect();
    assert!(
        entries.iter().collect::<BTreeSet<_>>().len() == entries.len()
            && mentioned == entries.iter().map(|entry| entry.0).collect(),
        "{case}"
    );
}

/// Requires our profile of `out` and the file `branches` to be llvm-profgen's, and gives it.
pub fn profile_of_profgen(work: &Work, case: &str) -> String {
    let profgen = work.run("llvm-profgen-22").words("--binary=out --unsymbolized-profile=branches");
    profgen.words("--use-offset=0 --format=text --output=theirs").ok();
    work.probelink("profile out branches -o ours").ok();
    let [ours, theirs] = ["ours", "theirs"].map(|name| work.text(name));
    assert!(ours == theirs, "{case}: {:?}", ours.lines().zip(theirs.lines()).find(|(a, b)| a != b));
    ours
}

#[test]
#[ignore = "needs reference tools"]
fn llvm_profgen_reads_our_elf_and_pe_images() {
    let elf = [
        "ld.lld-22 -- --gc-sections -e entry -o out",
        "ld -- --gc-sections -e entry -o out",
        "ld.lld-22 -- -e entry -o out",
    ];
    let pe = ["ref", "noref"]
        .map(|mode| format!("lld-link-22 -- /opt:{mode} /debug:dwarf /entry:entry /subsystem:console /out:out"));
    for (target, lto) in
        [("elf", ""), ("elf-23", ""), ("coff", ""), ("coff-23", ""), ("elf", "-flto=thin"), ("coff", "-flto=thin")]
    {
        let (fixture, work) = (Fixture::named("pseudo"), Work::default());
        // Unique names, since llvm-profgen cannot tell two static functions of one name apart.
        let compiler = Target(target)
            .compiler()
            .words("-gline-tables-only -fpseudo-probe-for-profiling -ffunction-sections -fno-exceptions");
        compiler.words(lto).args(fixture.sources()).inside(work.path("")).ok();
        let links = if target.starts_with("elf") { elf.to_vec() } else { pe.iter().map(String::as_str).collect() };
        for link in links.into_iter().filter(|link| lto.is_empty() || link.contains("lld")) {
            work.probelink("link --linker").words(link).words("main.o other.o").ok();
            equals_profgen(&work, &format!("{target} {lto} {link}"));
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn googletest_for_linux_still_passes_its_tests() {
    let work = Work::default();
    work.script("ld", &format!("exec '{}' link --linker ld.lld-22 -- \"$@\"", crate::PROBELINK));
    let linker = format!("--ld-path={}", work.path("ld").display());
    work.run("clang++-22").arg(linker).words("-Wl,--gc-sections -o out").args(tools::objects("gtest-elf")).ok();
    assert!(work.run(work.path("out")).ok().contains("PASSED"));
    assert!(described(&section(&work.read("out"), ".pseudo_probe_desc").unwrap().1, ByteOrder::Little).len() > 3000);
    equals_profgen(&work, "googletest");
    // Line tables have only short names, by which llvm-profgen would confuse methods. Without them it uses the symbols.
    work.run("objcopy").words("--strip-debug out").ok();
    work.write("branches", spread_samples(&work.read("out"), &work.probelink("list out").ok()));
    assert!(profile_of_profgen(&work, "googletest").lines().count() > 50_000);
}

#[test]
#[ignore = "needs reference tools"]
fn static_initialisers_of_one_name_keep_their_own_probes() {
    let work = Work::default();
    let values = ["make(1)", "make(1) ? make(2) + 1 : 3", "make(1)", "make(make(5))", "make(1) ? make(2) + 1 : 3"];
    let mut objects = Vec::new();
    for (index, value) in values.iter().enumerate() {
        work.write("same.cpp", format!("int make(int); static int unused = {value}; int own{index};"));
        objects.push(format!("{index}.o"));
        let compiler = Target("arm64-23").compiler().inside(work.path(""));
        compiler.words("-g -fpseudo-probe-for-profiling same.cpp -o").arg(&objects[index]).ok();
    }
    work.write("main.cpp", "int make(int x) { return x; } int main() {}");
    ARM64.compiler().inside(work.path("")).arg("main.cpp").ok();
    work.write("order", "3.o:__GLOBAL__sub_I_same.cpp\n1.o:__GLOBAL__sub_I_same.cpp\n");
    let cases = [(Lld, "--icf=all"), (Lld, "-order_file order"), (Ld64, "-order_file order"), (Ld64, ""), (Zig, "")];
    for (linker, flags) in cases {
        work.link(linker, ARM64, flags).arg("main.o").args(&objects).ok();
        let image = work.read("out");
        let listing = work.json("list out");
        let calls = items(&listing["pseudo_probes"]).iter().filter(|probe| probe["kind"] == "direct-call");
        let instruction = |probe: &Value| {
            let offset = probe["address"].as_u64().unwrap() - 0x1_0000_0000;
            u32::from_le_bytes(*image[offset as usize..].first_chunk().unwrap())
        };
        // B or BL.
        let is_call: Vec<bool> = calls.map(|probe| instruction(probe) & 0x7c00_0000 == 0x1400_0000).collect();
        assert_eq!(is_call, [true; 8], "{linker:?} {flags}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn an_image_that_bolt_has_rewritten_is_refused_as_that() {
    let work = Work::with([repository("examples/collatz/collatz.c")]);
    work.probelink("wrap clang-22 -O2 -g -fpseudo-probe-for-profiling -Wl,--emit-relocs collatz.c -o out").ok();
    work.run("llvm-bolt-22").words("out -o rewritten").ok();
    for command in ["list", "check"] {
        work.probelink(command).arg("rewritten").refuses(&["BOLT has rewritten its pseudo probes"]);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn streams_and_symbols_may_be_outside_the_image() {
    let work = Work::with([repository("examples/collatz/collatz.c")]);
    let compile = |target, flags| {
        Target(target)
            .compiler()
            .inside(work.path(""))
            .words("-g -fpseudo-probe-for-profiling collatz.c")
            .words(flags)
            .ok()
    };
    let of = |image: &str, flags: &str| work.probelink("profile").arg(image).words("branches -o -").words(flags);

    compile("coff", "-gcodeview -gdwarf");
    let link = || work.probelink("link --linker lld-link-22 -- /entry:main /subsystem:console /out:out collatz.o");
    link().arg("/debug:dwarf").ok();
    sample(&work, "out");
    let wanted = of("out", "").ok();
    for flags in ["-gcodeview -gdwarf", "-gcodeview"] {
        compile("coff", flags);
        link().arg("/debug").ok();
        assert_eq!(of("out", "").ok(), wanted, "{flags}");
    }
    std::fs::remove_file(work.path("out.pdb")).unwrap();
    of("out", "").refuses(&["out.pdb is not found", "no symbol says where its pseudo probes are"]);

    // Later compilers put the streams into a segment that linkers leave out.
    compile("arm64-23", "");
    work.link(Lld, ARM64, "collatz.o").ok();
    sample(&work, "out");
    let wanted = of("out", "").ok();
    assert!(wanted.contains("chain_length:") && wanted.contains(" chain_length:299\n"), "{wanted}");
    let mut object = work.read("collatz.o");
    while let Some(at) = object.windows(14).position(|name| name == b"__PSEUDO_PROBE") {
        object[at..at + 14].copy_from_slice(b"__LLVM\0\0\0\0\0\0\0\0");
    }
    work.write("collatz.o", object);
    let link = |flags| work.link(Lld, ARM64, flags).arg("collatz.o").env("PROBELINK_PROFILE_DIR", "streams").ok();
    link("");
    sample(&work, "out");
    of("out", "").refuses(&["it has no pseudo probes"]);
    work.probelink("check out --require-pseudo-probes").refuses(&["it has no pseudo probes"]);
    assert_eq!(of("out", "--profile-dir streams").ok(), wanted);
    work.probelink("check out --require-pseudo-probes --profile-dir streams").ok();
    // A folder without the image's id is taken on trust.
    let id = work.read("streams/image_id");
    work.write("streams/image_id", "00\n");
    of("out", "--profile-dir streams").refuses(&["streams is of another link"]);
    std::fs::remove_file(work.path("streams/image_id")).unwrap();
    assert_eq!((id.len(), of("out", "--profile-dir streams").ok()), (33, wanted.clone()));
    of("out", "--profile-dir .").refuses(&[". has no file pseudo_probes"]);

    work.run("dsymutil-22").arg("out").ok();
    for name in ["pseudo_probes", "pseudo_probe_descs"] {
        let stream = work.read(&format!("streams/{name}"));
        // dsymutil joins the streams of all objects, and so repeats what they share.
        work.write(&format!("out.dSYM/Contents/Resources/Profiling/{name}-arm64"), stream.repeat(2));
    }
    work.run("llvm-strip-22").arg("out").ok();
    for image in ["out", "out.dSYM"] {
        assert_eq!(of(image, "").ok(), wanted, "{image}");
        work.probelink("check --require-pseudo-probes").arg(image).ok();
    }
    link("-headerpad 1000");
    of("out", "").refuses(&["UUID does not match"]);
}
