//! Tells apart functions of one name, such as the static ones of an object that `ld -r` made.
//!
//! The linker gives only the name and a place. The evidence for which piece is there is, from strong to weak:
//!
//! 1. A call from a placed function, which names its target in the object and leads to it in the image.
//! 2. The code and the sites at that place.
//! 3. That the others are weak, or that nothing alive refers to them.
//! 4. Their order, which linkers keep. It is enough if none is dead, or if they have the same sites anyway.

use foldhash::{HashMap, HashSet};
use probelink::{Address, ObjectId, PieceId};

use crate::error::Error;
use crate::ledger::{Place, State};
use crate::macho::accounts::{Accounts, LinkedCode};

/// The pieces that have one name, and the places at which the linker has that name.
pub(super) struct SameNameGroup {
    /// In link order.
    pub pieces: Vec<PieceId>,
    /// By address.
    pub places: Vec<Place>,
}

pub(super) struct Resolver<'j, 'a> {
    pub accounts: &'j mut Accounts<'a>,
    pub code: &'j LinkedCode<'j>,
}

impl Resolver<'_, '_> {
    /// Places as many as the evidence allows. The rest stay open.
    pub fn resolve(&mut self, mut groups: Vec<SameNameGroup>) -> Result<(), Error> {
        for group in &mut groups {
            group.pieces.retain(|&piece| self.accounts.ledger.is_open(piece));
        }
        let objects: HashSet<ObjectId> =
            groups.iter().flat_map(|group| &group.pieces).map(|piece| piece.object).collect();
        let all = self.accounts.objects().filter(|(id, _)| objects.contains(id));
        let mut callers: Vec<PieceId> =
            all.flat_map(|(id, object)| object.pieces().map(move |piece| id.piece(piece))).collect();
        let mut referrers: HashMap<PieceId, Vec<PieceId>> = HashMap::default();
        for &id in &objects {
            for reference in self.accounts.object(id).references()? {
                if let Some(to) = reference.to.filter(|&to| to != reference.from) {
                    referrers.entry(id.piece(to)).or_default().push(id.piece(reference.from));
                }
            }
        }
        // Each piece that is placed may have calls that place more.
        loop {
            self.follow_calls(callers, &mut groups)?;
            callers = self.resolve_by_code(&mut groups, &referrers, false)?;
            if callers.is_empty() {
                callers = self.resolve_by_code(&mut groups, &referrers, true)?;
            }
            if callers.is_empty() {
                return Ok(());
            }
        }
    }

    fn follow_calls(&mut self, mut callers: Vec<PieceId>, groups: &mut [SameNameGroup]) -> Result<(), Error> {
        let mut group_of: HashMap<PieceId, usize> = HashMap::default();
        for (index, group) in groups.iter().enumerate() {
            group_of.extend(group.pieces.iter().map(|&piece| (piece, index)));
        }
        // A name has several places at one address if its functions were folded.
        let mut unclaimed: HashMap<(usize, Address), Vec<Place>> = HashMap::default();
        for (index, group) in groups.iter_mut().enumerate() {
            for place in group.places.drain(..).rev() {
                unclaimed.entry((index, place.address)).or_default().push(place);
            }
        }
        while let Some(caller) = callers.pop() {
            for (callee, address) in self.calls_of(caller)? {
                if let Some(&group) = group_of.get(&callee)
                    && self.accounts.ledger.is_open(callee)
                    && let Some(place) = unclaimed.get_mut(&(group, address)).and_then(Vec::pop)
                {
                    self.accounts.place(callee, place)?;
                    callers.push(callee);
                }
            }
        }
        for ((group, _), places) in unclaimed {
            groups[group].places.extend(places);
        }
        for group in groups {
            group.places.sort_by_key(|place| (place.address, std::cmp::Reverse(place.size)));
            group.pieces.retain(|&piece| self.accounts.ledger.is_open(piece));
        }
        Ok(())
    }

