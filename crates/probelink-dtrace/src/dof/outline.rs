//! Which records and slots go into which DOF of a provider.
//!
//! An outline takes a fifth of the memory of the bytes that it stands for, and its DOFs can be written in any order.

use crate::attributes::Attributes;
use crate::ctype::DataModel;
use crate::dof::extent::{Extent, Probe, Record};
use crate::dof::instances::{Functions, Grouper, Numbered, Site};
use crate::dof::site::Place;
use crate::dof::warning::Warning;
use crate::symbol::SiteKind;

/// A record counts each kind of site in 16 bits.
const MAX_SITES_OF_A_KIND: usize = u16::MAX as usize;
/// With more, one record and the longest signature would not fit a DOF.
const MAX_SITES_OF_A_RECORD: usize = 110_000;

#[derive(Debug)]
pub(super) struct Provider<'a> {
    pub name: &'a str,
    pub model: DataModel,
    pub attributes: Attributes,
}

/// The records of one probe in one DOF.
#[derive(Debug)]
pub(super) struct ProbeRecords {
    /// A position in [`Outline::probes`].
    pub probe: usize,
    pub records: Vec<Record>,
}

/// One DOF.
#[derive(Debug)]
pub(super) struct Part {
    pub probes: Vec<ProbeRecords>,
    /// The site of each probe slot, and of each is-enabled slot.
    pub slots: [Vec<Place>; 2],
    pub extent: Extent,
}

/// The DOFs of one provider, decided and not yet written. There are several if one would reach [`SIZE_LIMIT`](super::SIZE_LIMIT).
#[derive(Debug)]
pub struct Outline<'a> {
    pub(super) provider: Provider<'a>,
    pub(super) probes: Vec<Probe>,
    pub(super) functions: Vec<&'a [u8]>,
    pub(super) parts: Vec<Part>,
    pub(super) warnings: Vec<Warning>,
}

/// One DOF of an [`Outline`].
#[derive(Debug, Clone, Copy)]
pub struct OutlinedDof<'o> {
    pub(super) outline: &'o Outline<'o>,
    pub(super) part: &'o Part,
}

impl<'a> Outline<'a> {
    /// `probes` are in the order in which they are written.
    pub(super) fn new(
        provider: Provider<'a>,
        mut probes: Vec<(Probe, Vec<Site>)>,
        functions: Functions<'a>,
        warnings: Vec<Warning>,
    ) -> Self {
        let mut grouper = Grouper::new(&functions);
        let mut splitter = Splitter::new(provider.name, &functions.names);
        for (index, (probe, sites)) in probes.iter_mut().enumerate() {
            for instance in grouper.instances(&std::mem::take(sites)) {
                splitter.add_instance(index, probe, instance);
            }
            splitter.end_probe(index);
        }
        let parts = splitter.finish();
        let probes = probes.into_iter().map(|(probe, _)| probe).collect();
        Self { provider, probes, functions: functions.names, parts, warnings }
    }

    /// Its DOFs; none if there is no site.
    pub fn dofs(&self) -> impl ExactSizeIterator<Item = OutlinedDof<'_>> {
        self.parts.iter().map(|part| OutlinedDof { outline: self, part })
    }

    /// What the user should hear of.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// Fills one DOF after another.
struct Splitter<'s> {
    provider: &'s str,
    functions: &'s [&'s [u8]],
    full: Vec<Part>,
    current: Part,
    /// Those of the current probe, which `current` counts and does not hold yet.
    records: Vec<Record>,
}

impl Part {
    fn empty(provider: &str) -> Self {
        Self { probes: Vec::new(), slots: Default::default(), extent: Extent::of_provider(provider) }
    }
}

impl<'s> Splitter<'s> {
    fn new(provider: &'s str, functions: &'s [&'s [u8]]) -> Self {
        Self { provider, functions, full: Vec::new(), current: Part::empty(provider), records: Vec::new() }
    }

    /// An instance takes one record, unless it has too many sites for that.
    #[inline]
    fn add_instance(&mut self, index: usize, probe: &Probe, instance: &[Numbered]) {
        let function = instance[0].site.name;
        let name = self.functions[function.0 as usize];
        let first_test = instance.iter().take_while(|numbered| numbered.site.kind == SiteKind::Probe).count();
        let (mut fires, mut tests) = instance.split_at(first_test);
        while !fires.is_empty() || !tests.is_empty() {
            let fire_count = fires.len().min(MAX_SITES_OF_A_KIND);
            let test_count = tests.len().min(MAX_SITES_OF_A_KIND).min(MAX_SITES_OF_A_RECORD - fire_count);
            let record = Record { function, site_counts: [fire_count as u16, test_count as u16] };
            let mut extent = self.current.extent.with_record(name, record);
            if self.records.is_empty() {
                extent = extent.with_probe(probe);
            }
            if !extent.fits() {
                self.end_probe(index);
                self.full.push(std::mem::replace(&mut self.current, Part::empty(self.provider)));
                extent = self.current.extent.with_probe(probe).with_record(name, record);
            }
            self.current.extent = extent;
            self.records.push(record);
            for numbered in &fires[..fire_count] {
                self.current.slots[0].push(numbered.site.place);
            }
            for numbered in &tests[..test_count] {
                self.current.slots[1].push(numbered.site.place);
            }
            fires = &fires[fire_count..];
            tests = &tests[test_count..];
        }
    }

    fn end_probe(&mut self, probe: usize) {
        if !self.records.is_empty() {
            self.current.probes.push(ProbeRecords { probe, records: self.records.clone() });
            self.records.clear();
        }
    }

    fn finish(mut self) -> Vec<Part> {
        if !self.current.probes.is_empty() {
            self.full.push(self.current);
        }
        self.full
    }
}
