//! What a profiler needs of pseudo probes: each inside its function, each function described once, and no more.

use foldhash::{HashMap, HashSet};
use object::{BinaryFormat, Object, ObjectSymbol, SymbolKind};
use probelink::Address;
use probelink::comdat::pseudo::{Guid, Item, Reader};
use probelink_formats::macho::MachO;

use crate::check::verdict::{CheckOptions, FindingKind, Verdict};
use crate::error::Fallible;
use crate::pseudo::{Streams, damaged_descriptors, damaged_records};
use crate::symbols::{CodeSymbol, Symbols};

/// The functions that have one kind of fault. A bare link can have thousands, so each kind makes one finding.
#[derive(Default)]
struct Tally {
    count: usize,
    first: Option<Guid>,
}

impl Tally {
    fn add(&mut self, function: Guid) {
        self.count += 1;
        self.first.get_or_insert(function);
    }
}

#[derive(Default)]
struct Faults {
    outside: Tally,
    repeated_records: Tally,
    without_function: Tally,
    without_descriptor: Tally,
    repeated_descriptors: Tally,
    unused_descriptors: Tally,
    misnamed_descriptors: Tally,
}

/// What a record says of its function.
struct Summary {
    owner: Guid,
    root: Guid,
    /// The distance of its furthest probe from the function's start. One before the start counts as very far.
    reach: u64,
}

/// Whether a function without a symbol is not in the image, as opposed to stripped of it.
fn lists_all_functions(file: &object::File, macho: Option<&MachO>, symbols: &[CodeSymbol]) -> bool {
    match (macho, file.format()) {
        (Some(macho), _) => {
            let named: HashSet<Address> = symbols.iter().map(|symbol| symbol.address).collect();
            let mut starts = macho.function_starts().peekable();
            // Linkers add code of their own, in other sections.
            let is_in_text = |&start: &Address| {
                macho.sections().iter().any(|section| section.name == b"__text" && section.offset_of(start).is_some())
            };
            starts.peek().is_some() && starts.filter(is_in_text).all(|start| named.contains(&start))
        }
        // Hidden functions are local too, and stay when the static ones are discarded. The names of files do not.
        (None, BinaryFormat::Elf) => file.symbols().any(|symbol| {
            symbol.kind() == SymbolKind::File
                && symbol.name_bytes().is_ok_and(|name| name.contains(&b'.') && !name.ends_with(b".o"))
        }),
        (None, _) => file.symbols().any(|symbol| symbol.is_local()),
    }
}

pub(super) fn check(file: &object::File, macho: Option<&MachO>, options: CheckOptions, verdict: &mut Verdict) {
    if let Err(cause) = try_check(file, macho, options, verdict) {
        verdict.problem(FindingKind::PseudoProbe, cause.0);
    }
}

fn read_records(streams: &Streams, mentioned: &mut HashSet<Guid>, verdict: &mut Verdict) -> Fallible<Vec<Summary>> {
    let mut summaries = Vec::new();
    let mut is_old = false;
    let mut reader = Reader::new(&streams.records, streams.order);
    loop {
        let mut root = None;
        let mut reach = 0;
        let mut probes = 0;
        let record = reader.record(|item| match item {
            Item::Node(node) => {
                root.get_or_insert(node.guid);
                mentioned.insert(node.guid);
            }
            Item::Probe(probe) => {
                probes += 1;
                is_old |= probe.is_absolute();
                reach = probe.address(Address(0)).0.max(reach);
            }
        });
        verdict.pseudo_probes += probes;
        let (Some(record), Some(root)) = (record.map_err(damaged_records)?, root) else {
            return if is_old { Err(streams.old_encoding()) } else { Ok(summaries) };
        };
        verdict.pseudo_probe_records += 1;
        summaries.push(Summary { owner: record.owner, root, reach });
    }
}

fn symbols_by_guid<'a>(file: &object::File<'a>) -> HashMap<Guid, Vec<CodeSymbol<'a>>> {
    let mut owners: HashMap<Guid, Vec<CodeSymbol>> = HashMap::default();
    for symbol in Symbols::new(file).code() {
        owners.entry(Guid::of(symbol.name)).or_default().push(symbol);
    }
    owners
}

