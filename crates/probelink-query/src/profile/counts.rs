//! How often each probe was passed, and where each call went. For ranges and branches the rules are llvm-profgen's.

use foldhash::{HashMap, HashSet};
use probelink::comdat::pseudo::{Guid, ProbeKind};
use probelink::{Address, Offset};

use crate::profile::blocks;
use crate::profile::names::Names;
use crate::profile::samples::{Edge, Hit, Readings, Samples};
use crate::pseudo::{Function, FunctionIndex, Placed, PseudoProbes};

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

    fn samples_in(&self, hits: &[Hit]) -> u128 {
        let inside = hits.iter().filter(|hit| self.at(hit.address).next().is_some());
        inside.map(|hit| u128::from(hit.count)).sum()
    }
}

/// For each of some addresses, the sum of the counts up to it.
struct RunningSum(Vec<(Address, u128)>);

impl RunningSum {
    fn new(hits: impl Iterator<Item = Hit>) -> Self {
        let mut sums: Vec<_> = hits.map(|hit| (hit.address, u128::from(hit.count))).collect();
        sums.sort_unstable();
        for index in 1..sums.len() {
            sums[index].1 += sums[index - 1].1;
        }
        Self(sums)
    }

    /// `is_early` holds for the addresses up to some point.
    fn sum_of(&self, is_early: impl Fn(Address) -> bool) -> u128 {
        self.0[..self.0.partition_point(|&(address, _)| is_early(address))].last().map_or(0, |&(_, sum)| sum)
    }

    fn up_to(&self, last: Address) -> u128 {
        self.sum_of(|address| address <= last)
    }

    fn before(&self, end: Address) -> u128 {
        self.sum_of(|address| address < end)
    }

    /// The highest count of any one address from `start` to before `end`.
    fn highest_between(&self, start: Address, end: Address) -> u128 {
        let later = &self.0[self.0.partition_point(|&(address, _)| address < start)..];
        let inside = later.iter().take_while(|&&(address, _)| address < end);
        inside.map(|&(address, _)| self.up_to(address) - self.before(address)).max().unwrap_or(0)
    }
}

struct Block {
    start: Address,
    count: u128,
}

/// The samples at the image's own addresses.
pub(super) struct Counts<'p> {
    probes: &'p PseudoProbes,
    range_starts: RunningSum,
    range_ends: RunningSum,
    hits: RunningSum,
    pub branches: Vec<Edge>,
    /// A range starts in them or a hit is there, so their other probes are known to be cold.
    sampled: HashSet<FunctionIndex>,
    /// Those, and the ones at either end of a branch.
    reached: HashSet<FunctionIndex>,
    /// Their source functions. Inlined code that has lost its caller counts only if it is of one of these.
    reached_sources: HashSet<Guid>,
    /// The counts of all ranges and hits.
    pub total: u128,
    /// The counts of those that start in a function with probes.
    pub placed: u128,
}

