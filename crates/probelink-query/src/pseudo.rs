//! Pseudo probes with their addresses and inline stacks.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use object::{Object as _, ObjectSection};
use probelink::Address;
use probelink::comdat::pseudo::{ByteOrder, Guid, Item, Probe, ProbeIndex, ProbeKind, Reader};
use probelink::section_names::{DESCRIPTORS, MACHO_DESCRIPTORS, MACHO_RECORDS, RECORDS};
use probelink_formats::pe::weak_default_of;

use crate::demangle::microsoft_name_only;
use crate::error::{Cause, Error, Fallible};
use crate::load::Loaded;

/// Each probe shows its whole stack, so a listing grows with the square of the depth.
const MAX_DEPTH: usize = 1024;

/// In that encoding, distances run on from one record to the next, and nothing marks where a newer record starts.
pub(crate) const OLD_ENCODING: &str = "its pseudo probes are in the encoding of clang 14 and before, which cannot be read or pruned; use clang 16 or later";

#[derive(Debug, Clone, Copy)]
struct Node {
    guid: Guid,
    caller: Option<(usize, ProbeIndex)>,
    depth: usize,
    owner: Guid,
}

/// The pseudo probes of an image or an object.
#[derive(Debug, Default)]
pub struct PseudoProbes {
    functions: HashMap<Guid, String>,
    symbols: HashMap<Guid, String>,
    nodes: Vec<Node>,
    /// With their addresses and nodes.
    probes: Vec<(Address, usize, Probe)>,
    unplaced: usize,
}

/// One mark in machine code.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct PseudoProbe<'p> {
    /// The instruction that it marks. In an object, the distance from the start of `symbol`.
    pub address: Address,
    /// The symbol that holds the code.
    pub symbol: &'p str,
    /// The source function's name, unless it has no descriptor.
    pub function: Option<&'p str>,
    /// The source function's GUID.
    pub guid: Guid,
    /// The probe's number in that function.
    pub index: ProbeIndex,
    /// What it marks.
    pub kind: ProbeKind,
    /// Tells copies of one probe apart.
    pub discriminator: u64,
    all: &'p PseudoProbes,
    node: usize,
}

impl<'p> PseudoProbe<'p> {
    /// The calls through which the function was inlined, outermost first: each caller's name, GUID and call probe.
    pub fn inline_stack(&self) -> Vec<(Option<&'p str>, Guid, ProbeIndex)> {
        let calls = std::iter::successors(self.all.nodes[self.node].caller, |&(node, _)| self.all.nodes[node].caller);
        let mut stack: Vec<_> =
            calls.map(|(node, site)| (self.all.name(node), self.all.nodes[node].guid, site)).collect();
        stack.reverse();
        stack
    }
}

impl PseudoProbes {
    /// The probes of an object that [`probelink::Reader`] has read.
    pub fn of_object(object: &probelink::Object, order: ByteOrder) -> Result<Self, Error> {
        let records: Vec<u8> = object.record_pieces().flat_map(|piece| object[piece].contents).copied().collect();
        let descriptors: Vec<u8> = object.descriptors().iter().flat_map(|entry| entry.1.bytes).copied().collect();
        let symbols = object
            .definitions()
            .iter()
            .map(|definition| (weak_default_of(definition.name).unwrap_or(definition.name), Address(0)));
        Self::decode(&records, &descriptors, order, symbols).map_err(|cause| cause.of(object.name().as_ref()))
    }

    fn decode<'s>(
        records: &[u8],
        descriptors: &[u8],
        order: ByteOrder,
        symbols: impl Iterator<Item = (&'s [u8], Address)>,
    ) -> Fallible<Self> {
        let (mut all, mut reader) = (Self::default(), Reader::new(descriptors, order));
        while let Some(descriptor) = reader.descriptor().map_err(|error| Cause(format!("descriptors: {error}")))? {
            all.functions
                .entry(descriptor.key.guid)
                .or_insert_with(|| String::from_utf8_lossy(descriptor.name).into_owned());
        }
        let mut owners: HashMap<Guid, (&[u8], Vec<Address>)> = HashMap::default();
        for (name, address) in symbols.take_while(|_| !records.is_empty()) {
            owners.entry(Guid::of(name)).or_insert((name, Vec::new())).1.push(address);
        }
        // Static functions can share a name. Their records come in the order of their addresses.
        let mut seen: HashMap<(Guid, Guid), usize> = HashMap::default();
        let (mut reader, mut items) = (Reader::new(records, order), Vec::new());
        while let Some(record) =
            reader.record(|item| items.push(item)).map_err(|error| Cause(format!("records: {error}")))?
        {
            let items = std::mem::take(&mut items);
            if items.iter().any(|item| matches!(item, Item::Probe(probe) if probe.is_absolute())) {
                return Err(Cause::new(OLD_ENCODING));
            }
            let (Some((name, addresses)), Some(Item::Node(root))) = (owners.get(&record.owner), items.first()) else {
                all.unplaced += 1;
                continue;
            };
            let earlier = *seen.entry((record.owner, root.guid)).and_modify(|count| *count += 1).or_default();
            all.symbols.entry(record.owner).or_insert_with(|| String::from_utf8_lossy(name).into_owned());
            all.add(&items, record.owner, addresses[earlier.min(addresses.len() - 1)])?;
        }
        Ok(all)
    }

