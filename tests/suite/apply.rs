//! `probelink apply`, and `list` on what is not an image.

use object::{Object, ObjectSymbol};
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work};

use crate::{ARM64, Product, items, section, text};

/// A universal file with 32-bit offsets.
fn universal(slices: [(u32, u32, &[u8]); 2]) -> Vec<u8> {
    let (mut header, mut body) = (vec![0xcafe_babe, 2], Vec::new());
    for (family, subtype, bytes) in slices {
        header.extend([family, subtype, 48 + body.len() as u32, bytes.len() as u32, 3]);
        body.extend(bytes);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    header.into_iter().flat_map(u32::to_be_bytes).chain(body).collect()
}

#[test]
fn no_dtrace_symbol_is_left_and_the_input_is_untouched() {
    for fixture in ["basic", "tail-call", "conditional-jump", "arm-branches"].map(Fixture::named) {
        for target in fixture.targets() {
            let work = Work::with(fixture.inputs(target));
            let before = work.read("main.o");
            work.probelink("apply main.o -o patched.o").ok();
            let patched = work.read("patched.o");
            let file = object::File::parse(&*patched).unwrap();
            assert!(file.symbols().all(|symbol| !symbol.name().unwrap().contains("dtrace")));
            assert!(file.symbol_by_name("_main").is_some() && before == work.read("main.o"));
            work.probelink("apply patched.o -o again.o").ok();
            assert!(patched == work.read("again.o"));
        }
    }
}

#[test]
fn a_universal_archive_still_links_to_the_linkers_own_code() {
    let (fixture, work) = (Fixture::named("archive"), Work::default());
    let [arm64, x86_64] =
        ["arm64", "x86_64"].map(|name| std::fs::read(fixture.built(Target(name), "libcase.a")).unwrap());
    work.write("both.a", universal([(0x100_000c, 0, &arm64), (0x100_0007, 3, &x86_64)]));
    let listing = work.json("list both.a");
    let places: Vec<_> =
        items(&listing["sites"]).iter().map(|site| [text(&site["arch"]), text(&site["object"])]).collect();
    assert_eq!((places.len(), places[5]), (6, ["x86_64", "both.a(libused.o)"]));

    work.probelink("apply both.a -o patched.a").ok();
    assert_eq!(work.probelink("list patched.a").ok(), "no probes\n");
    for target in [ARM64, Target("x86_64")] {
        let [ours, linkers] = ["patched.a", "both.a"].map(|archive| {
            work.run(RustLld.program())
                .args(RustLld.arguments(target, archive))
                .arg(fixture.built(target, "main.o"))
                .ok();
            section(&work.read("a.out"), "__text")
        });
        assert_eq!(ours, linkers);
        work.link(RustLld, target, "both.a").arg(fixture.built(target, "main.o")).ok();
        assert_eq!(work.sites("out"), ["store:read probe used"]);
    }
}

#[test]
fn what_cannot_be_patched_is_refused() {
    let work = Work::with(Fixture::named("refused-data").inputs(ARM64));
    work.write("notes", "text");
    work.probelink("apply main.o -o out").refuses(&["main.o", "_table+0x8"]);
    work.probelink("apply notes -o out").refuses(&["notes", "not a Mach-O object"]);
    work.probelink("apply main.o -o ./main.o").refuses(&["both the input and the output"]);
    work.probelink("apply -o out").args(&Fixture::named("thin-lto").inputs(ARM64)[1..]).refuses(&["step.o", "bitcode"]);
    work.probelink("list notes").refuses(&["notes", "not an object"]);
    assert_eq!(work.names(), ["main.o", "notes"]);
}
