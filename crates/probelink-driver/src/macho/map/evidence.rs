//! Enters what a map says into a ledger.
//!
//! | State | Evidence |
//! |---|---|
//! | Live | A line with the piece's name and file, at an address |
//! | Stripped | Such a line that is marked dead |
//! | Overridden | A line with the piece's name and another file, which does define that name |

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink::{Address, Binding, ObjectId, Offset, PieceId, PieceIndex};
use probelink_files::At;
use probelink_formats::macho::{MachO, Section};

use crate::error::Error;
use crate::inputs::labels::FileNumber;
use crate::ledger::{ClosedLedger, Place, State};
use crate::macho::accounts::{Accounts, LinkedCode, SiteForm};
use crate::macho::map::owners::{Loaded, Owner};
use crate::macho::map::parse::{Entry, Map, not_understood};
use crate::macho::names::Names;
use crate::macho::object::{DefinitionIndex, IndexedObject, is_private_label};
use crate::macho::same_name::{Resolver, SameNameGroup};
use crate::macho::symbols::{Locals, defined_names, source_name};

/// Where an entry's name is defined.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Object(ObjectId),
    /// In any object that LTO made.
    Lto,
}

/// What a live line amounts to. The rare kinds are boxed, since there is one of these for every function.
enum MapSymbol<'m> {
    /// It names one piece.
    Only(PieceId, Place),
    /// It is a local name of a weak function, which lld moves to the prevailing copy.
    AliasOfWeak(PieceId, Place),
    /// Several pieces have its name.
    Shared(Box<(Scope, &'m [u8])>, Place),
    /// It is code of which nothing is known.
    Unattributed(Box<Entry<'m>>),
}

/// A table in which order does not depend on hashes.
type ByName<'m, T> = IndexMap<(Scope, &'m [u8]), T, foldhash::fast::RandomState>;

/// The live lines that placed nothing yet.
#[derive(Default)]
struct Unresolved<'m> {
    aliases_of_weak: Vec<(PieceId, Place)>,
    shared: ByName<'m, Vec<Place>>,
}

struct Reader<'m, 'a> {
    map: &'m Map<'m>,
    code: &'m LinkedCode<'m>,
    owners: Vec<Owner<'a>>,
    /// Set if LTO's objects are in the ledger.
    lto_names: Option<Names<'a, PieceId>>,
    accounts: Accounts<'a>,
    may_fold: bool,
    lists_replaced_as_dead: bool,
}

/// How the linker that has written a map works.
pub(crate) struct Rules {
    pub form: SiteForm<'static>,
    /// Whether it was asked to fold identical functions.
    pub may_fold: bool,
    /// See [`MachOHabits`](crate::linkers::interface::MachOHabits).
    pub lists_replaced_as_dead: bool,
}

pub(crate) fn account<'a>(
    map: &Map,
    image: &MachO,
    loaded: Loaded<'a>,
    rules: Rules,
) -> Result<ClosedLedger<'a>, Error> {
    let Rules { form, may_fold, lists_replaced_as_dead } = rules;
    let accounts = Accounts::open(&loaded.objects)?;
    let lto_names = loaded.first_of_lto.map(|first| {
        let names_of = |(id, indexed): (ObjectId, &'a IndexedObject<'a>)| {
            indexed.object.definitions().iter().map(move |definition| (definition.name, id.piece(definition.piece)))
        };
        accounts.objects().filter(|&(id, _)| id >= first).flat_map(names_of).collect()
    });
    let code = &LinkedCode { image, form };
    let mut reader = Reader { map, code, owners: loaded.owners, lto_names, accounts, may_fold, lists_replaced_as_dead };

    let unresolved = reader.place_live()?;
    if reader.accounts.ledger.open_pieces().next().is_some() {
        reader.resolve_and_strip(unresolved.shared)?;
        reader.find_overridden(&unresolved.aliases_of_weak)?;
        reader.place_unlisted()?;
    }
    reader.accounts.close(code, |accounts, piece| {
        let name = accounts.name_of(piece);
        let object = accounts.object(piece.object).object.name();
        match map.suspect_line(name) {
            Some(line) => not_understood(line, format!("and {} of {object} is not accounted for", name.escape_ascii())),
            None => accounts.unaccounted(piece, "the linker's map does not say what became of it"),
        }
    })
}

