//! Holds samples against the code. True ones are at the starts of instructions, and on x86 few others are.

use probelink::Address;

use crate::profile::code::Code;
use crate::profile::instructions::{Flow, InstructionSet};
use crate::profile::trace::{OUTSIDE, Trace};

/// One in so many may miss: code with data in it cannot be decoded from its start, and hardware records a few wrong branches.
const TOLERANCE: u128 = 20;

#[derive(Default)]
struct Measure {
    inside: u128,
    misplaced: u128,
}

impl Measure {
    fn add(&mut self, is_right: bool, weight: u128) {
        self.inside += weight;
        self.misplaced += if is_right { 0 } else { weight };
    }

    fn is_tolerable(&self) -> bool {
        self.misplaced * TOLERANCE <= self.inside
    }
}

/// How the samples that lie in the image suit its code.
#[derive(Default)]
pub(super) struct Fit {
    /// A single hot address may be right by chance, so places are counted as well as samples.
    places: Measure,
    samples: Measure,
    is_in_code: bool,
}

/// Whether an instruction starts at `address`, as far as that is known. None outside the code.
fn is_instruction(code: &Code, address: Address, must_branch: bool) -> Option<bool> {
    Some(match code.instructions_from(code.piece_at(address)?, address) {
        Some(later) => later.first().is_some_and(|it| it.address == address && !(must_branch && it.flow == Flow::Next)),
        None => code.instruction_set != Some(InstructionSet::Arm64) || address.0.is_multiple_of(4),
    })
}

impl Fit {
    pub fn of(code: &Code, trace: &Trace) -> Self {
        let mut fit = Self::default();
        for hit in trace.starts() {
            fit.add(code, hit.address, hit.count, false);
        }
        for branch in trace.branches.iter().filter(|branch| branch.from != OUTSIDE) {
            fit.add(code, branch.from, branch.count, true);
        }
        fit
    }

    fn add(&mut self, code: &Code, address: Address, count: u64, must_branch: bool) {
        let verdict = is_instruction(code, address, must_branch);
        self.is_in_code |= verdict.is_some();
        if verdict.is_some() || code.is_loaded(address) {
            self.places.add(verdict == Some(true), 1);
            self.samples.add(verdict == Some(true), count.into());
        }
    }

    pub fn is_in_code(&self) -> bool {
        self.is_in_code
    }

    pub fn is_good(&self) -> bool {
        self.is_in_code && self.places.is_tolerable() && self.samples.is_tolerable()
    }

    /// For a message.
    pub fn describe(&self) -> String {
        let Measure { inside, misplaced } = self.places;
        format!("{misplaced} of its {inside} addresses in the image are not at a fitting instruction")
    }
}