    fn add(&mut self, items: &[Item], owner: Guid, start: Address) -> Fallible<()> {
        let first = self.nodes.len();
        for item in items {
            match item {
                Item::Probe(probe) => self.probes.push((probe.address(start), first + probe.node.0, *probe)),
                Item::Node(node) => {
                    let caller = node.caller.map(|(caller, site)| (first + caller.0, site));
                    let depth = caller.map_or(0, |(caller, _)| self.nodes[caller].depth + 1);
                    if depth > MAX_DEPTH {
                        return Err(Cause(format!(
                            "pseudo probes are inlined more than {MAX_DEPTH} deep, which is too deep to list"
                        )));
                    }
                    self.nodes.push(Node { guid: node.guid, caller, depth, owner });
                }
            }
        }
        Ok(())
    }

    fn name(&self, node: usize) -> Option<&str> {
        self.functions.get(&self.nodes[node].guid).map(String::as_str)
    }

    fn view(&self, &(address, node, probe): &(Address, usize, Probe)) -> PseudoProbe<'_> {
        let (Node { guid, owner, .. }, Probe { index, kind, discriminator, .. }) = (self.nodes[node], probe);
        PseudoProbe {
            address,
            symbol: &self.symbols[&owner],
            function: self.name(node),
            guid,
            index,
            kind,
            discriminator,
            all: self,
            node,
        }
    }

    /// All of them; in an image, by address.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = PseudoProbe<'_>> {
        self.probes.iter().map(|entry| self.view(entry))
    }

    /// Those of an image at `address`.
    pub fn at(&self, address: Address) -> impl Iterator<Item = PseudoProbe<'_>> {
        let from = &self.probes[self.probes.partition_point(|entry| entry.0 < address)..];
        from.iter().take_while(move |entry| entry.0 == address).map(|entry| self.view(entry))
    }

    /// The number of records that are left out because the symbol table lacks their function: it is dead or stripped.
    pub fn unplaced_records(&self) -> usize {
        self.unplaced
    }
}

/// The two streams of an image, uncompressed.
pub(crate) struct Streams<'a> {
    pub records: Cow<'a, [u8]>,
    pub descriptors: Cow<'a, [u8]>,
    pub order: ByteOrder,
}

impl<'a> Streams<'a> {
    pub fn of(file: &object::File<'a>) -> Fallible<Self> {
        let is_macho = file.format() == object::BinaryFormat::MachO;
        let read = |name| file.section_by_name(name).map_or(Ok(Cow::default()), |section| section.uncompressed_data());
        Ok(Self {
            records: read(if is_macho { MACHO_RECORDS } else { RECORDS })?,
            descriptors: read(if is_macho { MACHO_DESCRIPTORS } else { DESCRIPTORS })?,
            order: if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big },
        })
    }
}

/// A PDB has no linkage names for static C++ functions, only those of the source. The descriptors have the first, from
/// which the second follows. Where two share a name in the source, they stay unplaced.
fn static_functions<'d>(image: &Loaded, descriptors: &'d [u8], order: ByteOrder) -> Fallible<Vec<(&'d [u8], Address)>> {
    let mut mangled: HashMap<String, Vec<&[u8]>> = HashMap::default();
    let mut reader = Reader::new(descriptors, order);
    let known: HashSet<&[u8]> = image.symbols().code().map(|symbol| symbol.name).collect();
    while let Some(descriptor) = reader.descriptor().map_err(|error| Cause(format!("descriptors: {error}")))? {
        if !known.contains(descriptor.name)
            && let Some(name) = str::from_utf8(descriptor.name).ok().and_then(microsoft_name_only)
        {
            mangled.entry(name).or_default().push(descriptor.name);
        }
    }
    let mut found = Vec::new();
    for symbol in image.symbols().code().take_while(|_| !mangled.is_empty()) {
        if let Some([only]) = mangled.get(&*String::from_utf8_lossy(symbol.name)).map(Vec::as_slice) {
            found.push((*only, symbol.address));
        }
    }
    Ok(found)
}

pub(crate) fn of_image(image: &Loaded) -> Fallible<PseudoProbes> {
    let Some(file) = &image.file else { return Ok(PseudoProbes::default()) };
    let Streams { records, descriptors, order } = Streams::of(file)?;
    if records.is_empty() {
        return Ok(PseudoProbes::default());
    }
    let symbols = image.symbols().code().map(|symbol| (symbol.name, symbol.address));
    let is_pe = file.format() == object::BinaryFormat::Pe;
    let symbols = symbols.chain(if is_pe { static_functions(image, &descriptors, order)? } else { Vec::new() });
    let mut probes = PseudoProbes::decode(&records, &descriptors, order, symbols)?;
    probes.probes.sort_by_key(|entry| entry.0);
    Ok(probes)
}
