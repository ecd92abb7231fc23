//! Enters what a map says into a ledger.
//!
//! | State | Evidence |
//! |---|---|
//! | Placed | A line with the piece's name and file, at an address |
//! | Stripped | Such a line that is marked dead |
//! | Beaten | A line with the piece's name and another file, which does define that name |

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink::{Address, Binding, ObjectId, Offset, PieceId, PieceIndex};
use probelink_formats::macho::{MachO, Section};

use super::labels::{self, Loaded, Owner};
use super::{Entry, FileNumber, Map, not_understood};
use crate::Error;
use crate::inputs::Unit;
use crate::macho::contents::{DefinitionIndex, is_private_label};
use crate::macho::ledger::{Ledger, Linked, Place, SiteForm, State};
use crate::macho::linkers::Evidence;
use crate::macho::namesakes::{Judge, Namesakes};
use crate::macho::universe::{Universe, symbols_of};
use crate::names::Names;

/// Where an entry's name is defined.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Object(ObjectId),
    /// In any object that LTO made.
    Lto,
}

/// What a live line amounts to. The rare kinds are boxed, since there is one of these for every function.
enum Sighting<'m> {
    /// It names one piece.
    Only(PieceId, Place),
    /// It is a local name of a weak function, which lld moves to the copy that won.
    AliasOfWeak(PieceId, Place),
    /// Several pieces have its name.
    Shared(Box<(Scope, &'m [u8])>, Place),
    /// It is code of which nothing is known.
    Strange(Box<Entry<'m>>),
}

/// A table in which order does not depend on hashes.
type ByName<'m, T> = IndexMap<(Scope, &'m [u8]), T, foldhash::fast::RandomState>;

/// The live lines that placed nothing yet.
#[derive(Default)]
struct Doubts<'m> {
    aliases_of_weak: Vec<(PieceId, Place)>,
    shared: ByName<'m, Vec<Place>>,
}

struct Reader<'r, 'm, 'i, 'a> {
    map: &'r Map<'m>,
    linked: &'r Linked<'r>,
    owners: Vec<Owner<'i, 'a>>,
    /// Set if LTO's objects are in the ledger.
    lto_names: Option<Names<'a, PieceId>>,
    ledger: Ledger<'i, 'a>,
    /// Whether lld was asked to fold identical functions.
    may_fold: bool,
}

pub(in crate::macho) fn account<'i, 'a>(
    map: &Map,
    image: &MachO,
    universe: &mut Universe<'i, 'a>,
    of_lto: Option<&[&'i Unit<'a>]>,
    may_fold: bool,
) -> Result<Evidence<'i, 'a>, Error> {
    let Loaded { owners, units, first_of_lto, has_unexpected } = labels::resolve(map, universe, of_lto.unwrap_or(&[]))?;
    if has_unexpected {
        return Ok(Evidence::UnexpectedInputs);
    }
    let ledger = Ledger::open(units)?;
    let lto_names = of_lto.map(|_| {
        let objects = ledger.objects().filter(|&(id, _)| id >= first_of_lto);
        objects
            .flat_map(|(id, own)| own.object.definitions().iter().map(move |own| (own.name, id.piece(own.piece))))
            .collect()
    });
    let linked = &Linked { image, form: SiteForm::NoOp };
    let mut reader = Reader { map, linked, owners, lto_names, ledger, may_fold };

    let doubts = reader.place_live()?;
    if reader.ledger.has_open_pieces() {
        reader.settle_and_strip(doubts.shared)?;
        reader.find_winners(&doubts.aliases_of_weak)?;
        reader.place_unlisted()?;
    }
    let explain = |ledger: &Ledger, piece: PieceId| {
        let contents = ledger.contents(piece.object);
        let name = contents.name_of(piece.piece);
        match map.suspect_line(name) {
            Some(line) => not_understood(
                line,
                format!("and {} of {} is not accounted for", name.escape_ascii(), contents.object.name()),
            ),
            None => ledger.unaccounted(piece, "the linker's map does not say what became of it"),
        }
    };
    Ok(Evidence::Complete(reader.ledger.close(linked, explain)?))
}