/// What the descriptors say.
#[derive(Default)]
struct Described<'s> {
    names: HashMap<Guid, &'s [u8]>,
    /// The function of each descriptor that repeats no other, in order.
    distinct: Vec<Guid>,
    repeated: Tally,
    /// Those whose GUID is not that of their name.
    misnamed: Tally,
}

impl<'s> Described<'s> {
    fn read(streams: &'s Streams) -> Fallible<Self> {
        let mut described = Self::default();
        let mut keys = HashSet::default();
        let mut reader = Reader::new(&streams.descriptors, streams.order);
        while let Some(descriptor) = reader.descriptor().map_err(damaged_descriptors)? {
            let guid = descriptor.key.guid;
            described.names.insert(guid, descriptor.name);
            // A link names a function by its GUID if it knows no other name.
            if Guid::of(descriptor.name) != guid && descriptor.name != guid.to_string().as_bytes() {
                described.misnamed.add(guid);
            }
            if keys.insert(descriptor.key) {
                described.distinct.push(guid);
            } else {
                described.repeated.add(guid);
            }
        }
        Ok(described)
    }
}

fn try_check(file: &object::File, macho: Option<&MachO>, options: CheckOptions, verdict: &mut Verdict) -> Fallible<()> {
    let streams = Streams::inside(file)?;
    if streams.records.is_empty() && streams.descriptors.is_empty() {
        return Ok(());
    }
    let mut mentioned = HashSet::default();
    let (summaries, (owners, described)) = rayon::join(
        || read_records(&streams, &mut mentioned, verdict),
        || (symbols_by_guid(file), Described::read(&streams)),
    );

    let mut faults = Faults::default();
    let mut seen: HashMap<(Guid, Guid), usize> = HashMap::default();
    for Summary { owner, root, reach } in summaries? {
        let Some(namesakes) = owners.get(&owner) else {
            faults.without_function.add(root);
            continue;
        };
        let copies = seen.entry((owner, root)).or_default();
        *copies += 1;
        // A probe may stand at the very end, after a call that does not return.
        if !namesakes.iter().any(|symbol| reach <= symbol.size) {
            faults.outside.add(owner);
        } else if *copies > namesakes.len() {
            faults.repeated_records.add(owner);
        }
    }
    let all_symbols: Vec<CodeSymbol> = owners.values().flatten().copied().collect();
    if faults.without_function.count > 0 && !lists_all_functions(file, macho, &all_symbols) {
        verdict.unjudged_records = std::mem::take(&mut faults.without_function).count;
    }

    let Described { names, distinct, repeated, misnamed } = described?;
    faults.misnamed_descriptors = misnamed;
    faults.repeated_descriptors = repeated;
    for guid in distinct {
        if !mentioned.contains(&guid) && !options.allow_unused_descriptors {
            faults.unused_descriptors.add(guid);
        }
    }
    let mut undescribed: Vec<Guid> = mentioned.into_iter().filter(|guid| !names.contains_key(guid)).collect();
    undescribed.sort_unstable();
    for guid in undescribed {
        faults.without_descriptor.add(guid);
    }

    let name_of = |guid: Guid| match owners.get(&guid).map(|namesakes| namesakes[0].name).or(names.get(&guid).copied())
    {
        Some(name) => name.escape_ascii().to_string(),
        None => guid.to_string(),
    };
    for (tally, kind, what) in [
        (faults.outside, FindingKind::PseudoProbe, "pseudo-probe records with probes outside their function"),
        (faults.repeated_records, FindingKind::PseudoProbe, "pseudo-probe records of a copy that is not in the image"),
        (
            faults.without_function,
            FindingKind::PseudoProbe,
            "pseudo-probe records of a function that is not in the image",
        ),
        (faults.without_descriptor, FindingKind::Descriptor, "functions with pseudo probes and no descriptor"),
        (
            faults.misnamed_descriptors,
            FindingKind::Descriptor,
            "pseudo-probe descriptors with the name of another function",
        ),
        (faults.repeated_descriptors, FindingKind::Descriptor, "repeated pseudo-probe descriptors"),
        (faults.unused_descriptors, FindingKind::Descriptor, "unused pseudo-probe descriptors"),
    ] {
        if let Some(first) = tally.first {
            verdict.problem(kind, format!("{what}: {}, such as {}", tally.count, name_of(first)));
        }
    }
    Ok(())
}
