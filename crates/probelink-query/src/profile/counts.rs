//! How often each instruction has run.

use std::ops::Range;

use probelink::Address;

use crate::profile::trace::{Edge, Hit, Trace};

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

/// The counts of a function's basic blocks. All instructions of one run equally often.
#[derive(Default)]
pub(super) struct Blocks(Vec<(Address, u128)>);

impl Blocks {
    pub fn count_at(&self, address: Address) -> u128 {
        self.0[..self.0.partition_point(|&(start, _)| start <= address)].last().map_or(0, |&(_, count)| count)
    }
}

pub(super) struct Counts {
    range_starts: RunningSum,
    range_ends: RunningSum,
    hits: RunningSum,
}

impl Counts {
    pub fn new(trace: &Trace) -> Self {
        // A range across the load address is no range of this image.
        let ranges = || trace.ranges.iter().filter(|range| range.from <= range.to);
        let start_of = |range: &Edge| Hit { address: range.from, count: range.count };
        let end_of = |range: &Edge| Hit { address: range.to, count: range.count };
        Self {
            range_starts: RunningSum::new(ranges().map(start_of)),
            range_ends: RunningSum::new(ranges().map(end_of)),
            hits: RunningSum::new(trace.hits.iter().copied()),
        }
    }

    /// The sum of the ranges that cover `address`.
    pub fn of_ranges(&self, address: Address) -> u128 {
        self.range_starts.up_to(address) - self.range_ends.before(address)
    }

    pub fn has_ranges_in(&self, addresses: &Range<Address>) -> bool {
        self.range_starts.before(addresses.end) > self.range_ends.before(addresses.start)
    }

    pub fn has_hits_in(&self, addresses: &Range<Address>) -> bool {
        self.hits.before(addresses.end) > self.hits.before(addresses.start)
    }

    /// A sampler passes over many instructions, so each block counts as its hottest one. The last ends at `end`.
    pub fn of_blocks(&self, starts: &[Address], end: Address) -> Blocks {
        let ends = starts.iter().copied().skip(1).chain([end]);
        Blocks(starts.iter().zip(ends).map(|(&start, end)| (start, self.hits.highest_between(start, end))).collect())
    }
}