impl<'p> Counts<'p> {
    /// `slide` is what the loader has added to each address.
    pub fn new(probes: &'p PseudoProbes, names: &Names, samples: &Samples, slide: Offset) -> Self {
        let functions = Functions::of(probes);
        let unslid = |address: Address| Address(address.0.wrapping_sub(slide.0));
        let edges = |edges: &[Edge]| -> Vec<Edge> {
            let counted = edges.iter().filter(|edge| edge.count > 0);
            counted.map(|edge| Edge { from: unslid(edge.from), to: unslid(edge.to), count: edge.count }).collect()
        };
        let hits = |hits: &Vec<Hit>| -> Vec<Hit> {
            let counted = hits.iter().filter(|hit| hit.count > 0);
            counted.map(|hit| Hit { address: unslid(hit.address), count: hit.count }).collect()
        };
        let mut all_hits = Vec::new();
        for Readings { as_hex, as_decimal } in &samples.hits {
            let as_hex = hits(as_hex);
            let is_better = |as_decimal: &Vec<Hit>| functions.samples_in(as_decimal) > functions.samples_in(&as_hex);
            all_hits.extend(as_decimal.as_ref().map(hits).filter(is_better).unwrap_or(as_hex));
        }

        let ranges = edges(&samples.ranges);
        let branches = edges(&samples.branches);
        let start_of = |range: &Edge| Hit { address: range.from, count: range.count };
        let end_of = |range: &Edge| Hit { address: range.to, count: range.count };
        let starts: Vec<Hit> = ranges.iter().map(start_of).chain(all_hits.iter().copied()).collect();
        let sampled: HashSet<FunctionIndex> = starts.iter().flat_map(|hit| functions.at(hit.address)).collect();
        let mut reached = sampled.clone();
        reached.extend(branches.iter().flat_map(|branch| functions.at(branch.from).chain(functions.at(branch.to))));
        // A range across the load address is no range of this image.
        let whole = || ranges.iter().filter(|range| range.from <= range.to);
        Self {
            probes,
            range_starts: RunningSum::new(whole().map(start_of)),
            range_ends: RunningSum::new(whole().map(end_of)),
            hits: RunningSum::new(all_hits.into_iter()),
            branches,
            sampled,
            reached_sources: reached.iter().flat_map(|index| names.sources_of(&probes.functions()[index.0])).collect(),
            reached,
            total: starts.iter().map(|hit| u128::from(hit.count)).sum(),
            placed: functions.samples_in(&starts),
        }
    }

    fn is_counted(&self, placed: &Placed) -> bool {
        let node = self.probes.node(placed.node);
        !node.is_repeat && self.reached.contains(&node.function) && self.reached_sources.contains(&node.root)
    }

    /// Each probe about which the samples say something, with its count. `code` is the image, if it has its code.
    pub fn of_probes(&self, code: Option<&object::File>) -> Vec<(&'p Placed, u128)> {
        let mut blocks: HashMap<FunctionIndex, Vec<Block>> = HashMap::default();
        let mut counts = Vec::new();
        for placed in self.probes.placed().iter().filter(|placed| self.is_counted(placed)) {
            let index = self.probes.node(placed.node).function;
            let function = &self.probes.functions()[index.0];
            let is_inside = placed.address < function.end();
            let blocks = blocks.entry(index).or_insert_with(|| self.blocks_of(function, code));
            let block = blocks[..blocks.partition_point(|block| block.start <= placed.address)].last();
            let of_hits = block.filter(|_| is_inside).map_or(0, |block| block.count);
            let of_ranges = self.range_starts.up_to(placed.address) - self.range_ends.before(placed.address);
            if of_hits + of_ranges > 0 || is_inside && self.sampled.contains(&index) {
                counts.push((placed, of_hits + of_ranges));
            }
        }
        counts
    }

    /// A sampler passes over many instructions, so each block counts as its hottest one. Without hits there are none.
    fn blocks_of(&self, function: &Function, code: Option<&object::File>) -> Vec<Block> {
        if self.hits.before(function.end()) == self.hits.before(function.start) {
            return Vec::new();
        }
        let inside = self.probes.placed_from(function.start).take_while(|placed| placed.address < function.end());
        let of_blocks = inside.filter(|placed| placed.probe.kind == ProbeKind::Block);
        let starts = blocks::starts(code, function, &Vec::from_iter(of_blocks.map(|placed| placed.address)));
        let ends = starts.iter().copied().skip(1).chain([function.end()]);
        starts
            .iter()
            .zip(ends)
            .map(|(&start, end)| Block { start, count: self.hits.highest_between(start, end) })
            .collect()
    }

    /// The probe of the call at `address`: one for each function that is folded there.
    pub fn calls_at(&self, address: Address) -> Vec<&'p Placed> {
        let mut functions = HashSet::default();
        let calls = self.probes.placed_at(address).filter(|placed| placed.probe.kind != ProbeKind::Block);
        calls
            .filter(|placed| self.is_counted(placed) && functions.insert(self.probes.node(placed.node).function))
            .collect()
    }
}