impl<'m, 'i, 'a> Reader<'_, 'm, 'i, 'a> {
    fn owner(&self, file: FileNumber) -> &Owner<'i, 'a> {
        self.owners.get(file.0).unwrap_or(&Owner::Unknown)
    }

    fn scope(&self, file: FileNumber) -> Option<Scope> {
        match self.owner(file) {
            Owner::Object(object) => Some(Scope::Object(*object)),
            Owner::Lto { .. } if self.lto_names.is_some() => Some(Scope::Lto),
            _ => None,
        }
    }

    fn pieces(&self, scope: Scope, name: &[u8]) -> Vec<PieceId> {
        let Scope::Object(object) = scope else {
            return self.lto_names.as_ref().map_or(Vec::new(), |names| names.get(name).to_vec());
        };
        let contents = self.ledger.contents(object);
        let definitions = contents.names().get(name).iter().filter_map(|&index| contents.definition(index));
        definitions.map(|definition| object.piece(definition.piece)).collect()
    }

    /// The section of a live entry. Stubs and pointers repeat a function's name, so there is none for those.
    fn section(&self, address: Address) -> Option<&Section<'_>> {
        let section = self.linked.image.sections().iter().find(|section| section.offset_of(address).is_some());
        section.filter(|section| !section.is_indirect())
    }

    /// The end of the image's code, if the lines up to there tell enough.
    fn end_of_interest(&self) -> Address {
        let code = || self.linked.image.sections().iter().filter(|section| section.is_code());
        // ld64 gives a section with a name of the user's no mark of code.
        let is_usual = |(_, contents): (ObjectId, &crate::macho::Contents)| {
            let is_marked = |index: probelink::comdat::SectionIndex| {
                code().any(|section| section.name == contents.object[index].name)
            };
            contents.names().are_distinct() && contents.sections_with_probes().all(is_marked)
        };
        let has_unknown = self.owners.iter().any(|owner| matches!(owner, Owner::Unknown));
        if has_unknown || self.lto_names.is_some() || !self.ledger.objects().all(is_usual) {
            return Address(u64::MAX);
        }
        code().map(|section| section.address + Offset(section.size)).max().unwrap_or(Address(0))
    }

    /// `next` is the definition after that of the last line. It is mostly the right one, which spares a search.
    fn sight(&self, entry: Entry<'m>, next: &mut DefinitionIndex) -> Option<Sighting<'m>> {
        let owner = self.owner(entry.file);
        if matches!(owner, Owner::Plain(_) | Owner::Other) {
            return None;
        }
        let place = Place { address: entry.address?, size: entry.size };
        let section = self.section(place.address)?;
        match *owner {
            Owner::Object(object) => {
                let contents = self.ledger.contents(object);
                let is_next = contents.names().are_distinct()
                    && contents.definition(*next).is_some_and(|own| own.name == entry.name);
                let index = match if is_next { std::slice::from_ref(&*next) } else { contents.names().get(entry.name) }
                {
                    [] => return None,
                    &[only] => only,
                    _ => return Some(Sighting::Shared(Box::new((Scope::Object(object), entry.name)), place)),
                };
                *next = DefinitionIndex(index.0 + 1);
                let definition = contents.definition(index)?;
                let piece = object.piece(definition.piece);
                let is_alias = definition.binding == Binding::Local && contents.has_weak_name(definition.piece);
                Some(if is_alias { Sighting::AliasOfWeak(piece, place) } else { Sighting::Only(piece, place) })
            }
            Owner::Lto { has_probes } => match self.lto_names.as_ref()?.get(entry.name) {
                [] => (has_probes && section.is_code()).then(|| Sighting::Strange(entry.into())),
                &[only] => Some(Sighting::Only(only, place)),
                _ => Some(Sighting::Shared(Box::new((Scope::Lto, entry.name)), place)),
            },
            _ => section.may_hold_code().then(|| Sighting::Strange(entry.into())),
        }
    }

    fn place_live(&mut self) -> Result<Doubts<'m>, Error> {
        let parts = self.map.read_parts(self.map.live_below(self.end_of_interest()), |entries| {
            let mut next = DefinitionIndex::default();
            entries.filter_map(|entry| self.sight(entry, &mut next)).collect::<Vec<_>>()
        });
        let mut doubts = Doubts::default();
        for sighting in parts.into_iter().flatten() {
            match sighting {
                Sighting::Only(piece, place) => self.ledger.place(piece, place)?,
                Sighting::AliasOfWeak(piece, place) => doubts.aliases_of_weak.push((piece, place)),
                Sighting::Shared(name, place) => doubts.shared.entry(*name).or_default().push(place),
                Sighting::Strange(entry) => return Err(self.strange_code(*entry)),
            }
        }
        Ok(doubts)
    }

    fn strange_code(&self, entry: Entry) -> Error {
        let (number, name) = (entry.file.0, entry.name.escape_ascii());
        let label = self.map.labels.get(number).map_or(&b""[..], |label| label);
        let reason = match self.owner(entry.file) {
            Owner::Unknown => format!("whose file cannot be found and holds the code of {name}"),
            _ => format!("whose function {name} is in none of the objects that LTO left"),
        };
        not_understood(&[format!("[{number:3}] ").as_bytes(), label].concat(), reason)
    }

    /// Dead lines help to tell namesakes apart, and only then can those of the namesakes themselves be entered.
    fn settle_and_strip(&mut self, shared: ByName<'m, Vec<Place>>) -> Result<(), Error> {
        // ld64 also lists, with no size, what stood for a function of bitcode until LTO had compiled it.
        let is_by_ld64 = self.map.dead().are_by_ld64();
        let dead = self.map.collect(self.map.dead(), |entry| {
            let is_proof = entry.address.is_none() && (entry.size > 0 || !is_by_ld64);
            Some((self.scope(entry.file).filter(|_| is_proof)?, entry.name))
        });
        let mut counts: ByName<usize> = ByName::default();
        for key in dead {
            *counts.entry(key).or_default() += 1;
        }
        let (of_namesakes, of_others): (Vec<_>, Vec<_>) =
            counts.into_iter().partition(|(key, _)| shared.contains_key(key));
        for ((scope, name), count) in of_others {
            self.strip(scope, name, count);
        }
        let groups =
            shared.into_iter().map(|((scope, name), places)| Namesakes { pieces: self.pieces(scope, name), places });
        let groups = groups.collect();
        Judge { ledger: &mut self.ledger, linked: self.linked }.settle(groups)?;
        for ((scope, name), count) in of_namesakes {
            self.strip(scope, name, count);
        }
        Ok(())
    }

    fn strip(&mut self, scope: Scope, name: &[u8], count: usize) {
        let mut open = self.pieces(scope, name);
        open.retain(|&piece| self.ledger.is_open(piece));
        // If the lines are too few, it is a piece with probes that stays open.
        open.sort_by_key(|&piece| self.ledger.has_probes(piece));
        for piece in open.into_iter().take(count) {
            self.ledger.strip(piece);
        }
    }

    /// Settles the open pieces for whose names the map has another definition.
    fn find_winners(&mut self, aliases_of_weak: &[(PieceId, Place)]) -> Result<(), Error> {
        let shared_names = |ledger: &Ledger<'i, 'a>, piece: PieceId| {
            let definitions = ledger.contents(piece.object).definitions_of(piece.piece).iter();
            definitions.filter(|own| own.binding != Binding::Local).map(|own| own.name)
        };
        let open = self.ledger.open_pieces();
        let wanted: HashSet<&[u8]> = open.iter().flat_map(|&piece| shared_names(&self.ledger, piece)).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let mut winners: HashMap<&[u8], Option<Address>> = HashMap::default();
        let mut plain_names = HashMap::default();
        for entry in self.map.collect(self.map.all(), |entry| wanted.contains(entry.name).then_some(entry)) {
            let is_definition = entry.address.is_none_or(|address| self.section(address).is_some());
            if is_definition && self.has_settled_definition(entry, &mut plain_names) {
                winners.entry(entry.name).or_insert(entry.address);
            }
        }
        for &(piece, place) in aliases_of_weak {
            let is_at_winner =
                shared_names(&self.ledger, piece).any(|name| winners.get(name) == Some(&Some(place.address)));
            if self.ledger.is_open(piece) && !is_at_winner {
                self.ledger.place(piece, place)?;
            }
        }
        // lld's dead lines are of definitions that had won. ld64's may also be of those that had lost.
        let holes = if self.map.dead().are_by_ld64() { self.holes() } else { Vec::new() };
        for piece in open {
            let found: Option<Vec<_>> =
                shared_names(&self.ledger, piece).map(|name| winners.get(name).copied()).collect();
            let Some(found) = found.filter(|found| !found.is_empty()) else { continue };
            let could_be_there = |hole: &Place| {
                hole.size >= self.ledger.size_of(piece)
                    && self.ledger.missing_site(piece, hole.address, self.linked).is_none()
            };
            let is_in_doubt =
                found.contains(&None) && self.ledger.sites_of(piece).len() > 0 && holes.iter().any(could_be_there);
            if !is_in_doubt {
                self.ledger.beat(piece);
            }
        }
        Ok(())
    }

    /// Where a function could start for which the map has no line that was understood, and the room there.
    fn holes(&self) -> Vec<Place> {
        let is_understood =
            |entry: &Entry| self.scope(entry.file).is_none_or(|scope| !self.pieces(scope, entry.name).is_empty());
        let explained = self
            .map
            .collect(self.map.all(), |entry| Some((entry.address.filter(|_| is_understood(&entry))?, entry.size)));
        let starts: BTreeSet<Address> = explained.iter().map(|&(address, _)| address).collect();
        let sections = self.linked.image.sections().iter().filter(|section| section.may_hold_code());
        let ends = explained
            .iter()
            .map(|&(address, size)| address + Offset(size))
            .chain(sections.map(|section| section.address));
        let aligned = ends
            .filter(|end| !starts.contains(end))
            .flat_map(|end| [1, 4, 16].map(|step| end.0.next_multiple_of(step)));
        aligned
            .map(Address)
            .filter(|hole| !starts.contains(hole) && self.section(*hole).is_some_and(Section::may_hold_code))
            .map(|address| Place {
                address,
                size: starts.range(address..).next().map_or(u64::MAX, |end| end.0 - address.0),
            })
            .collect()
    }

    /// Whether the file of `entry` defines its name for other objects, in a piece that is not itself in doubt.
    fn has_settled_definition(&self, entry: Entry, plain_names: &mut HashMap<FileNumber, HashSet<&'a [u8]>>) -> bool {
        match (self.owner(entry.file), self.scope(entry.file)) {
            (_, Some(scope)) => self.pieces(scope, entry.name).into_iter().any(|piece| {
                let definitions = self.ledger.contents(piece.object).definitions_of(piece.piece);
                // LTO makes a winner local if nothing else refers to it.
                let is_shared = scope == Scope::Lto
                    || definitions.iter().any(|own| own.name == entry.name && own.binding != Binding::Local);
                is_shared && !(self.ledger.is_open(piece) && self.ledger.has_probes(piece))
            }),
            (Owner::Plain(units), _) => {
                let symbols = || units.iter().flat_map(|unit| symbols_of(unit));
                let exported =
                    || symbols().filter(|own| own.is_external() && !own.is_undefined()).map(|own| own.name()).collect();
                plain_names.entry(entry.file).or_insert_with(exported).contains(entry.name)
            }
            // No bitcode has probes, so LTO's objects were not kept. File 0 stands for them only in ld64.
            (Owner::Lto { .. }, _) => {
                entry.file.0 > 0 || self.owners.iter().skip(1).any(|owner| matches!(owner, Owner::Lto { .. }))
            }
            _ => false,
        }
    }

    /// Places the pieces that only a private label names, for which a linker may write no line.
    fn place_unlisted(&mut self) -> Result<(), Error> {
        let mut open = self.ledger.open_pieces();
        open.retain(|piece| is_private_label(self.ledger.contents(piece.object).name_of(piece.piece)));
        let mut sized: HashMap<u64, Vec<(Address, PieceId)>> = HashMap::default();
        for (address, piece) in self.ledger.placed_pieces().filter(|_| !open.is_empty()) {
            sized.entry(self.ledger.size_of(piece)).or_default().push((address, piece));
        }
        for piece in open {
            if let Some(place) = self.place_inside_neighbour(piece) {
                self.ledger.place(piece, place)?;
                continue;
            }
            // lld omits one that it has folded.
            for &(address, twin) in
                sized.get(&self.ledger.size_of(piece)).into_iter().flatten().filter(|_| self.may_fold)
            {
                let code = self.linked.code_at(address);
                if self.ledger.same_sites(piece, twin)
                    && self.ledger.contents(piece.object).matches(piece.piece, code)?
                {
                    self.ledger.place(piece, Place { address, size: 0 })?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// The place of a piece, if the linker did not cut it off from the one before.
    fn place_inside_neighbour(&self, piece: PieceId) -> Option<Place> {
        let object = &self.ledger.contents(piece.object).object;
        let own = &object[piece.piece];
        let earlier =
            (0..piece.piece.0).rev().map(PieceIndex).take_while(|&earlier| object[earlier].section == own.section);
        let neighbour = earlier.into_iter().find(|&earlier| !self.ledger.is_open(piece.object.piece(earlier)))?;
        let State::Placed(place) = self.ledger.state(piece.object.piece(neighbour)) else { return None };
        let distance = own.offset.0 - object[neighbour].offset.0;
        let size = place.size.checked_sub(distance).filter(|&size| size >= own.size)?;
        Some(Place { address: place.address + Offset(distance), size })
    }
}