impl<'m, 'a> Reader<'m, 'a> {
    fn owner(&self, file: FileNumber) -> &Owner<'a> {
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
        let indexed = self.accounts.object(object);
        let definitions = indexed.names().get(name).iter().filter_map(|&index| indexed.definition(index));
        definitions.map(|definition| object.piece(definition.piece)).collect()
    }

    /// The section of a live entry. Stubs and pointers repeat a function's name, so there is none for those.
    fn section(&self, address: Address) -> Option<&Section<'_>> {
        let section = self.code.image.sections().iter().find(|section| section.offset_of(address).is_some());
        section.filter(|section| !section.is_indirect())
    }

    /// The address beyond which the map need not be read: the end of the image's code, if no probe can be elsewhere.
    fn end_of_interest(&self) -> Address {
        let code = || self.code.image.sections().iter().filter(|section| section.is_code());
        // ld64 gives a section with a name of the user's no mark of code.
        let is_usual = |(_, indexed): (ObjectId, &IndexedObject)| {
            let is_marked = |index: probelink::comdat::SectionIndex| {
                code().any(|section| section.name == indexed.object[index].name)
            };
            indexed.names().are_distinct() && indexed.sections_with_probes().all(is_marked)
        };
        let has_unknown = self.owners.iter().any(|owner| matches!(owner, Owner::Unknown));
        if has_unknown || self.lto_names.is_some() || !self.accounts.objects().all(is_usual) {
            return Address(u64::MAX);
        }
        code().map(|section| section.address + Offset(section.size)).max().unwrap_or(Address(0))
    }

    /// `next` is the definition that follows the one of the last line. Lines mostly come in that order, which spares a search.
    fn classify(&self, entry: Entry<'m>, next: &mut DefinitionIndex) -> Option<MapSymbol<'m>> {
        let owner = self.owner(entry.file);
        if matches!(owner, Owner::WithoutProbes(_) | Owner::Other) {
            return None;
        }
        let place = Place { address: entry.address?, size: entry.size };
        let section = self.section(place.address)?;
        match *owner {
            Owner::Object(object) => {
                let indexed = self.accounts.object(object);
                let is_next = indexed.names().are_distinct()
                    && indexed.definition(*next).is_some_and(|definition| definition.name == entry.name);
                let index = match if is_next { std::slice::from_ref(&*next) } else { indexed.names().get(entry.name) } {
                    [] => return None,
                    &[only] => only,
                    _ => return Some(MapSymbol::Shared(Box::new((Scope::Object(object), entry.name)), place)),
                };
                *next = DefinitionIndex(index.0 + 1);
                let definition = indexed.definition(index)?;
                let piece = object.piece(definition.piece);
                let is_alias = definition.binding == Binding::Local && indexed.has_weak_name(definition.piece);
                Some(if is_alias { MapSymbol::AliasOfWeak(piece, place) } else { MapSymbol::Only(piece, place) })
            }
            Owner::Lto { has_probes } => match self.lto_names.as_ref()?.get(entry.name) {
                [] => (has_probes && section.is_code()).then(|| MapSymbol::Unattributed(entry.into())),
                &[only] => Some(MapSymbol::Only(only, place)),
                _ => Some(MapSymbol::Shared(Box::new((Scope::Lto, entry.name)), place)),
            },
            _ => section.may_hold_code().then(|| MapSymbol::Unattributed(entry.into())),
        }
    }

    fn place_live(&mut self) -> Result<Unresolved<'m>, Error> {
        let parts = self.map.read_parts(self.map.live_below(self.end_of_interest()), |entries| {
            let mut next = DefinitionIndex::default();
            entries.filter_map(|entry| self.classify(entry, &mut next)).collect::<Vec<_>>()
        });
        let mut unresolved = Unresolved::default();
        for symbol in parts.into_iter().flatten() {
            match symbol {
                MapSymbol::Only(piece, place) => self.accounts.place(piece, place)?,
                MapSymbol::AliasOfWeak(piece, place) => unresolved.aliases_of_weak.push((piece, place)),
                MapSymbol::Shared(name, place) => unresolved.shared.entry(*name).or_default().push(place),
                MapSymbol::Unattributed(entry) => return Err(self.unattributed_code(*entry)),
            }
        }
        Ok(unresolved)
    }

    fn unattributed_code(&self, entry: Entry) -> Error {
        let (number, name) = (entry.file.0, entry.name.escape_ascii());
        let label = self.map.labels.get(number).map_or(&b""[..], |label| label);
        let reason = match self.owner(entry.file) {
            Owner::Unknown => format!("whose file cannot be found and holds the code of {name}"),
            _ => format!("whose function {name} is in none of the objects that LTO left"),
        };
        not_understood(&[format!("[{number:3}] ").as_bytes(), label].concat(), reason)
    }

    /// Enters the dead lines, and places the functions that share a name.
    ///
    /// Knowing which callers are dead helps to tell such functions apart. Their own dead lines are then of those left over.
    fn resolve_and_strip(&mut self, shared: ByName<'m, Vec<Place>>) -> Result<(), Error> {
        // A line with no size may be of what stood for a function of bitcode until LTO had compiled it.
        let dead = self.map.collect(self.map.dead(), |entry| {
            let is_proof = entry.address.is_none() && (entry.size > 0 || !self.lists_replaced_as_dead);
            Some((self.scope(entry.file).filter(|_| is_proof)?, entry.name))
        });
        let mut counts: ByName<usize> = ByName::default();
        for key in dead {
            *counts.entry(key).or_default() += 1;
        }
        let (of_same_name, of_others): (Vec<_>, Vec<_>) =
            counts.into_iter().partition(|(key, _)| shared.contains_key(key));
        for ((scope, name), count) in of_others {
            self.strip(scope, name, count);
        }
        let groups = shared
            .into_iter()
            .map(|((scope, name), places)| SameNameGroup { pieces: self.pieces(scope, name), places });
        let groups = groups.collect();
        Resolver { accounts: &mut self.accounts, code: self.code }.resolve(groups)?;
        for ((scope, name), count) in of_same_name {
            self.strip(scope, name, count);
        }
        Ok(())
    }

    fn strip(&mut self, scope: Scope, name: &[u8], count: usize) {
        let mut open = self.pieces(scope, name);
        open.retain(|&piece| self.accounts.ledger.is_open(piece));
        // If the lines are too few, it is a piece with probes that stays open.
        open.sort_by_key(|&piece| self.accounts.has_probes(piece));
        for piece in open.into_iter().take(count) {
            self.accounts.ledger.enter_if_open(piece, State::Stripped);
        }
    }

    /// Finds the open pieces for whose names the map has another definition.
    fn find_overridden(&mut self, aliases_of_weak: &[(PieceId, Place)]) -> Result<(), Error> {
        let shared_names = |accounts: &Accounts<'a>, piece: PieceId| {
            let definitions = accounts.object(piece.object).definitions_of(piece.piece).iter();
            definitions.filter(|definition| definition.binding != Binding::Local).map(|definition| definition.name)
        };
        let open: Vec<PieceId> = self.accounts.ledger.open_pieces().collect();
        let wanted: HashSet<&[u8]> = open.iter().flat_map(|&piece| shared_names(&self.accounts, piece)).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let mut prevailing: HashMap<&[u8], Option<Address>> = HashMap::default();
        let mut exported = HashMap::default();
        for entry in self.map.collect(self.map.all(), |entry| wanted.contains(entry.name).then_some(entry)) {
            let is_definition = entry.address.is_none_or(|address| self.section(address).is_some());
            if is_definition && self.proves_a_definition(entry, &mut exported)? {
                prevailing.entry(entry.name).or_insert(entry.address);
            }
        }
        for &(piece, place) in aliases_of_weak {
            let is_at_prevailing =
                shared_names(&self.accounts, piece).any(|name| prevailing.get(name) == Some(&Some(place.address)));
            if self.accounts.ledger.is_open(piece) && !is_at_prevailing {
                self.accounts.place(piece, place)?;
            }
        }
        // If a dead line may be of an overridden definition, it does not show that the one that prevailed is dead.
        let holes = if self.lists_replaced_as_dead { self.holes() } else { Vec::new() };
        for piece in open {
            let found: Option<Vec<_>> =
                shared_names(&self.accounts, piece).map(|name| prevailing.get(name).copied()).collect();
            let Some(found) = found.filter(|found| !found.is_empty()) else { continue };
            let could_be_there = |hole: &Place| {
                hole.size >= self.accounts.size_of(piece)
                    && self.accounts.missing_site(piece, hole.address, self.code).is_none()
            };
            let is_in_doubt =
                found.contains(&None) && self.accounts.sites_of(piece).len() > 0 && holes.iter().any(could_be_there);
            if !is_in_doubt {
                self.accounts.ledger.enter_if_open(piece, State::Overridden);
            }
        }
        Ok(())
    }

    /// Where a function could start for which the map has no line that was understood, and the space there.
    fn holes(&self) -> Vec<Place> {
        let is_understood =
            |entry: &Entry| self.scope(entry.file).is_none_or(|scope| !self.pieces(scope, entry.name).is_empty());
        let explained = self
            .map
            .collect(self.map.all(), |entry| Some((entry.address.filter(|_| is_understood(&entry))?, entry.size)));
        let starts: BTreeSet<Address> = explained.iter().map(|&(address, _)| address).collect();
        let sections = self.code.image.sections().iter().filter(|section| section.may_hold_code());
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

    /// Whether `entry` shows a definition of its name that other objects see, and that is not itself an open piece.
    ///
    /// `exported` remembers the symbols of the files without probes.
    fn proves_a_definition(
        &self,
        entry: Entry,
        exported: &mut HashMap<FileNumber, HashSet<&'a [u8]>>,
    ) -> Result<bool, Error> {
        Ok(match (self.owner(entry.file), self.scope(entry.file)) {
            (_, Some(scope)) => self.pieces(scope, entry.name).into_iter().any(|piece| {
                let mut definitions = self.accounts.object(piece.object).definitions_of(piece.piece).iter();
                // LTO makes a prevailing definition local if nothing else refers to it.
                let is_shared = scope == Scope::Lto
                    || definitions
                        .any(|definition| definition.name == entry.name && definition.binding != Binding::Local);
                is_shared && !(self.accounts.ledger.is_open(piece) && self.accounts.has_probes(piece))
            }),
            (Owner::WithoutProbes(objects), _) => {
                let is_new = !exported.contains_key(&entry.file);
                let names = exported.entry(entry.file).or_default();
                for object in objects.iter().filter(|_| is_new) {
                    names.extend(defined_names(object, Locals::Without).at(object.label().as_ref())?);
                }
                names.contains(source_name(entry.name))
            }
            // LTO's objects were not kept, since no bitcode has probes. ld64 credits their symbols to file 0, along with
            // those that it makes itself, so there it counts only if LTO has run.
            (Owner::Lto { .. }, _) => {
                entry.file.0 > 0 || self.owners.iter().skip(1).any(|owner| matches!(owner, Owner::Lto { .. }))
            }
            _ => false,
        })
    }

    /// Places the pieces that only a private label names, for which a linker may write no line.
    fn place_unlisted(&mut self) -> Result<(), Error> {
        let is_unlisted = |&piece: &PieceId| is_private_label(self.accounts.name_of(piece));
        let open: Vec<PieceId> = self.accounts.ledger.open_pieces().filter(is_unlisted).collect();
        let mut sized: HashMap<u64, Vec<(Address, PieceId)>> = HashMap::default();
        for (place, piece) in self.accounts.ledger.placed_pieces().filter(|_| !open.is_empty()) {
            sized.entry(self.accounts.size_of(piece)).or_default().push((place.address, piece));
        }
        for piece in open {
            if let Some(place) = self.place_inside_neighbour(piece) {
                self.accounts.place(piece, place)?;
                continue;
            }
            // lld omits one that it has folded.
            for &(address, twin) in
                sized.get(&self.accounts.size_of(piece)).into_iter().flatten().filter(|_| self.may_fold)
            {
                let code = self.code.at(address);
                if self.accounts.same_sites(piece, twin)
                    && self.accounts.object(piece.object).matches(piece.piece, code)?
                {
                    self.accounts.place(piece, Place { address, size: 0 })?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// The place of a piece, if the linker did not cut it off from the one before.
    fn place_inside_neighbour(&self, piece: PieceId) -> Option<Place> {
        let object = &self.accounts.object(piece.object).object;
        let hidden = &object[piece.piece];
        let earlier =
            (0..piece.piece.0).rev().map(PieceIndex).take_while(|&earlier| object[earlier].section == hidden.section);
        let neighbour =
            earlier.into_iter().find(|&earlier| !self.accounts.ledger.is_open(piece.object.piece(earlier)))?;
        let place = self.accounts.ledger.place(piece.object.piece(neighbour))?;
        let distance = hidden.offset.0 - object[neighbour].offset.0;
        let size = place.size.checked_sub(distance).filter(|&size| size >= hidden.size)?;
        Some(Place { address: place.address + Offset(distance), size })
    }
}
