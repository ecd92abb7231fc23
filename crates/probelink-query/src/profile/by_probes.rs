//! A profile by pseudo probes. For ranges and branches the rules are llvm-profgen's.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use object::{BinaryFormat, Object};
use probelink::Address;
use probelink::comdat::pseudo::{Guid, ProbeIndex, ProbeKind};

use crate::error::Fallible;
use crate::profile::counts::Blocks;
use crate::profile::coverage::Loss;
use crate::profile::draft::{Draft, Sampled};
use crate::profile::names::Names;
use crate::profile::trace::Hit;
use crate::profile::tree::{BodyIndex, Place, is_ambiguous};
use crate::pseudo::{Function, FunctionIndex, NodeIndex, Placed, PseudoProbes};

const ENTRY: ProbeIndex = ProbeIndex(1);
/// The call of an inlined function that had no probe. The function then stands by itself.
const UNKNOWN_CALL: ProbeIndex = ProbeIndex(0);

/// The functions whose probes can be trusted, by address.
struct Functions<'p>(Vec<(FunctionIndex, &'p Function)>);

impl<'p> Functions<'p> {
    fn of(probes: &'p PseudoProbes) -> Self {
        let all = probes.functions().iter().enumerate().map(|(index, function)| (FunctionIndex(index), function));
        let mut sorted: Vec<_> = all.filter(|(_, function)| !function.has_foreign_records).collect();
        sorted.sort_by_key(|(_, function)| function.start);
        Self(sorted)
    }

    /// Several, if they are folded.
    fn at(&self, address: Address) -> impl Iterator<Item = FunctionIndex> {
        let before = &self.0[..self.0.partition_point(|(_, function)| function.start <= address)];
        before.iter().rev().take_while(move |(_, function)| address < function.end()).map(|(index, _)| *index)
    }
}

struct Builder<'b, 'a> {
    sampled: &'b Sampled<'b, 'a>,
    probes: &'b PseudoProbes,
    names: &'b Names,
    functions: Functions<'b>,
    /// A range starts in them or a hit is there, so their other probes are known to be cold.
    started: HashSet<FunctionIndex>,
    /// Those, and the ones at either end of a branch.
    reached: HashSet<FunctionIndex>,
    /// Their source functions. Inlined code that has lost its caller counts only if it is of one of these.
    reached_sources: HashSet<Guid>,
    by_node: HashMap<NodeIndex, Option<BodyIndex>>,
    /// Functions that are left out for lack of a descriptor.
    undescribed: BTreeSet<Guid>,
    /// Functions that have descriptors with two hashes.
    with_two_hashes: BTreeSet<&'b str>,
    draft: Draft,
}

fn place_of(index: ProbeIndex, discriminator: u64) -> Place {
    Place { number: index.0, discriminator }
}

impl<'b, 'a> Builder<'b, 'a> {
    fn new(sampled: &'b Sampled<'b, 'a>, probes: &'b PseudoProbes, names: &'b Names) -> Self {
        let functions = Functions::of(probes);
        let started: HashSet<FunctionIndex> =
            sampled.trace.starts().flat_map(|hit| functions.at(hit.address)).collect();
        let mut reached = started.clone();
        for branch in &sampled.trace.branches {
            reached.extend(functions.at(branch.from).chain(functions.at(branch.to)));
        }
        Self {
            sampled,
            probes,
            names,
            functions,
            started,
            reached_sources: reached.iter().flat_map(|index| names.sources_of(&probes.functions()[index.0])).collect(),
            reached,
            by_node: HashMap::default(),
            undescribed: BTreeSet::new(),
            with_two_hashes: BTreeSet::new(),
            draft: Draft::default(),
        }
    }

    fn body(&mut self, node: NodeIndex) -> Option<BodyIndex> {
        if let Some(&known) = self.by_node.get(&node) {
            return known;
        }
        let body = self.find_or_add(node);
        self.by_node.insert(node, body);
        body
    }

