//! Links with many sites, and links with LTO, in which lld waits for its reserved sections to grow.

use std::path::PathBuf;

use object::{Object, ObjectSection, ObjectSymbol};
use testkit::Linker::RustLld;
use testkit::sites::{self, PROBES, Shape};
use testkit::{Fixture, Linker, Run, Target, Work};

use crate::{ARM64, Product, items, sorted, text};

/// Over a mebibyte of objects, and ten DOFs.
pub const SHAPE: Shape = Shape { objects: 4, functions: 5000, sites: 3 };

/// A link through a script that runs `before`, and notes each run of the linker in the file `runs`.
pub fn counted_link(work: &Work, linker: Linker, target: Target, flags: &str, before: &str) -> Run {
    let name = if linker == Linker::Ld64 { "ld64" } else { "ld64.lld" };
    work.script(name, &format!("[ \"$1\" = -v ] || echo run >> runs\n{before}\nexec \"$REAL\" \"$@\""));
    work.write("runs", "");
    let command = work.probelink("link --linker").arg(work.path(name)).arg("--");
    command.args(linker.arguments(target, flags)).words("-o out").env("REAL", linker.program())
}

pub fn runs(work: &Work) -> usize {
    work.text("runs").lines().count()
}

fn large_inputs(work: &Work) -> Vec<PathBuf> {
    sites::bare(&work.path("objects"), SHAPE).unwrap()
}

/// What a loader and a debugger rely on, as the `object` crate reads it.
#[track_caller]
pub fn assert_well_formed(image: &[u8]) {
    let file = object::File::parse(image).unwrap();
    let text = || file.sections().filter(|section| section.segment_name() == Ok(Some("__TEXT")));
    let base = file.relative_address_base().max(text().next().unwrap().address() & !0xffff_ffff);
    for section in text().filter(|section| section.size() > 0) {
        assert_eq!(section.file_range(), Some((section.address() - base, section.size())), "{:?}", section.name());
    }
    for symbol in file.symbols().filter(|symbol| !symbol.name().unwrap().starts_with("__mh_")) {
        if let Some(index) = symbol.section_index() {
            let section = file.section_by_index(index).unwrap();
            let range = section.address()..=section.address() + section.size();
            assert!(range.contains(&symbol.address()), "{:?} is not in {:?}", symbol.name(), section.name());
        }
    }
}

/// Each site with its address, by the generator's rule and the image's symbol table.
fn sites_by_symbols(image: &[u8]) -> Vec<String> {
    let mut sites = Vec::new();
    for symbol in object::File::parse(image).unwrap().symbols() {
        let Some((_, number)) = symbol.name().unwrap().strip_prefix("_f").and_then(|rest| rest.split_once('_')) else {
            continue;
        };
        for site in 0..SHAPE.sites {
            let probe = (number.parse::<usize>().unwrap() * SHAPE.sites + site) % PROBES;
            let address = symbol.address() + 4 + 4 * site as u64;
            sites.push(format!("p{probe} {} {address:#x}", &symbol.name().unwrap()[1..]));
        }
    }
    sorted(sites)
}

fn listed_sites(work: &Work) -> Vec<String> {
    let describe = |site: &serde_json::Value| {
        format!("{} {} {:#x}", text(&site["probe"]), text(&site["function"]), site["address"].as_u64().unwrap())
    };
    sorted(items(&work.json("list out")["sites"]).iter().map(describe))
}

#[test]
fn many_sites_are_where_the_symbols_say() {
    let work = Work::default();
    let inputs = large_inputs(&work);
    work.write("order", "_f3_9\n_f0_4\n");
    let all = SHAPE.objects * SHAPE.functions;
    for (flags, functions, wanted_runs) in [
        ("", all, 1),
        ("-adhoc_codesign -order_file order", all, 1),
        ("-no_adhoc_codesign -dead_strip -unexported_symbol _f1_1", all - 1, 1),
        // Half of the space would be wasted.
        ("-dead_strip -exported_symbol _f1_* -exported_symbol _f2_*", all / 2, 2),
    ] {
        counted_link(&work, RustLld, ARM64, flags, "").arg("-dylib").args(&inputs).ok();
        assert_eq!(runs(&work), wanted_runs, "{flags}");
        let image = work.read("out");
        assert_well_formed(&image);
        let wanted = sites_by_symbols(&image);
        assert_eq!(wanted.len(), functions * SHAPE.sites, "{flags}");
        assert!(listed_sites(&work) == wanted, "{flags}");
        work.probelink("check out").ok();
    }
}

#[test]
fn a_fault_in_the_linker_or_in_an_object_ends_the_link() {
    let work = Work::default();
    let inputs = large_inputs(&work);
    let bitcode = Fixture::named("full-lto").inputs(ARM64);
    for inputs in [&inputs, &bitcode] {
        let finished = counted_link(&work, RustLld, ARM64, "-dylib", "exit 7").args(inputs).finish();
        assert_eq!((finished.code, finished.stderr.as_str()), (Some(7), ""));
    }
    let mut damaged = work.read("objects/2.o");
    let call = damaged.windows(4).position(|word| word == 0x9400_0000u32.to_le_bytes()).unwrap();
    damaged[call + 3] = 0x8b;
    work.write("objects/2.o", damaged);
    counted_link(&work, RustLld, ARM64, "-dylib", "").args(&inputs).refuses(&["2.o", "f2_0", "not a call or a jump"]);
    assert_eq!(work.names(), ["ld64.lld", "objects", "runs"]);
}

#[test]
fn lto_compiles_once_and_leaves_no_spare_section() {
    let fixture = Fixture::named("full-lto");
    for target in fixture.targets() {
        let work = Work::with(fixture.inputs(target));
        counted_link(&work, RustLld, target, "main.o -map map", "").ok();
        assert_eq!((runs(&work), work.sites("out").len()), (1, fixture.sites()));
        let image = work.read("out");
        assert_well_formed(&image);
        let file = object::File::parse(&*image).unwrap();
        let names = file.sections().map(|section| section.name().unwrap().to_owned());
        assert_eq!(Vec::from_iter(names.filter(|name| name.contains("dof") || name.contains("probe"))), ["__dof_vm"]);
        assert!(!work.text("map").contains("spare"));
    }
}

#[test]
fn lto_gives_the_sites_without_its_pipe() {
    let fixture = Fixture::named("full-lto");
    let work = Work::with(fixture.inputs(ARM64));
    let reads_early = "[ ! -e .probelink-*/pipe ] || cat .probelink-*/pipe > /dev/null";
    let closes_descriptors = "pipe=$(readlink .probelink-*/pipe) && rm .probelink-*/pipe";
    // The first finds too little space. The second fails, goes on without the pipe, and finds too little too.
    for (before, wanted_runs) in [(reads_early, 2), (closes_descriptors, 3)] {
        let finished = counted_link(&work, RustLld, ARM64, "main.o", before).finish();
        assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""), "{before}");
        assert_eq!((runs(&work), work.sites("out").len()), (wanted_runs, fixture.sites()), "{before}");
    }
}
