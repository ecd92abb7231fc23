//! The objects that a link may load, and those with probes that it is expected to.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use probelink_formats::macho::{Cpu, MachO};
use probelink_formats::{FormatError, bitcode};
use rayon::prelude::*;

use super::invocation::Invocation;
use super::search;
use crate::Error;
use crate::inputs::{Inputs, Unit, UnitList};

pub(crate) struct Universe<'i, 'a> {
    pub inputs: &'i Inputs<'a>,
    /// All that were found, for the link's processor.
    pub units: UnitList<'i, 'a>,
    /// Those that the linker is sure to load.
    pub direct: UnitList<'i, 'a>,
    /// Those with probes that the run is prepared for.
    pub expected: UnitList<'i, 'a>,
    /// Whether the linker may load something that cannot be scanned beforehand.
    pub has_blind_spot: bool,
    cpu: Option<Cpu>,
}

impl<'i, 'a> Universe<'i, 'a> {
    pub fn scan(invocation: &Invocation, inputs: &'i Inputs<'a>) -> Result<Self, Error> {
        let mut universe = Self {
            inputs,
            units: UnitList::default(),
            direct: UnitList::default(),
            expected: UnitList::default(),
            has_blind_spot: false,
            cpu: invocation.cpu,
        };
        search::open_all(invocation, &mut universe)?;
        let unwanted =
            if invocation.forces_members() { HashSet::default() } else { universe.unwanted_members(invocation) };
        for unit in universe.units.iter() {
            if unit.has_probes() && !unwanted.contains(&unit.identity()) {
                universe.expected.add(unit);
            }
        }
        Ok(universe)
    }

    /// Whether the unit is new and for the link's processor. Linkers pass over any other, with a warning.
    pub fn add(&mut self, unit: &'i Unit<'a>, is_lazy: bool) -> Result<bool, Error> {
        if !is_lazy {
            unit.probes.clone()?;
            // Without `-arch`, ld64 goes by the first object.
            self.cpu = self.cpu.or(unit.cpu);
        }
        if !self.suits(unit) {
            return Ok(false);
        }
        if !is_lazy {
            self.direct.add(unit);
        }
        Ok(self.units.add(unit))
    }

    /// Adds an object that was compiled from a source on the command line.
    pub fn add_compiled(&mut self, path: &Path) -> Result<(), Error> {
        for unit in self.inputs.open(&[path])?.into_iter().flatten().flatten() {
            if self.add(unit, false)? && unit.has_probes() {
                self.expected.add(unit);
            }
        }
        Ok(())
    }

    pub fn suits(&self, unit: &Unit) -> bool {
        unit.cpu.zip(self.cpu).is_none_or(|(own, wanted)| own.same_family(wanted))
    }

    /// A member that cannot be read may have some, which matters if the linker loads it.
    pub fn may_have_probes(&self) -> bool {
        self.has_blind_spot || self.units.iter().any(|unit| unit.has_probes() || unit.probes.is_err())
    }

    pub fn is_sure_of_probes(&self) -> bool {
        self.expected.iter().any(|unit| unit.is_bitcode() || self.direct.contains(unit))
    }

    /// The processor of the generated object. That of an input has the right version of arm64e's pointer signing.
    pub fn cpu(&self) -> Result<Cpu, Error> {
        let mut of_inputs = self.direct.iter().chain(self.units.iter()).filter_map(|unit| unit.cpu);
        let found = match self.cpu {
            Some(wanted) => of_inputs.find(|own| own.name() == wanted.name()).or(Some(wanted)),
            None => of_inputs.next(),
        };
        found.ok_or_else(|| Error::Unsupported("a link of bitcode alone needs -arch".into()))
    }

    pub fn expected_native(&self) -> Vec<&'i Unit<'a>> {
        self.expected.iter().filter(|unit| !unit.is_bitcode()).collect()
    }

    /// The compiled archive members with DTrace probes that nothing asks for, even through other such members.
    ///
    /// They get no room. This is a guess: if the linker loads one after all, it runs again.
    fn unwanted_members(&self, invocation: &Invocation) -> HashSet<usize> {
        let is_doubtful = |unit: &Unit| unit.has_dtrace() && !unit.is_bitcode() && !self.direct.contains(unit);
        let doubtful: Vec<&Unit> = self.units.iter().filter(|unit| is_doubtful(unit)).collect();
        if doubtful.is_empty() {
            return HashSet::default();
        }
        let mut definers = HashMap::default();
        for (index, unit) in doubtful.iter().enumerate() {
            for symbol in symbols_of(unit).filter(|symbol| symbol.is_external() && !symbol.is_undefined()) {
                definers.entry(source_name(symbol.name())).or_insert(index);
            }
        }
        let asked_by = |unit: &Unit| -> Vec<usize> {
            match undefined_names(unit) {
                Ok(names) => names.into_iter().filter_map(|name| definers.get(name).copied()).collect(),
                // Bitcode that cannot be read may ask for any of them.
                Err(_) => (0..doubtful.len()).collect(),
            }
        };
        let others = self.units.as_slice().par_iter().filter(|unit| !is_doubtful(unit));
        let asked: HashSet<usize> = others.flat_map_iter(|unit| asked_by(unit)).collect();
        let mut pending = Vec::from_iter(asked);
        pending.extend(invocation.root_symbols().filter_map(|name| definers.get(source_name(name))));
        let mut unwanted: HashSet<usize> = doubtful.iter().map(|unit| unit.identity()).collect();
        while let Some(index) = pending.pop() {
            if unwanted.remove(&doubtful[index].identity()) {
                pending.extend(asked_by(doubtful[index]));
            }
        }
        unwanted
    }
}

/// A symbol as bitcode spells it.
fn source_name(symbol: &[u8]) -> &[u8] {
    symbol.strip_prefix(b"_").unwrap_or(symbol)
}

fn undefined_names<'a>(unit: &Unit<'a>) -> Result<Vec<&'a [u8]>, FormatError> {
    /// In bitcode, this byte comes before a symbol that the source has spelled out.
    const VERBATIM: &[u8] = &[1];
    if unit.is_bitcode() {
        let names = bitcode::undefined_names(unit.member.bytes)?;
        return Ok(names.into_iter().map(|name| name.strip_prefix(VERBATIM).map_or(name, source_name)).collect());
    }
    Ok(symbols_of(unit).filter(|symbol| symbol.is_undefined()).map(|symbol| source_name(symbol.name())).collect())
}

/// None unless the unit is a Mach-O object that can be read.
pub(super) fn symbols_of<'a>(unit: &Unit<'a>) -> impl Iterator<Item = probelink_formats::macho::Symbol<'a>> + use<'a> {
    let file = MachO::parse(unit.member.bytes).into_iter().filter(MachO::is_object);
    file.flat_map(|file| file.symbols())
}
