//! Decodes the two streams, and gives each record to its function.

use foldhash::HashMap;
use probelink::comdat::pseudo::{ByteOrder, Guid, Item, Probe, ProbeIndex, ProbeKind, Reader};
use probelink::{Address, Offset};
use probelink_formats::pe::weak_default_of;

use crate::error::{Cause, Error, Fallible};
use crate::pseudo::streams::{Streams, damaged_descriptors, damaged_records};
use crate::symbols::CodeSymbol;

/// Each probe shows its whole stack, so a listing grows with the square of the depth.
const MAX_DEPTH: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NodeIndex(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FunctionIndex(pub usize);

/// A source function in a record's tree of inlining.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Node {
    pub guid: Guid,
    /// The node that it was inlined into, and the probe of the call there.
    pub caller: Option<(NodeIndex, ProbeIndex)>,
    /// The outermost function of its record.
    pub root: Guid,
    /// Where its code is.
    pub function: FunctionIndex,
    /// Its record is that of a second copy of the function, which a bare linker leaves in the stream.
    pub is_repeat: bool,
    depth: usize,
}

/// A symbol that owns records.
#[derive(Debug)]
pub(crate) struct Function {
    pub symbol: String,
    pub start: Address,
    pub size: u64,
    /// The outermost function of each of its records: itself, and inlined code that has lost its caller.
    pub roots: Vec<Guid>,
    /// It has records of copies that differ, or that do not fit into it, so some belong to other code.
    pub has_foreign_records: bool,
}

impl Function {
    pub fn end(&self) -> Address {
        Address(self.start.0.saturating_add(self.size))
    }
}

/// What the first descriptor of a source function says.
#[derive(Debug)]
pub(crate) struct Described {
    pub name: String,
    pub hash: u64,
    pub has_other_hash: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Placed {
    pub address: Address,
    pub node: NodeIndex,
    pub probe: Probe,
}

/// The pseudo probes of an image or an object.
#[derive(Debug, Default)]
pub struct PseudoProbes {
    described: HashMap<Guid, Described>,
    functions: Vec<Function>,
    nodes: Vec<Node>,
    probes: Vec<Placed>,
    without_symbol: usize,
    ambiguous: usize,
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
    node: NodeIndex,
}

impl<'p> PseudoProbe<'p> {
    /// The calls through which the function was inlined, outermost first: each caller's name, GUID and call probe.
    pub fn inline_stack(&self) -> Vec<(Option<&'p str>, Guid, ProbeIndex)> {
        let all = self.all;
        let calls = std::iter::successors(all.node(self.node).caller, |&(node, _)| all.node(node).caller);
        let mut stack: Vec<_> = calls.map(|(node, site)| (all.name(node), all.node(node).guid, site)).collect();
        stack.reverse();
        stack
    }
}

struct Record<'s> {
    owner: Guid,
    root: Guid,
    /// Which of the functions with the owner's name it is for, counted in the order of the stream.
    copy: usize,
    bytes: &'s [u8],
    items: Vec<Item>,
}

/// Also gives the number of copies of each owner.
fn read_records<'s>(streams: &'s Streams) -> Fallible<(Vec<Record<'s>>, HashMap<Guid, usize>)> {
    let mut records: Vec<Record> = Vec::new();
    let mut copies: HashMap<Guid, usize> = HashMap::default();
    let mut reader = Reader::new(&streams.records, streams.order);
    loop {
        let mut items = Vec::new();
        let found = reader.record(|item| items.push(item)).map_err(damaged_records)?;
        let (Some(found), Some(&Item::Node(root))) = (found, items.first()) else { return Ok((records, copies)) };
        if items.iter().any(|item| matches!(item, Item::Probe(probe) if probe.is_absolute())) {
            return Err(streams.old_encoding());
        }
        // The compiler writes the records of one function together, by rising GUID.
        let continues = records.last().is_some_and(|last| last.owner == found.owner && last.root < root.guid);
        let count = copies.entry(found.owner).or_default();
        *count += usize::from(!continues);
        records.push(Record { owner: found.owner, root: root.guid, copy: *count - 1, bytes: found.bytes, items });
    }
}

fn read_descriptors(streams: &Streams) -> Fallible<HashMap<Guid, Described>> {
    let mut described = HashMap::default();
    let mut reader = Reader::new(&streams.descriptors, streams.order);
    while let Some(descriptor) = reader.descriptor().map_err(damaged_descriptors)? {
        let hash = descriptor.key.hash;
        let first = described.entry(descriptor.key.guid).or_insert_with(|| Described {
            name: String::from_utf8_lossy(descriptor.name).into_owned(),
            hash,
            has_other_hash: false,
        });
        first.has_other_hash |= first.hash != hash;
    }
    Ok(described)
}

impl PseudoProbes {
    /// The probes of an object that [`probelink::Reader`] has read.
    pub fn of_object(object: &probelink::Object, order: ByteOrder) -> Result<Self, Error> {
        let streams = Streams {
            records: object.record_pieces().flat_map(|piece| object[piece].contents).copied().collect(),
            descriptors: object.descriptors().iter().flat_map(|entry| entry.1.bytes).copied().collect(),
            order,
            is_from_bolt: false,
        };
        let mut names: Vec<&[u8]> = object.definitions().iter().map(|definition| definition.name).collect();
        for name in &mut names {
            *name = weak_default_of(name).unwrap_or(name);
        }
        names.sort_unstable();
        names.dedup();
        let symbol = |name| CodeSymbol { name, address: Address(0), size: u64::MAX, position: 0 };
        let symbols: Vec<CodeSymbol> = names.into_iter().map(symbol).collect();
        Self::decode(&streams, &symbols).map_err(|cause| cause.of(object.name().as_ref()))
    }

