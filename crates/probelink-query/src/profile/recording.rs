//! A profiler's samples, by the file in which each was taken. `probelink-recordings` reads them.

use foldhash::HashMap;
use probelink::{Address, Offset};

use crate::profile::trace::{Edge, Hit, OUTSIDE, Trace};

/// What has made a recording. Each counts the offsets in a binary in its own way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profiler {
    /// Offsets in the file.
    Perf,
    /// Offsets from the image's first byte in memory.
    Samply,
    /// The same, but mostly one too high.
    Xctrace,
}

/// A program or a library, with its samples. They take memory only for each distinct place.
#[derive(Debug, Clone, Default)]
pub struct Binary {
    pub(super) path: Vec<u8>,
    /// That of an ELF image, if the recording has it.
    pub build_id: Option<Vec<u8>>,
    /// The UUID of a Mach-O image and a `0`, or the GUID and the age of a PE's PDB, in hex, as Breakpad spells them.
    pub breakpad_id: Option<String>,
    hits: HashMap<Offset, u64>,
    ranges: HashMap<[Offset; 2], u64>,
    branches: HashMap<[Offset; 2], u64>,
}

fn edges(counts: &HashMap<[Offset; 2], u64>) -> Vec<Edge> {
    counts.iter().map(|([from, to], &count)| Edge { from: Address(from.0), to: Address(to.0), count }).collect()
}

impl Binary {
    /// One without samples, which had this path on the machine that has recorded.
    pub fn new(path: &[u8]) -> Self {
        Self { path: path.to_vec(), ..Self::default() }
    }

    /// The program was found at this instruction `count` times.
    pub fn add_hit(&mut self, offset: Offset, count: u64) {
        let sum = self.hits.entry(offset).or_default();
        *sum = sum.saturating_add(count);
    }

    /// No branch was taken between these two instructions.
    pub fn add_range(&mut self, first: Offset, last: Offset) {
        *self.ranges.entry([first, last]).or_default() += 1;
    }

    /// A branch was taken. `from` is None for one from another file.
    pub fn add_branch(&mut self, from: Option<Offset>, to: Offset) {
        *self.branches.entry([from.unwrap_or(Offset(OUTSIDE.0)), to]).or_default() += 1;
    }

    /// With offsets for addresses.
    pub(super) fn trace(&self) -> Trace {
        let hits = self.hits.iter().map(|(offset, &count)| Hit { address: Address(offset.0), count });
        Trace { hits: hits.collect(), ranges: edges(&self.ranges), branches: edges(&self.branches) }
    }

    pub(super) fn total(&self) -> u128 {
        self.hits.values().chain(self.ranges.values()).map(|&count| u128::from(count)).sum()
    }
}

/// The samples of one run of a profiler, in any number of processes.
#[derive(Debug, Clone)]
pub struct Recording {
    pub(super) name: String,
    pub(super) profiler: Profiler,
    pub(super) binaries: Vec<Binary>,
    pub(super) elsewhere: u64,
}

impl Recording {
    /// Messages will call it `name`. `elsewhere` counts the samples that are in no binary, such as the kernel's.
    pub fn new(name: &str, profiler: Profiler, binaries: Vec<Binary>, elsewhere: u64) -> Self {
        Self { name: name.to_owned(), profiler, binaries, elsewhere }
    }

    pub(super) fn total(&self) -> u128 {
        self.binaries.iter().map(Binary::total).sum::<u128>() + u128::from(self.elsewhere)
    }
}
