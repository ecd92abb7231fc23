//! Pseudo probes against the linker's map and against llvm-profgen.

use std::collections::{BTreeSet, HashMap};

use object::{Object, ObjectSymbol};
use probelink::comdat::pseudo::{ByteOrder, Guid, Item, Reader};
use serde_json::Value;
use testkit::Linker::{Ld64, Lld};
use testkit::{Fixture, Target, Work, tools};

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
}
