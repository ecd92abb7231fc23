//! Samples by their addresses.

use probelink::Address;

/// The source of a branch from another file, as llvm-profgen writes it.
pub(super) const OUTSIDE: Address = Address(1);

/// Code that ran straight through, or a branch that was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Edge {
    pub from: Address,
    pub to: Address,
    pub count: u64,
}

/// An instruction at which a profiler found the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Hit {
    pub address: Address,
    pub count: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Trace {
    pub hits: Vec<Hit>,
    /// Each from its first instruction to its last.
    pub ranges: Vec<Edge>,
    pub branches: Vec<Edge>,
}

impl Trace {
    pub fn of_hits(hits: &[Hit]) -> Self {
        Self { hits: hits.to_vec(), ..Self::default() }
    }

    /// The same samples at other addresses, without those that count nothing.
    pub fn moved(&self, new_address: impl Fn(Address) -> Address) -> Self {
        let hits = self.hits.iter().filter(|hit| hit.count > 0);
        let edges = |edges: &[Edge]| -> Vec<Edge> {
            let moved = |edge: &Edge| {
                let from = if edge.from == OUTSIDE { OUTSIDE } else { new_address(edge.from) };
                Edge { from, to: new_address(edge.to), count: edge.count }
            };
            edges.iter().filter(|edge| edge.count > 0).map(moved).collect()
        };
        Self {
            hits: hits.map(|hit| Hit { address: new_address(hit.address), count: hit.count }).collect(),
            ranges: edges(&self.ranges),
            branches: edges(&self.branches),
        }
    }

    pub fn append(&mut self, mut other: Self) {
        self.hits.append(&mut other.hits);
        self.ranges.append(&mut other.ranges);
        self.branches.append(&mut other.branches);
    }

    /// The hits, and the start of each range. These are what a summary calls samples.
    pub fn starts(&self) -> impl Iterator<Item = Hit> {
        self.ranges.iter().map(|range| Hit { address: range.from, count: range.count }).chain(self.hits.iter().copied())
    }

    pub fn total(&self) -> u128 {
        self.starts().map(|hit| u128::from(hit.count)).sum()
    }
}
