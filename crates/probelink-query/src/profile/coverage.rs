//! How much of the samples is in a profile, and why the rest is not. A profile that has lost hot code is refused.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::demangle::demangle;
use crate::error::{Cause, Fallible};

/// A loss of so many per cent of the image's samples is worth a word.
const NOTABLE: u128 = 5;
/// Libraries without debug information are usual, and the compiler assumes nothing of a function that a profile lacks.
const TOO_MUCH_WITHOUT_LINES: u128 = 25;
const HOTTEST: usize = 5;

/// Why samples in the image's code are not in the profile.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    NoSymbol,
    ForeignRecords,
    InlinedWithoutDebugInformation,
    NoProbes,
    NoLines,
    NoDeclaration,
}

impl Loss {
    fn describe(self) -> &'static str {
        match self {
            Self::NoSymbol => {
                "that have lost their symbols; use the image before stripping, or its dSYM, debug file or PDB"
            }
            Self::ForeignRecords => "that have pseudo probes of another copy or build; link through probelink",
            Self::InlinedWithoutDebugInformation => {
                "whose inlined code cannot be counted, since they were compiled without debug information; compile with -g"
            }
            Self::NoProbes => "without pseudo probes; compile them with -fpseudo-probe-for-profiling",
            Self::NoLines => {
                "with neither pseudo probes nor debug information; compile them with -g, and keep their debug file, dSYM or PDB"
            }
            Self::NoDeclaration => "that have only line tables; compile with -g, or add -fdebug-info-for-profiling",
        }
    }

    /// The share in per cent from which there is no profile.
    fn limit(self) -> u128 {
        match self {
            Self::NoProbes => 100,
            Self::NoLines => TOO_MUCH_WITHOUT_LINES,
            _ => NOTABLE,
        }
    }
}

/// A function by itself, with all that it has inlined.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HotFunction {
    /// Its linkage name; see [`demangle`](crate::demangle).
    pub name: String,
    /// Its part of [`placed_samples`](crate::profile::Profile::placed_samples).
    pub samples: u64,
}

/// Samples by the names of their functions.
#[derive(Default)]
struct Shares(BTreeMap<String, u128>);

impl Shares {
    fn add(&mut self, function: &str, count: u64) {
        *self.0.entry(function.to_owned()).or_default() += u128::from(count);
    }

    fn total(&self) -> u128 {
        self.0.values().sum()
    }

    fn hottest_first(&self) -> Vec<(&String, u128)> {
        let mut all = Vec::from_iter(self.0.iter().map(|(name, count)| (name, *count)));
        all.sort_by_key(|(_, count)| Reverse(*count));
        all
    }
}

#[derive(Default)]
pub(super) struct Coverage {
    placed: Shares,
    lost: BTreeMap<Loss, Shares>,
}

impl Coverage {
    pub fn place(&mut self, function: &str, count: u64) {
        self.placed.add(function, count);
    }

    /// `function` is a name, or else an address.
    pub fn lose(&mut self, loss: Loss, function: &str, count: u64) {
        self.lost.entry(loss).or_default().add(function, count);
    }

    pub fn placed(&self) -> u128 {
        self.placed.total()
    }

    pub fn hottest(&self) -> Vec<HotFunction> {
        let describe = |(name, count): (&String, u128)| HotFunction {
            name: name.clone(),
            samples: count.try_into().unwrap_or(u64::MAX),
        };
        self.placed.hottest_first().into_iter().take(HOTTEST).map(describe).collect()
    }

    /// Fails if too much is lost, and gives warnings of lesser losses.
    pub fn judge(&self) -> Fallible<Vec<String>> {
        let all = self.placed() + self.lost.values().map(Shares::total).sum::<u128>();
        let mut warnings = Vec::new();
        for (loss, shares) in &self.lost {
            let percent = shares.total() * 100 / all;
            let example = demangle(shares.hottest_first()[0].0);
            let message = format!("{percent}% of its samples, as in {example}, are in functions {}", loss.describe());
            if percent >= loss.limit() {
                return Err(Cause(message));
            }
            warnings.extend((percent >= NOTABLE).then_some(message));
        }
        Ok(warnings)
    }
}