    fn find_or_add(&mut self, node: NodeIndex) -> Option<BodyIndex> {
        let node = self.probes.node(node);
        let Some(described) = self.probes.described(node.guid) else {
            self.undescribed.insert(node.guid);
            return None;
        };
        if described.has_other_hash && !is_ambiguous(&described.name) {
            self.with_two_hashes.insert(&described.name);
        }
        let call = match node.caller {
            Some((caller, site)) if site != UNKNOWN_CALL => Some((self.body(caller)?, place_of(site, 0))),
            _ => None,
        };
        let body = self.draft.tree.body(call, &described.name);
        self.draft.tree[body].hash = Some(described.hash);
        Some(body)
    }

    fn is_counted(&self, placed: &Placed) -> bool {
        let node = self.probes.node(placed.node);
        !node.is_repeat && self.reached.contains(&node.function) && self.reached_sources.contains(&node.root)
    }

    fn probes_in(&self, function: &Function) -> impl Iterator<Item = &'b Placed> {
        let end = function.end();
        self.probes.placed_from(function.start).take_while(move |placed| placed.address < end)
    }

    /// Without hits there are none.
    fn blocks_of(&self, function: &Function) -> Blocks {
        let Sampled { code, counts, .. } = self.sampled;
        let Some(piece) = code.piece_at(function.start).filter(|piece| counts.has_hits_in(&piece.addresses)) else {
            return Blocks::default();
        };
        let marks = self.probes_in(function).filter(|placed| placed.probe.kind == ProbeKind::Block);
        let marks = Vec::from_iter(marks.map(|placed| placed.address));
        // The first probe's block starts with the prologue.
        let later = marks.iter().copied().filter(|mark| Some(mark) != marks.first());
        counts.of_blocks(&code.block_starts(piece, later), piece.addresses.end)
    }

    /// Counts each probe about which the samples say something.
    fn add_probes(&mut self) {
        let mut blocks: HashMap<FunctionIndex, Blocks> = HashMap::default();
        for placed in self.probes.placed() {
            if !self.is_counted(placed) {
                continue;
            }
            let index = self.probes.node(placed.node).function;
            let function = &self.probes.functions()[index.0];
            let is_inside = placed.address < function.end();
            let blocks = blocks.entry(index).or_insert_with(|| self.blocks_of(function));
            let of_hits = if is_inside { blocks.count_at(placed.address) } else { 0 };
            let count = of_hits + self.sampled.counts.of_ranges(placed.address);
            if (count > 0 || is_inside && self.started.contains(&index))
                && let Some(body) = self.body(placed.node)
            {
                let body = &mut self.draft.tree[body];
                body.line(place_of(placed.probe.index, placed.probe.discriminator)).count += count;
                body.total += count;
                body.entries += if placed.probe.index == ENTRY { count } else { 0 };
            }
        }
    }

    /// The probe of the call at `address`: one for each function that is folded there.
    fn calls_at(&self, address: Address) -> Vec<&'b Placed> {
        let mut functions = HashSet::default();
        let calls = self.probes.placed_at(address).filter(|placed| placed.probe.kind != ProbeKind::Block);
        calls
            .filter(|placed| self.is_counted(placed) && functions.insert(self.probes.node(placed.node).function))
            .collect()
    }

    fn add_calls(&mut self) {
        for branch in &self.sampled.trace.branches {
            let Some(callee) = self.names.at(branch.to) else { continue };
            for call in self.calls_at(branch.from) {
                if let Some(body) = self.body(call.node) {
                    self.draft.tree[body].add_call(place_of(call.probe.index, 0), callee, branch.count);
                }
            }
        }
    }

    /// Without debug information, the compiler cannot say where it has inlined a function, and marks no call.
    fn has_lost_inlined_code(&self, function: &Function) -> Fallible<bool> {
        let shows_calls = |it: &Placed| it.probe.kind != ProbeKind::Block || self.probes.node(it.node).caller.is_some();
        let is_dropped = |it: &Placed| !self.reached_sources.contains(&self.probes.node(it.node).root);
        if self.probes_in(function).any(shows_calls) || !self.probes_in(function).any(is_dropped) {
            return Ok(false);
        }
        Ok(self.sampled.image.debug()?.frames(function.start, false)?.is_empty())
    }

    /// Why a sample that is in no function with probes is lost, and the name of its function. None if it does not matter.
    fn loss_outside_probes(&self, address: Address, foreign: &HashSet<Address>) -> Option<(Loss, String)> {
        let piece = self.sampled.code.piece_at(address).filter(|piece| !piece.is_stub)?;
        let start = piece.addresses.start;
        Some(match self.names.at(start).filter(|_| piece.symbol.is_some()) {
            Some(name) if foreign.contains(&start) => (Loss::ForeignRecords, name.to_owned()),
            Some(name) => (Loss::NoProbes, name.to_owned()),
            None if self.probes.unplaced_records() > 0 => (Loss::NoSymbol, start.to_string()),
            None => (Loss::NoProbes, start.to_string()),
        })
    }

    fn measure_coverage(&mut self) -> Fallible<()> {
        let Sampled { image, file, code, trace, .. } = self.sampled;
        let all = self.probes.functions();
        let foreign = HashSet::from_iter(all.iter().filter(|it| it.has_foreign_records).map(|it| it.start));
        // A PE that has only its exports does not show where they end.
        let has_only_exports = file.format() == BinaryFormat::Pe
            && self.probes.unplaced_records() > 0
            && file.symbols().next().is_none()
            && image.debug()?.symbols().is_none();
        let mut lacks_inlined_code: HashMap<FunctionIndex, bool> = HashMap::default();
        for Hit { address, count } in trace.starts() {
            // Where a function has no size, it seems to reach over those that have lost their symbols.
            let is_in_symbol = code.piece_at(address).is_some_and(|piece| piece.symbol.is_some());
            let Some(index) = self.functions.at(address).last().filter(|_| is_in_symbol) else {
                if let Some((loss, name)) = self.loss_outside_probes(address, &foreign) {
                    self.draft.coverage.lose(loss, &name, count);
                }
                continue;
            };
            let function = &all[index.0];
            let name = self.names.of_function(function);
            if let Entry::Vacant(entry) = lacks_inlined_code.entry(index) {
                entry.insert(self.has_lost_inlined_code(function)?);
            }
            if has_only_exports {
                self.draft.coverage.lose(Loss::NoSymbol, &address.to_string(), count);
            } else if lacks_inlined_code[&index] {
                self.draft.coverage.lose(Loss::InlinedWithoutDebugInformation, name, count);
            } else {
                self.draft.coverage.place(name, count);
            }
        }
        Ok(())
    }

    fn add_warnings(&mut self) {
        const CURE: &str = "link through probelink";
        let warnings = &mut self.draft.warnings;
        let foreign: Vec<_> = self.probes.functions().iter().filter(|function| function.has_foreign_records).collect();
        if let Some(first) = foreign.first() {
            warnings.push(format!(
                "functions left out, since they have records of another copy or build: {}, such as {}; {CURE}",
                foreign.len(),
                first.symbol
            ));
        }
        if let Some(first) = self.undescribed.first() {
            let count = self.undescribed.len();
            warnings
                .push(format!("functions left out, since they have no descriptor: {count}, such as {first}; {CURE}"));
        }
        if let Some(first) = self.with_two_hashes.first() {
            let count = self.with_two_hashes.len();
            warnings.push(format!("functions with two hashes, one of which will be stale: {count}, such as {first}"));
        }
    }
}

pub(super) fn draft(sampled: &Sampled, probes: &PseudoProbes) -> Fallible<Draft> {
    let names = Names::new(sampled.file, sampled.image.symbols(), probes);
    let mut builder = Builder::new(sampled, probes, &names);
    builder.add_probes();
    builder.add_calls();
    builder.measure_coverage()?;
    builder.add_warnings();
    Ok(builder.draft)
}
