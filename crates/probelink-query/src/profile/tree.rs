//! The counts of each function and of what it has inlined, and their text.
//!
//! ```text
//! main:1210:10            name, total, and entries
//!  1: 10                  place, count
//!  4.2: 200 left:150 right:50     a call, with its targets
//!  5: clamp:1000          an inlined call, with its total
//!   1: 1000
//!   !CFGChecksum: 4294967295     only with pseudo probes
//!  !CFGChecksum: 281547593931412
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::ops::{Index, IndexMut};

/// Every file has its own functions of these names, so no profile can tell them apart.
const AMBIGUOUS_NAMES: [&str; 2] = ["__cxx_global_var_init", "__tls_init"];

#[derive(Clone, Copy)]
pub(super) struct BodyIndex(usize);

/// A pseudo probe's number, or a line's distance from the declaration of its function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub number: u64,
    pub discriminator: u64,
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.number),
            discriminator => write!(f, "{}.{discriminator}", self.number),
        }
    }
}

#[derive(Default)]
pub(super) struct Line {
    pub count: u128,
    targets: BTreeMap<String, u128>,
}

/// A function by itself, or inlined at one call.
#[derive(Default)]
pub(super) struct Body {
    name: String,
    /// That of its control flow, which pseudo probes have.
    pub hash: Option<u64>,
    caller: Option<BodyIndex>,
    /// Until the [totals are summed](Tree::sum_totals), it lacks what it has inlined.
    pub total: u128,
    pub entries: u128,
    lines: BTreeMap<Place, Line>,
    inlined: BTreeMap<Place, BTreeMap<String, BodyIndex>>,
}

impl Body {
    pub fn line(&mut self, place: Place) -> &mut Line {
        self.lines.entry(place).or_default()
    }

    pub fn add_call(&mut self, place: Place, target: &str, count: u64) {
        *self.line(place).targets.entry(target.to_owned()).or_default() += u128::from(count);
    }
}

#[derive(Default)]
pub(super) struct Tree {
    /// Callers come before what they have inlined.
    bodies: Vec<Body>,
    functions: BTreeMap<String, BodyIndex>,
}

impl Index<BodyIndex> for Tree {
    type Output = Body;

    fn index(&self, index: BodyIndex) -> &Body {
        &self.bodies[index.0]
    }
}

impl IndexMut<BodyIndex> for Tree {
    fn index_mut(&mut self, index: BodyIndex) -> &mut Body {
        &mut self.bodies[index.0]
    }
}

/// LLVM reads counts of 64 bits.
pub(super) fn narrow(count: u128) -> u64 {
    count.try_into().unwrap_or(u64::MAX)
}

pub(super) fn is_ambiguous(name: &str) -> bool {
    AMBIGUOUS_NAMES.iter().any(|start| name.starts_with(start))
}

impl Tree {
    /// Finds or adds the function `name`: by itself, or inlined at a place of a caller.
    pub fn body(&mut self, call: Option<(BodyIndex, Place)>, name: &str) -> BodyIndex {
        let next = BodyIndex(self.bodies.len());
        let by_name = match call {
            Some((caller, place)) => self.bodies[caller.0].inlined.entry(place).or_default(),
            None => &mut self.functions,
        };
        if let Some(&known) = by_name.get(name) {
            return known;
        }
        by_name.insert(name.to_owned(), next);
        self.bodies.push(Body { name: name.to_owned(), caller: call.map(|(caller, _)| caller), ..Body::default() });
        next
    }

    /// Adds the total of each inlined function to those of its callers. It is the last change.
    pub fn sum_totals(&mut self) {
        for index in (0..self.bodies.len()).rev() {
            if let Some(caller) = self.bodies[index].caller {
                self[caller].total += self.bodies[index].total;
            }
        }
    }

    /// The functions of the text, hottest first.
    fn shown(&self) -> Vec<&Body> {
        let bodies = self.functions.values().map(|&index| &self[index]);
        let mut shown: Vec<&Body> = bodies.filter(|body| !is_ambiguous(&body.name)).collect();
        shown.sort_by_key(|body| Reverse(body.total));
        shown
    }

    pub fn function_count(&self) -> usize {
        self.shown().len()
    }

    pub fn has_only_zeros(&self) -> bool {
        self.shown().iter().all(|body| body.total == 0)
    }

    /// A name that would be read as something else, since the format cannot quote.
    pub fn unwritable_name(&self) -> Option<&String> {
        let targets = self.bodies.iter().flat_map(|body| body.lines.values()).flat_map(|line| line.targets.keys());
        let mut names = self.bodies.iter().map(|body| &body.name).chain(targets);
        names.find(|name| name.is_empty() || name.contains(['\n', '\r', '\0']) || name.starts_with([' ', '#', '[']))
    }

    fn write_body(&self, f: &mut Formatter<'_>, body: &Body, depth: usize) -> fmt::Result {
        let indent = " ".repeat(depth);
        for (place, line) in &body.lines {
            // Branch records may see a call and miss the code before it. llvm-profgen mends that in outermost functions.
            let calls = if body.caller.is_none() { line.targets.values().sum() } else { 0 };
            write!(f, "{indent}{place}: {}", narrow(line.count.max(calls)))?;
            let mut targets: Vec<_> = line.targets.iter().collect();
            targets.sort_by_key(|(_, count)| Reverse(**count));
            for (name, count) in targets {
                write!(f, " {name}:{}", narrow(*count))?;
            }
            writeln!(f)?;
        }
        for (place, by_name) in &body.inlined {
            for (name, &index) in by_name.iter().filter(|(name, _)| !is_ambiguous(name)) {
                writeln!(f, "{indent}{place}: {name}:{}", narrow(self[index].total))?;
                self.write_body(f, &self[index], depth + 1)?;
            }
        }
        body.hash.map_or(Ok(()), |hash| writeln!(f, "{indent}!CFGChecksum: {hash}"))
    }
}

impl Display for Tree {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for body in self.shown() {
            writeln!(f, "{}:{}:{}", body.name, narrow(body.total), narrow(body.entries))?;
            self.write_body(f, body, 1)?;
        }
        Ok(())
    }
}
