//! Which records describe a function that is in the image.
//!
//! A record names its function only by the symbol's name. Linkers leave in the records of a weak function that was
//! overridden, of a duplicate that was allowed and, in some, of folded and collected ones. These would be read against
//! another function's address. The image's symbol table and code tell which copy it has. A stripped image cannot, and
//! then the linker's own rule does: the first strong definition, or else the first weak one.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink::Binding;
use probelink::comdat::pseudo::Guid;
use probelink_files::At;
use probelink_formats::{FileKind, FormatError};

use super::compiled::{Compiled, Function, functions_of};
use super::image::Image;
use super::search::Search;
use super::trace::{ObjectIndex, Record};
use crate::Error;

/// One object's function, which some records describe.
#[derive(Clone, Copy)]
struct Claimant<'c> {
    object: Option<ObjectIndex>,
    /// Known if the object is.
    function: Option<&'c Function<'c>>,
    is_in_image: bool,
}

impl Claimant<'_> {
    fn binding(&self) -> Binding {
        self.function.map_or(Binding::Global, |function| function.binding)
    }
}

/// The definition that a linker chooses among the objects on its command line.
#[derive(Clone, Copy)]
struct Prevailing {
    unit: usize,
    is_weak: bool,
}

pub(super) struct Judge<'j, 'i, 'a> {
    image: &'j Image<'j>,
    objects: &'j [Compiled<'i, 'a>],
    search: &'j Search<'j, 'i, 'a>,
    symbols: HashMap<Guid, Vec<&'j Function<'j>>>,
    /// Whether a function without a symbol is not in the image.
    has_all_symbols: bool,
    prevailing: Option<HashMap<&'a [u8], Prevailing>>,
    /// The addresses of the functions whose records stay.
    taken: HashSet<u64>,
}

impl<'j, 'i, 'a> Judge<'j, 'i, 'a> {
    /// `functions` are the image's.
    pub fn new(
        image: &'j Image,
        functions: &'j [Function],
        objects: &'j [Compiled<'i, 'a>],
        search: &'j Search<'j, 'i, 'a>,
    ) -> Self {
        let mut symbols: HashMap<Guid, Vec<&Function>> = HashMap::default();
        for function in functions {
            let namesakes = symbols.entry(function.guid).or_default();
            // In PE, the default of a weak function keeps a symbol even if it has lost.
            let is_better = |own: &&Function| image.is_pe() && own.binding != Binding::Local;
            match namesakes.iter().position(is_better) {
                Some(index) if function.binding == Binding::Global => namesakes[index] = function,
                Some(_) if function.binding == Binding::Weak => {}
                _ => namesakes.push(function),
            }
        }
        let has_all_symbols = !functions.is_empty() && !search.invocation.hides_symbols;
        Self { image, objects, search, symbols, has_all_symbols, prevailing: None, taken: HashSet::default() }
    }

