//! Samples for `probelink profile`.

use std::collections::BTreeMap;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::paths::repository;
use crate::tools;
use crate::work::Work;

/// Emulates `main(1)` of `image`, which has symbols and calls no library. It writes the files `branches`, `addresses`
/// and `taken`.
pub fn sample(work: &Work, image: &str) {
    let bytes = work.read(image);
    let file = object::File::parse(&*bytes).unwrap();
    let main = file.symbol_by_name("main").or(file.symbol_by_name("_main")).unwrap();
    let mut command = work.run(tools::python()).arg(repository("tests/kit/sample.py"));
    command = command.args([format!("{:?}", file.architecture()), main.address().to_string()]);
    let memory = Work::default();
    for section in file.sections().filter(|section| section.address() != 0 && section.kind() != SectionKind::Debug) {
        let mut contents = section.data().unwrap().to_vec();
        contents.resize(section.size() as usize, 0);
        let name = section.index().0.to_string();
        memory.write(&name, contents);
        if section.size() > 0 {
            command = command.arg(section.address().to_string()).arg(memory.path(&name));
        }
    }
    command.ok();
}

/// Ranges and branches all over a program that is too large to emulate. `listing` is what `probelink list` says of it.
///
/// Each range runs from a probe to the third after it in its function, and each call goes to some function.
pub fn spread_samples(image: &[u8], listing: &str) -> String {
    let file = object::File::parse(image).unwrap();
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    let functions: BTreeMap<&str, u64> = functions.map(|symbol| (symbol.name().unwrap(), symbol.address())).collect();
    let probes = listing.lines().filter_map(|line| line.strip_prefix("0x"));
    let probes: Vec<Vec<&str>> = probes.map(|line| line.split_whitespace().take(3).collect()).collect();
    let mut ranges = BTreeMap::new();
    let mut branches = BTreeMap::new();
    for (index, window) in probes.windows(4).enumerate() {
        let [address, kind, symbol] = window[0][..] else { panic!("{window:?}") };
        if index % 2 == 0 && window[3][2] == symbol {
            ranges.insert(format!("{address}-{}", window[3][0]), 1 + index % 1000);
        }
        if kind != "block" {
            let target = functions[probes[index * 7919 % probes.len()][2]];
            branches.insert(format!("{address}->{target:x}"), 1 + index % 100);
        }
    }
    let mut text = String::new();
    for counts in [ranges, branches] {
        text += &format!("{}\n", counts.len());
        text.extend(counts.iter().map(|(ends, count)| format!("{ends}:{count}\n")));
    }
    text
}
