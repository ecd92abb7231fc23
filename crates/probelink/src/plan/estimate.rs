//! A bound on the generated sections, for hosts that must reserve them before they know what is live.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use probelink_dtrace::SiteSymbol;
use probelink_dtrace::dof::{SIZE_LIMIT, sizes};

use crate::object::Object;
use crate::plan::generated::{self, GeneratedSection};
use crate::plan::thunks;

/// Space for the plan of any part of some objects, without the cost of planning.
#[derive(Debug, Clone, Default)]
pub struct Estimate<'a> {
    /// Each site symbol, and the bytes that its sites and records take.
    symbols: IndexMap<&'a str, (SiteSymbol<'a>, u64), RandomState>,
    thunk_size: u64,
}

/// The sites of one symbol in one object.
struct Tally<'a> {
    symbol: SiteSymbol<'a>,
    bytes: u64,
    /// The last run of sites that has a record for the symbol.
    last_run: Option<usize>,
}

impl<'a> Estimate<'a> {
    fn count(&mut self, symbol: SiteSymbol<'a>, bytes: u64) {
        self.symbols.entry(symbol.as_str()).or_insert((symbol, 0)).1 += bytes;
    }

    /// Adds the sites of `object`.
    pub fn add(&mut self, object: &Object<'a>) {
        // By the address of the symbol's text, which is quicker to hash than the text.
        let mut tallies: IndexMap<*const str, Tally, RandomState> = IndexMap::default();
        for (number, run) in object.sites().chunk_by(|a, b| a.piece == b.piece).enumerate() {
            for site in run {
                if let Some(thunk) = object.handler().and_then(|handler| thunks::thunk_for(handler, site)) {
                    self.thunk_size += thunks::padded_size(&thunk) as u64;
                }
                let new = Tally { symbol: site.symbol, bytes: 0, last_run: None };
                let tally = tallies.entry(site.symbol.as_str()).or_insert(new);
                tally.bytes += sizes::PER_SITE;
                if tally.last_run != Some(number) || !sizes::shares_records(site.function) {
                    tally.bytes += sizes::of_record(site.function);
                    tally.last_run = Some(number);
                }
            }
        }
        for tally in tallies.into_values() {
            self.count(tally.symbol, tally.bytes);
        }
    }

    /// Adds the objects of another estimate, such as one made on another thread.
    pub fn merge(&mut self, other: &Self) {
        self.thunk_size += other.thunk_size;
        for &(symbol, bytes) in other.symbols.values() {
            self.count(symbol, bytes);
        }
    }

    /// Sections that together have enough space.
    pub fn sections(&self) -> Vec<GeneratedSection> {
        // For each provider: the bytes of everything, and the most that one probe repeats in each part of a split DOF.
        let mut providers: IndexMap<&str, (u64, u64), RandomState> = IndexMap::default();
        for (symbol, bytes) in self.symbols.values() {
            let strings = sizes::of_probe(symbol);
            let (total, largest) = providers.entry(symbol.provider()).or_default();
            (*total, *largest) = (*total + strings + bytes, strings.max(*largest));
        }
        let dofs = providers.iter().flat_map(|(&provider, &(total, largest))| {
            let overhead = sizes::PER_DOF + largest + sizes::LARGEST_RECORD;
            let count = total.div_ceil((SIZE_LIMIT as u64).saturating_sub(2 * overhead).max(SIZE_LIMIT as u64 / 2));
            let size = total.div_ceil(count) + if count == 1 { sizes::PER_DOF } else { overhead };
            std::iter::repeat_n((provider, size), count as usize)
        });
        generated::sections(self.thunk_size, dofs)
    }
}