    /// The pieces of its own object that a placed piece calls, and where each call leads in the image.
    fn calls_of(&self, caller: PieceId) -> Result<Vec<(PieceId, Address)>, Error> {
        let indexed = self.accounts.object(caller.object);
        let (Some(place), Some(handler)) = (self.accounts.ledger.place(caller), indexed.object.handler()) else {
            return Ok(Vec::new());
        };
        let code = self.code.at(place.address);
        let mut calls = Vec::new();
        for reference in indexed.references_from(caller.piece)? {
            // A call of a weak function leads to whichever copy prevails.
            if let Some(callee) = reference.to.filter(|&callee| !indexed.has_weak_name(callee))
                && let Some(branch) = indexed.branch_at(reference.relocation, code)
                && let Some(address) = handler.destination(&branch, place.address + branch.start)
            {
                calls.push((caller.object.piece(callee), address));
            }
        }
        Ok(calls)
    }

    /// Returns the pieces that it placed. `by_order` allows the weakest evidence.
    fn resolve_by_code(
        &mut self,
        groups: &mut [SameNameGroup],
        referrers: &HashMap<PieceId, Vec<PieceId>>,
        by_order: bool,
    ) -> Result<Vec<PieceId>, Error> {
        let mut placed = Vec::new();
        for group in groups {
            let all_are_live = by_order && group.pieces.len() <= group.places.len();
            // Turned round, so that the likeliest piece can be taken off cheaply.
            group.pieces.reverse();
            let mut left = Vec::new();
            for place in std::mem::take(&mut group.places) {
                let first = if all_are_live { self.first_with_its_code(&group.pieces, place)? } else { None };
                let chosen = match first {
                    Some(index) => Some(index),
                    None => self.choose(&group.pieces, place, referrers, by_order, all_are_live)?,
                };
                let Some(index) = chosen else {
                    left.push(place);
                    continue;
                };
                let piece = group.pieces.remove(index);
                self.accounts.place(piece, place)?;
                placed.push(piece);
            }
            group.places = left;
            group.pieces.reverse();
        }
        Ok(placed)
    }

    /// `pieces` are from last to first.
    fn first_with_its_code(&self, pieces: &[PieceId], place: Place) -> Result<Option<usize>, Error> {
        for (index, &piece) in pieces.iter().enumerate().rev() {
            if self.accounts.has_its_code(piece, place, self.code)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The position in `pieces`, which are from last to first, of the one at `place`.
    fn choose(
        &self,
        pieces: &[PieceId],
        place: Place,
        referrers: &HashMap<PieceId, Vec<PieceId>>,
        by_order: bool,
        all_are_live: bool,
    ) -> Result<Option<usize>, Error> {
        /// With more, comparing each with each would take too long, and only their order is tried.
        const MAX_COMPARED: usize = 256;
        if pieces.len() > MAX_COMPARED && !by_order {
            return Ok(None);
        }
        let mut possible: Vec<usize> = (0..pieces.len())
            .filter(|&index| self.accounts.missing_site(pieces[index], place.address, self.code).is_none())
            .collect();
        let mut narrow = |holds: &dyn Fn(PieceId) -> bool| {
            if possible.iter().any(|&index| holds(pieces[index])) {
                possible.retain(|&index| holds(pieces[index]));
            }
        };
        narrow(&|piece| self.accounts.size_of(piece) == place.size);
        narrow(&|piece| matches!(self.accounts.has_its_code(piece, place, self.code), Ok(true)));
        narrow(&|piece| !self.accounts.object(piece.object).has_weak_name(piece.piece));
        // A function without sites fits wherever one with sites does.
        narrow(&|piece| self.accounts.sites_of(piece).len() > 0);
        let is_alive = |&referrer: &PieceId| self.accounts.ledger.state(referrer) != State::Stripped;
        narrow(&|piece| referrers.get(&piece).is_some_and(|referrers| referrers.iter().any(is_alive)));

        let Some((&first, others)) = possible.split_last() else { return Ok(None) };
        let are_alike = || others.iter().all(|&other| self.accounts.same_sites(pieces[other], pieces[first]));
        Ok((others.is_empty() || by_order && (all_are_live || are_alike())).then_some(first))
    }
}
