//! Finds the sections that could hold a function, among many of one name and size.
//!
//! Under `-fno-unique-section-names` all functions of an object are in sections called `.text`, and only their code tells
//! them apart. Comparing each function with each section would take quadratic time. So the sections are sorted by a
//! hash of their code, once for all functions that have their relocations at the same places.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use object::SectionIndex;
use probelink::Offset;

use crate::error::Error;
use crate::inputs::labels::FileNumber;
use crate::sections::image::Image;
use crate::sections::map::{InputSection, is_demangled, is_mangled};
use crate::sections::object::{Fingerprint, ProbeObject, Shape};
use crate::sections::placement::Placement;
use crate::sections::symbols::{Function, has_mode_bit};

/// Sections of a map that all have one function's code.
#[derive(Default)]
pub(super) struct Matches<'m> {
    /// By address.
    pub sections: Vec<&'m InputSection<'m>>,
    /// The first of them at which the map lists each name.
    by_listed_name: HashMap<&'m [u8], &'m InputSection<'m>>,
    /// The first at which it lists a name that it has demangled.
    with_demangled_name: Option<&'m InputSection<'m>>,
}

impl<'m> Matches<'m> {
    fn add(&mut self, section: &'m InputSection<'m>, names: impl Iterator<Item = &'m [u8]>) {
        self.sections.push(section);
        for name in names {
            let without_version = &name[..memchr::memchr(b'@', name).unwrap_or(name.len())];
            for spelling in [name, without_version] {
                self.by_listed_name.entry(spelling).or_insert(section);
            }
            if is_demangled(name) {
                self.with_demangled_name.get_or_insert(section);
            }
        }
    }

    /// A section at which the map lists a name that could be its spelling of the symbol `name`.
    pub fn listing(&self, name: &[u8]) -> Option<&'m InputSection<'m>> {
        // A map may leave out the underscore of 32-bit Windows.
        let mut spellings = [Some(name), name.strip_prefix(b"_")].into_iter().flatten();
        let exact = spellings.find_map(|spelling| self.by_listed_name.get(spelling).copied());
        exact.or(self.with_demangled_name.filter(|_| is_mangled(name)))
    }
}

/// A search among the sections of one file, for functions of one shape.
#[derive(PartialEq, Eq, Hash)]
struct Search<'a> {
    file: FileNumber,
    shape: Shape<'a>,
    /// Whether the function's section has no symbol that the map would list, so that one with a symbol is another.
    is_unlisted: bool,
}

/// The same among the sections of one object, which its address stands for.
#[derive(PartialEq, Eq, Hash)]
struct TwinSearch<'a> {
    object: usize,
    shape: Shape<'a>,
    is_unlisted: bool,
}

pub(super) struct Lookalikes<'m, 'a> {
    image: &'m Image<'m>,
    placement: &'m Placement<'m, 'a>,
    in_map: HashMap<Search<'a>, HashMap<Option<Fingerprint>, Matches<'m>>>,
    in_objects: HashMap<TwinSearch<'a>, HashMap<Option<Fingerprint>, Vec<SectionIndex>>>,
}

impl<'m, 'a: 'm> Lookalikes<'m, 'a> {
    pub fn new(image: &'m Image<'m>, placement: &'m Placement<'m, 'a>) -> Self {
        Self { image, placement, in_map: HashMap::default(), in_objects: HashMap::default() }
    }

    /// The sections of `file` in the map that could be that of `function`. None if there is none.
    ///
    /// With `is_unique`, a section's name and size tell it, so its code does not matter.
    pub fn in_map(
        &mut self,
        object: &ProbeObject<'a>,
        file: FileNumber,
        function: &Function,
        is_unlisted: bool,
        is_unique: bool,
    ) -> Result<Option<&Matches<'m>>, Error> {
        let mut shape = object.shape_of(function)?;
        if is_unique {
            shape.ignore_code();
        }
        let own = object.fingerprint(&shape, function.section)?;
        let by_code = match self.in_map.entry(Search { file, shape, is_unlisted }) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let Search { shape, .. } = new.key();
                let map = self.placement.map;
                let has_mode_bit = has_mode_bit(&self.image.file);
                let mut by_code: HashMap<_, Matches> = HashMap::default();
                for &placed in self.placement.sections_like(file, shape.section) {
                    if !(is_unlisted && map.has_symbols_in(placed)) {
                        let start = placed.address + shape.start;
                        // Some maps have the bit that marks a function of Thumb or microMIPS.
                        let marked = if has_mode_bit { map.symbols_at(placed, start + Offset(1)) } else { &[] };
                        let names = map.symbols_at(placed, start).iter().chain(marked).map(|symbol| symbol.name);
                        by_code.entry(shape.fingerprint(self.image.code_at(start)?)).or_default().add(placed, names);
                    }
                }
                new.insert(by_code)
            }
        };
        Ok(own.and_then(|_| by_code.get(&own)))
    }

    /// Whether another section of `object` could be taken for that of `function`: it has the same name, size and code.
    pub fn has_twin(
        &mut self,
        object: &ProbeObject<'a>,
        function: &Function,
        is_unlisted: bool,
    ) -> Result<bool, Error> {
        let shape = object.shape_of(function)?;
        let own = object.fingerprint(&shape, function.section)?;
        let by_code =
            match self.in_objects.entry(TwinSearch { object: std::ptr::from_ref(object).addr(), shape, is_unlisted }) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let TwinSearch { shape, .. } = new.key();
                    let mut by_code: HashMap<_, Vec<_>> = HashMap::default();
                    for &section in object.sections_like(shape.section) {
                        // Any map would list a symbol for such a section.
                        if !(is_unlisted && object.has_strong_exports(section)) {
                            by_code.entry(object.fingerprint(shape, section)?).or_default().push(section);
                        }
                    }
                    new.insert(by_code)
                }
            };
        Ok(own.is_some() && by_code.get(&own).into_iter().flatten().any(|&other| other != function.section))
    }
}

#[cfg(test)]
mod tests {
    use probelink::Address;

    use super::*;
    use crate::sections::map::Map;

    fn may_be_spelled(name: &str, listed: &str) -> bool {
        let mut map = Map::default();
        map.add_section(b"a.o", b".text", Address(0), 1);
        let mut matches = Matches::default();
        matches.add(&map.sections[0], [listed.as_bytes()].into_iter());
        matches.listing(name.as_bytes()).is_some()
    }

    #[test]
    fn a_name_in_a_map_is_the_symbol_or_what_it_demangles_to() {
        let spelled = [("f", "f"), ("f", "f@@V1"), ("_f", "f"), ("_Z1fi", "f(int)"), ("?f@@YAHH@Z", "?f@@YAHH@Z")];
        assert!(spelled.iter().all(|(name, listed)| may_be_spelled(name, listed)));
        let others = [("f", "g"), ("f", "f(int)"), ("_Z1fi", "g"), ("f", "$x"), ("f", ".weak.f.default.g")];
        assert!(!others.iter().any(|(name, listed)| may_be_spelled(name, listed)));
    }
}