    /// `symbols` of one name are in the order of their records.
    pub(crate) fn decode(streams: &Streams, symbols: &[CodeSymbol]) -> Fallible<Self> {
        let mut all = Self { described: read_descriptors(streams)?, ..Self::default() };
        let (records, copies) = read_records(streams)?;
        let mut by_name: HashMap<Guid, Vec<&CodeSymbol>> = HashMap::default();
        for symbol in symbols.iter().take_while(|_| !records.is_empty()) {
            by_name.entry(Guid::of(symbol.name)).or_default().push(symbol);
        }
        let mut indexes: HashMap<(Guid, usize), FunctionIndex> = HashMap::default();
        let mut first_records: HashMap<(FunctionIndex, Guid), &[u8]> = HashMap::default();
        for record in &records {
            let Some(namesakes) = by_name.get(&record.owner) else {
                all.without_symbol += 1;
                continue;
            };
            if namesakes.len() > 1 && namesakes.len() != copies[&record.owner] {
                all.ambiguous += 1;
                continue;
            }
            let copy = record.copy.min(namesakes.len() - 1);
            let function = *indexes.entry((record.owner, copy)).or_insert_with(|| all.add_function(namesakes[copy]));
            let earlier = first_records.insert((function, record.root), record.bytes);
            all.functions[function.0].has_foreign_records |= earlier.is_some_and(|bytes| bytes != record.bytes);
            all.add_record(record, function, earlier.is_some())?;
        }
        Ok(all)
    }

    pub(crate) fn sorted_by_address(mut self) -> Self {
        self.probes.sort_by_key(|placed| placed.address);
        self
    }

    fn add_function(&mut self, symbol: &CodeSymbol) -> FunctionIndex {
        self.functions.push(Function {
            symbol: String::from_utf8_lossy(symbol.name).into_owned(),
            start: symbol.address,
            size: symbol.size,
            roots: Vec::new(),
            has_foreign_records: false,
        });
        FunctionIndex(self.functions.len() - 1)
    }

    fn add_record(&mut self, record: &Record, function: FunctionIndex, is_repeat: bool) -> Fallible<()> {
        let first = self.nodes.len();
        let owner = &mut self.functions[function.0];
        owner.roots.push(record.root);
        for item in &record.items {
            match *item {
                Item::Probe(probe) => {
                    let distance = probe.address(Address(0)).0;
                    // A probe may stand at the very end, after a call that does not return.
                    owner.has_foreign_records |= distance > owner.size;
                    let node = NodeIndex(first + probe.node.0);
                    self.probes.push(Placed { address: owner.start + Offset(distance), node, probe });
                }
                Item::Node(node) => {
                    let caller = node.caller.map(|(caller, site)| (NodeIndex(first + caller.0), site));
                    let depth = caller.map_or(0, |(caller, _)| self.nodes[caller.0].depth + 1);
                    if depth > MAX_DEPTH {
                        return Err(Cause(format!(
                            "pseudo probes are inlined more than {MAX_DEPTH} deep, which is too deep to list"
                        )));
                    }
                    self.nodes.push(Node { guid: node.guid, caller, root: record.root, function, is_repeat, depth });
                }
            }
        }
        Ok(())
    }

    pub(crate) fn node(&self, index: NodeIndex) -> &Node {
        &self.nodes[index.0]
    }

    /// A [`FunctionIndex`] is a position in them.
    pub(crate) fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub(crate) fn described(&self, guid: Guid) -> Option<&Described> {
        self.described.get(&guid)
    }

    pub(crate) fn placed(&self) -> &[Placed] {
        &self.probes
    }

    pub(crate) fn placed_from(&self, start: Address) -> impl Iterator<Item = &Placed> {
        self.probes[self.probes.partition_point(|placed| placed.address < start)..].iter()
    }

    pub(crate) fn placed_at(&self, address: Address) -> impl Iterator<Item = &Placed> {
        self.placed_from(address).take_while(move |placed| placed.address == address)
    }

    fn name(&self, node: NodeIndex) -> Option<&str> {
        self.described(self.node(node).guid).map(|described| described.name.as_str())
    }

    fn view(&self, &Placed { address, node, probe }: &Placed) -> PseudoProbe<'_> {
        PseudoProbe {
            address,
            symbol: &self.functions[self.node(node).function.0].symbol,
            function: self.name(node),
            guid: self.node(node).guid,
            index: probe.index,
            kind: probe.kind,
            discriminator: probe.discriminator,
            all: self,
            node,
        }
    }

    /// All of them; in an image, by address.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = PseudoProbe<'_>> {
        self.probes.iter().map(|placed| self.view(placed))
    }

    /// Those of an image at `address`.
    pub fn at(&self, address: Address) -> impl Iterator<Item = PseudoProbe<'_>> {
        self.placed_at(address).map(|placed| self.view(placed))
    }

    /// The number of records that are left out because no one symbol is their function: it is dead or stripped, or
    /// shares its name with others.
    pub fn unplaced_records(&self) -> usize {
        self.without_symbol + self.ambiguous
    }

    /// Why records are left out, if any are. No line names the file.
    pub fn warnings(&self) -> Vec<String> {
        let reasons = [
            (self.without_symbol, "for functions that the symbol table lacks"),
            (self.ambiguous, "for static functions that share a name and do not each have one copy of their records"),
        ];
        let describe = |(count, reason): (usize, &str)| {
            format!("{count} pseudo-probe record{} left out, {reason}", if count == 1 { "" } else { "s" })
        };
        reasons.into_iter().filter(|(count, _)| *count > 0).map(describe).collect()
    }
}
