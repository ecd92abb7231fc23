//! The counts of each function and of what it has inlined, and their text.
//!
//! ```text
//! main:1210:10            name, total, and entries
//!  1: 10                  probe, count
//!  4: 200 left:150 right:50     a call, with its targets
//!  5: clamp:1000          an inlined call, with its total
//!   1: 1000
//!   !CFGChecksum: 4294967295
//!  !CFGChecksum: 281547593931412
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use foldhash::HashMap;
use probelink::comdat::pseudo::{Guid, ProbeIndex};

use crate::pseudo::{NodeIndex, Placed, PseudoProbes};

const ENTRY: ProbeIndex = ProbeIndex(1);
/// The call of an inlined function that had no probe. The function then stands by itself.
const UNKNOWN_CALL: ProbeIndex = ProbeIndex(0);
/// Every file has its own functions of these names, so no profile can tell them apart.
const AMBIGUOUS_NAMES: [&str; 2] = ["__cxx_global_var_init", "__tls_init"];

#[derive(Clone, Copy)]
struct BodyIndex(usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    index: ProbeIndex,
    discriminator: u64,
}

#[derive(Default)]
struct Line<'p> {
    count: u128,
    targets: BTreeMap<&'p str, u128>,
}

/// A function by itself, or inlined at one call.
struct Body<'p> {
    name: &'p str,
    hash: u64,
    caller: Option<BodyIndex>,
    total: u128,
    entries: u128,
    lines: BTreeMap<Place, Line<'p>>,
    inlined: BTreeMap<(ProbeIndex, &'p str), BodyIndex>,
}

pub(super) struct Tree<'p> {
    probes: &'p PseudoProbes,
    /// Callers come before what they have inlined.
    bodies: Vec<Body<'p>>,
    functions: BTreeMap<&'p str, BodyIndex>,
    by_node: HashMap<NodeIndex, Option<BodyIndex>>,
    /// Functions that are left out for lack of a descriptor.
    pub undescribed: BTreeSet<Guid>,
    /// Functions that have descriptors with two hashes.
    pub with_two_hashes: BTreeSet<&'p str>,
}

/// LLVM reads counts of 64 bits.
pub(super) fn narrow(count: u128) -> u64 {
    count.try_into().unwrap_or(u64::MAX)
}

fn is_ambiguous(name: &str) -> bool {
    AMBIGUOUS_NAMES.iter().any(|start| name.starts_with(start))
}

impl<'p> Tree<'p> {
    pub fn new(probes: &'p PseudoProbes) -> Self {
        Self {
            probes,
            bodies: Vec::new(),
            functions: BTreeMap::new(),
            by_node: HashMap::default(),
            undescribed: BTreeSet::new(),
            with_two_hashes: BTreeSet::new(),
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
        let name = described.name.as_str();
        if described.has_other_hash && !is_ambiguous(name) {
            self.with_two_hashes.insert(name);
        }
        let call = match node.caller {
            Some((caller, site)) if site != UNKNOWN_CALL => Some((self.body(caller)?, site)),
            _ => None,
        };
        let next = BodyIndex(self.bodies.len());
        let found = *match call {
            Some((caller, site)) => self.bodies[caller.0].inlined.entry((site, name)).or_insert(next),
            None => self.functions.entry(name).or_insert(next),
        };
        if found.0 == next.0 {
            self.bodies.push(Body {
                name,
                hash: described.hash,
                caller: call.map(|(caller, _)| caller),
                total: 0,
                entries: 0,
                lines: BTreeMap::new(),
                inlined: BTreeMap::new(),
            });
        }
        Some(found)
    }

    pub fn add_count(&mut self, placed: &Placed, count: u128) {
        let Some(index) = self.body(placed.node) else { return };
        let body = &mut self.bodies[index.0];
        let place = Place { index: placed.probe.index, discriminator: placed.probe.discriminator };
        body.lines.entry(place).or_default().count += count;
        body.total += count;
        if place.index == ENTRY {
            body.entries += count;
        }
    }

    pub fn add_call(&mut self, placed: &Placed, target: &'p str, count: u128) {
        let Some(index) = self.body(placed.node) else { return };
        let line = self.bodies[index.0].lines.entry(Place { index: placed.probe.index, discriminator: 0 }).or_default();
        *line.targets.entry(target).or_default() += count;
    }

    /// Adds the total of each inlined function to those of its callers. It is the last change.
    pub fn sum_totals(&mut self) {
        for index in (0..self.bodies.len()).rev() {
            if let Some(caller) = self.bodies[index].caller {
                self.bodies[caller.0].total += self.bodies[index].total;
            }
        }
    }

    /// The functions of the text, hottest first.
    fn shown(&self) -> Vec<&Body<'p>> {
        let bodies = self.functions.values().map(|index| &self.bodies[index.0]);
        let mut shown: Vec<&Body> = bodies.filter(|body| !is_ambiguous(body.name)).collect();
        shown.sort_by_key(|body| Reverse(body.total));
        shown
    }

    pub fn function_count(&self) -> usize {
        self.shown().len()
    }

    /// A name that would be read as something else, since the format cannot quote.
    pub fn unwritable_name(&self) -> Option<&'p str> {
        let targets = self.bodies.iter().flat_map(|body| body.lines.values()).flat_map(|line| line.targets.keys());
        let mut names = self.bodies.iter().map(|body| body.name).chain(targets.copied());
        names.find(|name| name.is_empty() || name.contains(['\n', '\r', '\0']) || name.starts_with([' ', '#', '[']))
    }

    fn write_body(&self, f: &mut Formatter<'_>, body: &Body, depth: usize) -> fmt::Result {
        let indent = " ".repeat(depth);
        for (place, line) in &body.lines {
            write!(f, "{indent}{}", place.index.0)?;
            if place.discriminator != 0 {
                write!(f, ".{}", place.discriminator)?;
            }
            // Branch records may see a call and miss the code before it. llvm-profgen mends that in outermost functions.
            let calls = if body.caller.is_none() { line.targets.values().sum() } else { 0 };
            write!(f, ": {}", narrow(line.count.max(calls)))?;
            let mut targets: Vec<_> = line.targets.iter().collect();
            targets.sort_by_key(|(_, count)| Reverse(**count));
            for (name, count) in targets {
                write!(f, " {name}:{}", narrow(*count))?;
            }
            writeln!(f)?;
        }
        for ((site, name), index) in body.inlined.iter().filter(|((_, name), _)| !is_ambiguous(name)) {
            let inlined = &self.bodies[index.0];
            writeln!(f, "{indent}{}: {name}:{}", site.0, narrow(inlined.total))?;
            self.write_body(f, inlined, depth + 1)?;
        }
        writeln!(f, "{indent}!CFGChecksum: {}", body.hash)
    }
}

impl Display for Tree<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for body in self.shown() {
            writeln!(f, "{}:{}:{}", body.name, narrow(body.total), narrow(body.entries))?;
            self.write_body(f, body, 1)?;
        }
        Ok(())
    }
}
