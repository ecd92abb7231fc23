//! Which records and slots go into which DOF of a provider.
//!
//! An outline takes a fifth of the memory of the bytes that it stands for, and its DOFs can be written in any order.

use super::encode::Extent;
use super::instances::{Functions, Grouper, NameIndex, Numbered, Site};
use super::{Place, SIZE_LIMIT, Warning};
use crate::{Attributes, DataModel, SiteKind};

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

#[derive(Debug)]
pub(super) struct Probe {
    pub name: String,
    /// Each ends in NUL.
    pub types: String,
    pub argument_count: u8,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub function: NameIndex,
    /// Probe sites, then is-enabled sites.
    pub site_counts: [u16; 2],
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

/// The DOFs of one provider, decided and not yet written. There are several if one would reach [`SIZE_LIMIT`].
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
        probes: Vec<(Probe, Vec<Site>)>,
        functions: Functions<'a>,
        warnings: Vec<Warning>,
    ) -> Self {
        let mut grouper = Grouper::new(&functions);
        let mut outline =
            Self { provider, probes: Vec::new(), functions: functions.names, parts: Vec::new(), warnings };
        for (probe, sites) in probes {
            outline.probes.push(probe);
            for instance in grouper.instances(&sites) {
                outline.add_instance(instance);
            }
        }
        outline
    }

    /// Its DOFs; none if there is no site.
    pub fn dofs(&self) -> impl ExactSizeIterator<Item = OutlinedDof<'_>> {
        self.parts.iter().map(|part| OutlinedDof { outline: self, part })
    }

    /// What the user should hear of.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Adds an instance of the last probe. It takes one record, unless it has too many sites for that.
    fn add_instance(&mut self, instance: &[Numbered]) {
        let function = instance[0].site.name;
        let first_test = instance.partition_point(|own| own.site.kind == SiteKind::Probe);
        let (mut fires, mut tests) = instance.split_at(first_test);
        while !fires.is_empty() || !tests.is_empty() {
            let fire_count = fires.len().min(MAX_SITES_OF_A_KIND);
            let test_count = tests.len().min(MAX_SITES_OF_A_KIND).min(MAX_SITES_OF_A_RECORD - fire_count);
            self.add_record(function, [&fires[..fire_count], &tests[..test_count]]);
            fires = &fires[fire_count..];
            tests = &tests[test_count..];
        }
    }

    fn add_record(&mut self, function: NameIndex, sites: [&[Numbered]; 2]) {
        let probe = self.probes.len() - 1;
        let record = Record { function, site_counts: sites.map(|sites| sites.len() as u16) };
        let has_probe = |part: &Part| part.probes.last().is_some_and(|last| last.probe == probe);
        let grown = |extent: Extent, has_probe: bool| {
            let extent = if has_probe { extent } else { extent.with_probe(&self.probes[probe]) };
            extent.with_record(self.functions[function.0 as usize], record)
        };
        let of_last_part = self.parts.last().map(|part| grown(part.extent, has_probe(part)));
        let extent = match of_last_part {
            Some(extent) if extent.size() < SIZE_LIMIT => extent,
            _ => {
                let empty = Extent::of_provider(self.provider.name);
                self.parts.push(Part { probes: Vec::new(), slots: Default::default(), extent: empty });
                grown(empty, false)
            }
        };

        let Some(part) = self.parts.last_mut() else { return };
        part.extent = extent;
        match part.probes.last_mut() {
            Some(last) if last.probe == probe => last.records.push(record),
            _ => part.probes.push(ProbeRecords { probe, records: vec![record] }),
        }
        for (slots, sites) in part.slots.iter_mut().zip(sites) {
            for numbered in sites {
                slots.push(numbered.site.place);
            }
        }
    }
}
