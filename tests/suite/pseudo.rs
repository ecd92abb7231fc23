//! Pseudo probes through each of the toolchain's three linkers.

use probelink::comdat::pseudo::{ByteOrder, Reader};
use testkit::{Fixture, Target, Work, tools};

use crate::{Product, items, section, sorted, text};

/// The name in each entry of a descriptor stream, sorted.
pub fn described(stream: &[u8], order: ByteOrder) -> Vec<String> {
    let mut reader = Reader::new(stream, order);
    sorted(
        std::iter::from_fn(|| reader.descriptor().unwrap())
            .map(|entry| String::from_utf8_lossy(entry.name).into_owned()),
    )
}

#[test]
fn each_needed_descriptor_is_in_the_image_once() {
    // `local` is there twice, since two functions have that name. `unused` and what it inlines are dead.
    let itanium = ["_Z5clampi", "_Z5otheri", "_Z5twicei", "_ZL5locali", "_ZL5locali", "entry"];
    let microsoft = ["?clamp@@YAHH@Z", "?local@@YAHH@Z", "?local@@YAHH@Z", "?other@@YAHH@Z", "?twice@@YAHH@Z", "entry"];
    for target in Fixture::named("pseudo").targets() {
        let (linker, flags, name, wanted) = match target.base() {
            "elf" | "elf-big" => ("ld.lld", "--gc-sections -e entry -o out".to_owned(), ".pseudo_probe_desc", itanium),
            "coff" => (
                "lld-link",
                "/opt:ref /debug:dwarf /entry:entry /subsystem:console /out:out".to_owned(),
                ".pseudo_probe_desc",
                microsoft,
            ),
            arch => (
                "ld64.lld",
                format!("-arch {arch} -platform_version macos 11 11 -dead_strip -e _entry -o out"),
                "__probe_descs",
                itanium,
            ),
        };
        let work = Work::with(Fixture::named("pseudo").inputs(target));
        work.probelink("link --profile-dir profile --linker")
            .arg(tools::rust_lld(linker))
            .words("-- main.o other.o")
            .words(&flags)
            .ok();
        let (image, order) = (work.read("out"), if target.0 == "elf-big" { ByteOrder::Big } else { ByteOrder::Little });
        let descriptors = section(&image, name).unwrap().1;
        assert_eq!(described(&descriptors, order), wanted, "{}", target.0);
        assert_eq!(work.read("profile/pseudo_probe_descs"), descriptors);
        let records = section(&image, if name.starts_with('.') { ".pseudo_probe" } else { "__probes" }).unwrap().1;
        assert_eq!(work.read("profile/pseudo_probes"), records);
    }
}

#[test]
fn a_mach_o_listing_has_addresses_and_inline_stacks() {
    let work = Work::with(Fixture::named("pseudo").inputs(Target("arm64-23")));
    work.link(testkit::Linker::RustLld, Target("arm64"), "-dead_strip -e _entry main.o other.o").ok();
    work.probelink("check out").ok();
    let (listing, (start, code)) = (work.json("list out"), section(&work.read("out"), "__text").unwrap());
    let probes = items(&listing["pseudo_probes"]);
    let calls: Vec<_> = probes.iter().filter(|probe| probe["kind"] == "direct-call").collect();
    assert_eq!(calls.len(), 3 + 2);
    assert!(calls.iter().all(|probe| code[(probe["address"].as_u64().unwrap() - start) as usize + 3] & 0x7c == 0x14));
    let inlined = probes.iter().find(|probe| probe["function"] == "_Z5clampi").unwrap();
    assert_eq!((text(&inlined["symbol"]), text(&inlined["inline_stack"][0]["function"])), ("__Z5twicei", "_Z5twicei"));
    // The debug map still leads to the user's own objects.
    assert!(work.probelink(&format!("symbolize -e out {}", inlined["address"])).ok().contains("shared.h:"));
}