    /// Those of `records` that stay.
    pub fn live<'r>(mut self, records: &[Record<'r>]) -> Result<Vec<Record<'r>>, Error> {
        let _span = tracing::debug_span!("judge").entered();
        let mut claimants: IndexMap<Guid, Vec<Claimant>, foldhash::fast::RandomState> = IndexMap::default();
        let mut seen = HashSet::default();
        claimants.reserve(records.len());
        seen.reserve(records.len());
        for &Record { owner, object, is_in_image, .. } in records {
            if seen.insert((owner, object)) {
                let function = object.and_then(|object| self.objects[object.0].functions.get(&owner));
                claimants.entry(owner).or_default().push(Claimant { object, function, is_in_image });
            }
        }
        let mut live = HashSet::default();
        for (owner, mut claimants) in claimants {
            // The likeliest come first. What LTO has made is there because it won.
            claimants.sort_by_key(|own| {
                (own.object.is_some(), own.binding() == Binding::Weak, !own.is_in_image, own.object)
            });
            for winner in self.winners(owner, claimants)? {
                live.insert((owner, winner.object));
            }
        }
        Ok(records.iter().filter(|record| live.contains(&(record.owner, record.object))).copied().collect())
    }

    fn winners(&mut self, owner: Guid, mut claimants: Vec<Claimant<'j>>) -> Result<Vec<Claimant<'j>>, Error> {
        let symbols = std::mem::take(self.symbols.entry(owner).or_default());
        let mut winners = Vec::new();
        if !self.has_all_symbols {
            let is_unlisted = |own: &mut Claimant| symbols.is_empty() || own.binding() == Binding::Local;
            let unlisted: Vec<_> = claimants.extract_if(.., is_unlisted).filter(|own| own.is_in_image).collect();
            winners = self.winners_by_rule(unlisted)?;
        }
        let is_plain = |own: &Claimant| own.is_in_image && own.binding() != Binding::Weak;
        let is_certain = claimants.len() <= symbols.len()
            && claimants.iter().all(is_plain)
            && !self.search.invocation.allows_duplicates;
        for symbol in symbols {
            let Some(index) = self.claimant_at(symbol, &claimants, is_certain)? else { continue };
            let winner = claimants.remove(index);
            // Of functions that were folded into one, the first stands for all.
            if symbol.extent.is_empty() || self.taken.insert(symbol.extent.start) {
                winners.push(winner);
            }
        }
        Ok(winners)
    }

    fn claimant_at(&self, symbol: &Function, claimants: &[Claimant], is_certain: bool) -> Result<Option<usize>, Error> {
        if is_certain {
            return Ok((!claimants.is_empty()).then_some(0));
        }
        for (index, claimant) in claimants.iter().enumerate() {
            let (Some(object), Some(function)) = (claimant.object, claimant.function) else {
                if claimant.is_in_image {
                    return Ok(Some(index));
                }
                continue;
            };
            let size = |function: &Function| function.extent.end - function.extent.start;
            let is_overridden =
                !self.image.is_pe() && function.binding == Binding::Weak && symbol.binding == Binding::Global;
            let has_its_size = self.image.is_pe() || size(function) == size(symbol);
            let has_its_code = || {
                Ok::<_, Error>(has_its_size && self.objects[object.0].matches(function, self.image.code_of(symbol)?)?)
            };
            if !is_overridden && (!self.image.keeps_code_intact() || has_its_code()?) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// `claimants` have one name, and the likeliest is first.
    fn winners_by_rule(&mut self, claimants: Vec<Claimant<'j>>) -> Result<Vec<Claimant<'j>>, Error> {
        let (mut winners, shared): (Vec<_>, Vec<_>) =
            claimants.into_iter().partition(|own| own.binding() == Binding::Local);
        let Some(&first) = shared.first() else { return Ok(winners) };
        let is_weak = first.binding() == Binding::Weak;
        let mut has_lost = false;
        if let (Some(object), Some(function)) = (first.object, first.function)
            && (is_weak || self.search.invocation.allows_duplicates)
        {
            let unit = self.objects[object.0].unit;
            let is_better =
                |other: &Prevailing| other.unit != unit.identity() && (!other.is_weak || is_weak && !unit.is_lazy);
            has_lost = self.prevailing()?.get(function.name).is_some_and(is_better);
        }
        if !has_lost {
            winners.push(first);
        }
        Ok(winners)
    }

    fn prevailing(&mut self) -> Result<&HashMap<&'a [u8], Prevailing>, Error> {
        let known = match self.prevailing.take() {
            Some(known) => known,
            None => self.find_prevailing()?,
        };
        Ok(self.prevailing.insert(known))
    }

    fn find_prevailing(&self) -> Result<HashMap<&'a [u8], Prevailing>, Error> {
        let mut all: HashMap<&[u8], Prevailing> = HashMap::default();
        let is_native = |kind| matches!(kind, FileKind::Elf | FileKind::Coff | FileKind::CoffBig);
        for unit in self.search.units.iter().filter(|unit| !unit.is_lazy && is_native(unit.kind)) {
            let path = unit.label().as_ref();
            let file = object::File::parse(unit.member.bytes).map_err(FormatError::from).at(path)?;
            if object::Object::kind(&file) != object::ObjectKind::Relocatable {
                continue;
            }
            for function in functions_of(&file).at(path)?.into_iter().filter(|own| own.binding != Binding::Local) {
                let new = Prevailing { unit: unit.identity(), is_weak: function.binding == Binding::Weak };
                let old = all.entry(function.name).or_insert(new);
                if old.is_weak && !new.is_weak {
                    *old = new;
                }
            }
        }
        Ok(all)
    }
}
