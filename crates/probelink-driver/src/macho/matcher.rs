//! Which piece each entry of a map stands for.

use foldhash::{HashMap, HashSet};
use probelink::{Object, ObjectId, PieceId, Site};
use probelink_formats::macho::MachO;
use rayon::prelude::*;

use super::locate::{Found, holds_no_op};
use super::map::Entry;
use crate::Error;
use crate::names::Names;

/// Where to look for an entry's name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Object(ObjectId),
    /// All objects that LTO made.
    Lto,
}

pub(super) struct Matcher<'m, 'a> {
    objects: &'m [&'m Object<'a>],
    image: &'m MachO<'m>,
    of_object: Vec<&'m Names<'a, usize>>,
    of_lto: Names<'a, PieceId>,
}

impl<'m, 'a> Matcher<'m, 'a> {
    pub fn new(
        objects: &'m [&'m Object<'a>],
        of_object: Vec<&'m Names<'a, usize>>,
        from_lto: &HashSet<ObjectId>,
        image: &'m MachO<'m>,
    ) -> Self {
        let lto_objects = (0..).map(ObjectId).zip(objects).filter(|(id, _)| from_lto.contains(id));
        let of_lto = lto_objects
            .flat_map(|(id, object)| object.definitions().iter().map(move |own| (own.name, id.piece(own.piece))))
            .collect();
        Self { objects, image, of_object, of_lto }
    }

    fn pieces(&self, scope: Scope, name: &[u8]) -> Vec<PieceId> {
        let Scope::Object(object) = scope else { return self.of_lto.get(name).to_vec() };
        let piece = |&index: &usize| object.piece(self.objects[object.0 as usize].definitions()[index].piece);
        self.of_object[object.0 as usize].get(name).iter().map(piece).collect()
    }

    /// The piece, if only one in `object` has this name. It is mostly that of the definition `next`, which spares the
    /// table's cache misses.
    fn only_piece(&self, object: ObjectId, name: &[u8], next: &mut usize) -> Option<PieceId> {
        let (names, definitions) = (self.of_object[object.0 as usize], self.objects[object.0 as usize].definitions());
        let expected = names.are_distinct() && definitions.get(*next).is_some_and(|own| own.name == name);
        let [index] = if expected { [*next] } else { names.get(name).try_into().ok()? };
        *next = index + 1;
        Some(object.piece(definitions[index].piece))
    }

    /// The pieces of the entries in `parts`, by address.
    pub fn run<'e>(&self, parts: Vec<impl Iterator<Item = (Scope, Entry<'e>)> + Send>) -> Result<Vec<Found>, Error> {
        let matched = parts.into_par_iter().map(|part| {
            let (mut found, mut others, mut next) = (Vec::new(), Vec::new(), 0);
            for (scope, entry) in part {
                let only = match scope {
                    Scope::Object(object) => self.only_piece(object, entry.name, &mut next),
                    Scope::Lto => self.of_lto.get(entry.name).try_into().ok().map(|[piece]: [PieceId; 1]| piece),
                };
                match only {
                    Some(piece) => found.push(Found { piece, address: entry.address, size: entry.size }),
                    None if self.pieces(scope, entry.name).is_empty() => {}
                    None => others.push((scope, entry)),
                }
            }
            (found, others)
        });
        let (found, shared): (Vec<_>, Vec<_>) = matched.unzip();
        self.add_shared(found.concat(), shared.concat())
    }

    /// Static functions can share a name, as after `ld -r`. Their sizes and sites tell them apart, and else their
    /// order, which linkers keep.
    fn add_shared(&self, mut found: Vec<Found>, mut shared: Vec<(Scope, Entry)>) -> Result<Vec<Found>, Error> {
        if shared.is_empty() {
            return Ok(found);
        }
        shared.sort_by_key(|&(scope, entry)| (scope, entry.name));
        let mut taken: HashSet<PieceId> = found.iter().map(|found| found.piece).collect();
        let sites = sites_by_piece(self.objects);
        let sites_of = |piece: PieceId| sites.get(&piece).map_or(&[][..], Vec::as_slice);
        let probes = |piece| sites_of(piece).iter().map(|site| (site.symbol, site.branch.start));
        for entries in shared.chunk_by(|a, b| (a.0, a.1.name) == (b.0, b.1.name)) {
            let name = entries[0].1.name;
            let mut pieces = self.pieces(entries[0].0, name);
            pieces.retain(|piece| !taken.contains(piece));
            pieces.reverse();
            let some_are_dead = pieces.len() > entries.len();
            for (_, entry) in entries {
                let fits = |piece: &PieceId| {
                    let object = self.objects[piece.object.0 as usize];
                    (entry.size == 0 || entry.size == object[piece.piece].size)
                        && sites_of(*piece).iter().all(|site| holds_no_op(self.image, object, site, entry.address))
                };
                // A function without sites fits wherever one with sites does, so it is the last choice.
                let best = pieces
                    .iter()
                    .rposition(|piece| !sites_of(*piece).is_empty() && fits(piece))
                    .or_else(|| pieces.iter().rposition(fits));
                let Some(piece) = best.map(|best| pieces.remove(best)) else { continue };
                let rival =
                    |other: &PieceId| !sites_of(*other).is_empty() && fits(other) && !probes(*other).eq(probes(piece));
                if some_are_dead && pieces.iter().any(rival) {
                    let (object, name) = (self.objects[piece.object.0 as usize].name(), name.escape_ascii());
                    return Err(Error::Mismatch(format!(
                        "{object}: functions named {name} differ only in their probes, and the map does not say which one is live"
                    )));
                }
                taken.insert(piece);
                found.push(Found { piece, address: entry.address, size: entry.size });
            }
        }
        found.sort_by_key(|found| found.address);
        Ok(found)
    }
}

pub(super) fn sites_by_piece<'o, 'a>(objects: &[&'o Object<'a>]) -> HashMap<PieceId, Vec<&'o Site<'a>>> {
    let mut sites: HashMap<PieceId, Vec<&Site>> = HashMap::default();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        object.sites().iter().for_each(|site| sites.entry(id.piece(site.piece)).or_default().push(site));
    }
    sites
}
