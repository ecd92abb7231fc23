//! Which piece each entry of a map stands for.

use foldhash::{HashMap, HashSet};
use probelink::{Object, ObjectId, PieceId, PieceIndex, Site};
use probelink_formats::macho::MachO;

use super::locate::{Found, holds_no_op};
use super::map::Entry;
use crate::Error;
use crate::names::Names;

/// A scope is one object, or `None` for all that LTO made.
pub(super) struct Matcher<'m, 'a> {
    objects: &'m [&'m Object<'a>],
    image: &'m MachO<'m>,
    of_object: Vec<&'m Names<'a, PieceIndex>>,
    of_lto: Names<'a, PieceId>,
    /// Names of several static functions, as after `ld -r`: the pieces, and the entries.
    shared: HashMap<(Option<ObjectId>, &'m [u8]), (Vec<PieceId>, Vec<Entry<'m>>)>,
    found: Vec<Found>,
}

impl<'m, 'a> Matcher<'m, 'a> {
    pub fn new(
        objects: &'m [&'m Object<'a>],
        of_object: Vec<&'m Names<'a, PieceIndex>>,
        from_lto: &HashSet<ObjectId>,
        image: &'m MachO<'m>,
    ) -> Self {
        let lto_objects = (0..).map(ObjectId).zip(objects).filter(|(id, _)| from_lto.contains(id));
        let of_lto = lto_objects
            .flat_map(|(id, object)| object.definitions().iter().map(move |own| (own.name, id.piece(own.piece))))
            .collect();
        let found = Vec::with_capacity(objects.iter().map(|object| object.definitions().len()).sum());
        Self { objects, image, of_object, of_lto, shared: HashMap::default(), found }
    }

    pub fn add(&mut self, scope: Option<ObjectId>, entry: Entry<'m>) {
        let (own, of_lto) = match scope {
            Some(object) => (self.of_object[object.0].get(entry.name), &[][..]),
            None => (&[][..], self.of_lto.get(entry.name)),
        };
        let pieces = own.iter().filter_map(|&piece| Some(scope?.piece(piece))).chain(of_lto.iter().copied());
        if own.len() + of_lto.len() > 1 {
            self.shared.entry((scope, entry.name)).or_insert_with(|| (pieces.collect(), Vec::new())).1.push(entry);
        } else {
            self.found.extend(pieces.map(|piece| Found { piece, address: entry.address, size: entry.size }));
        }
    }

    /// Tells functions of one name apart by their sizes and sites, and else by their order, which linkers keep.
    pub fn finish(mut self) -> Result<Vec<Found>, Error> {
        let mut shared: Vec<_> = self.shared.into_iter().collect();
        if shared.is_empty() {
            return Ok(self.found);
        }
        shared.sort_by_key(|entry| (std::cmp::Reverse(entry.0.0), entry.0.1));
        let mut taken: HashSet<PieceId> = self.found.iter().map(|found| found.piece).collect();
        let sites = sites_by_piece(self.objects);
        let sites_of = |piece: PieceId| sites.get(&piece).map_or(&[][..], Vec::as_slice);
        let probes = |piece| sites_of(piece).iter().map(|site| (site.symbol, site.branch.start));
        for ((_, name), (mut pieces, entries)) in shared {
            pieces.retain(|piece| !taken.contains(piece));
            pieces.reverse();
            let some_are_dead = pieces.len() > entries.len();
            for entry in entries {
                let fits = |piece: &PieceId| {
                    let object = self.objects[piece.object.0];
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
                    let (object, name) = (self.objects[piece.object.0].name(), name.escape_ascii());
                    return Err(Error::Mismatch(format!(
                        "{object}: functions named {name} differ only in their probes, and the map does not say which one is live"
                    )));
                }
                taken.insert(piece);
                self.found.push(Found { piece, address: entry.address, size: entry.size });
            }
        }
        self.found.sort_by_key(|found| found.address);
        Ok(self.found)
    }
}

pub(super) fn sites_by_piece<'o, 'a>(objects: &[&'o Object<'a>]) -> HashMap<PieceId, Vec<&'o Site<'a>>> {
    let mut sites: HashMap<PieceId, Vec<&Site>> = HashMap::default();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        object.sites().iter().for_each(|site| sites.entry(id.piece(site.piece)).or_default().push(site));
    }
    sites
}
