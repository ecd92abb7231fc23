//! What became of every piece that has probes.
//!
//! A piece starts open. Evidence from the linker makes it placed, stripped or beaten, and closing the ledger finds
//! those that are folded. Closing fails if a piece is still open, or if the image does not hold its sites. `fill`
//! takes only a closed ledger, so a function that cannot be found is never taken for dead.

use foldhash::HashMap;
use probelink::arch::ArchHandler;
use probelink::comdat::PerPiece;
use probelink::{Address, Liveness, Object, ObjectId, Pass, PieceId, Site};
use probelink_formats::macho::MachO;
use rayon::prelude::*;

use super::contents::{Contents, Spot};
use crate::Error;
use crate::inputs::Unit;

/// Where the linker says that a piece is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub address: Address,
    /// Zero for an alias, and for a function that shares the code of another.
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Nothing is known yet.
    Open,
    Placed(Place),
    /// Its symbol is at the code of a placed piece with the same sites.
    Folded,
    /// Its symbol is at a branch to such code, which `--icf=safe_thunks` leaves where an address matters.
    FoldedBehindThunk,
    /// The linker names another definition of its symbol.
    Beaten,
    /// The linker says that it left the piece out.
    Stripped,
}

/// What a linker leaves at a site.
pub(crate) enum SiteForm<'s> {
    /// The no-op, over the last bytes of the branch.
    NoOp,
    /// The branch, to the stub of its symbol.
    BranchTo(HashMap<&'s [u8], Address>),
}

impl SiteForm<'_> {
    /// `code` is the image's, from the start of the site's function at `function`.
    #[inline]
    fn holds(&self, handler: &dyn ArchHandler, site: &Site, spot: Spot, function: Address, code: &[u8]) -> bool {
        let Some(found) = code.get(spot.start as usize..).and_then(|rest| rest.get(..spot.size.into())) else {
            return false;
        };
        match self {
            Self::NoOp => {
                let no_op = handler.no_op(spot.mode, spot.kind);
                no_op.starts(&found[found.len().saturating_sub(no_op.len())..])
            }
            Self::BranchTo(stubs) => stubs.get(site.symbol.as_str().as_bytes()).is_some_and(|&stub| {
                handler.redirect(&site.branch, function + site.branch.start, stub).is_ok_and(|branch| *found == *branch)
            }),
        }
    }
}

/// The image of a link, as evidence.
pub(crate) struct Linked<'l> {
    pub image: &'l MachO<'l>,
    pub form: SiteForm<'l>,
}

impl Linked<'_> {
    /// From `address` to the end of its section; nothing if no section is there.
    pub fn code_at(&self, address: Address) -> &[u8] {
        self.image.code_at(address).map_or(&[], |(_, code)| code)
    }
}

pub(crate) struct Ledger<'i, 'a> {
    units: Vec<&'i Unit<'a>>,
    contents: Vec<&'i Contents<'a>>,
    states: PerPiece<State>,
    /// The pieces with probes that were placed, with their addresses.
    placed: Vec<(Address, PieceId)>,
    /// How many pieces have probes.
    count: usize,
}

impl<'i, 'a> Ledger<'i, 'a> {
    /// An `ObjectId` is a position in `units`, which are in link order.
    pub fn open(units: Vec<&'i Unit<'a>>) -> Result<Self, Error> {
        let contents: Vec<_> = units.par_iter().map(|unit| unit.contents()).collect();
        let contents = contents.into_iter().collect::<Result<Vec<_>, _>>()?;
        let objects: Vec<&Object> = contents.iter().map(|contents| &contents.object).collect();
        let count = contents.iter().map(|contents| contents.count_with_probes).sum();
        Ok(Self {
            states: PerPiece::new(&objects, State::Open),
            units,
            contents,
            placed: Vec::with_capacity(count),
            count,
        })
    }

    pub fn contents(&self, object: ObjectId) -> &'i Contents<'a> {
        self.contents[object.0 as usize]
    }

    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, &'i Contents<'a>)> {
        (0..).map(ObjectId).zip(self.contents.iter().copied())
    }

    pub fn state(&self, piece: PieceId) -> State {
        self.states[piece]
    }

    pub fn is_open(&self, piece: PieceId) -> bool {
        self.states[piece] == State::Open
    }

    pub fn has_probes(&self, piece: PieceId) -> bool {
        self.contents(piece.object).has_probes(piece.piece)
    }

    pub fn size_of(&self, piece: PieceId) -> u64 {
        self.contents(piece.object).object[piece.piece].size
    }

    pub fn sites_of(&self, piece: PieceId) -> impl ExactSizeIterator<Item = &'i Site<'a>> + use<'i, 'a> {
        self.contents(piece.object).sites_of(piece.piece)
    }

    /// The pieces with probes of which nothing is known yet.
    pub fn open_pieces(&self) -> Vec<PieceId> {
        let all = self.objects().flat_map(|(id, contents)| contents.pieces().map(move |piece| id.piece(piece)));
        all.filter(|&piece| self.is_open(piece) && self.has_probes(piece)).collect()
    }

    /// Quick in the usual case, in which all were placed.
    pub fn has_open_pieces(&self) -> bool {
        self.placed.len() < self.count && !self.open_pieces().is_empty()
    }

    pub fn placed_pieces(&self) -> impl Iterator<Item = (Address, PieceId)> {
        self.placed.iter().copied()
    }

    /// Whether two pieces have the same probes at the same offsets.
    pub fn same_sites(&self, first: PieceId, second: PieceId) -> bool {
        let sites = |piece| {
            let mut sites: Vec<_> =
                self.sites_of(piece).map(|site| (site.branch.start, site.symbol.as_str())).collect();
            sites.sort_unstable();
            sites
        };
        sites(first) == sites(second)
    }

    /// A site of `piece` that the image does not hold, if the piece is at `address`.
    pub fn missing_site(&self, piece: PieceId, address: Address, linked: &Linked) -> Option<&'i Site<'a>> {
        let contents = self.contents(piece.object);
        let code = linked.code_at(address);
        let holds = |&(site, spot): &(&Site, Spot)| {
            contents.object.handler().is_some_and(|handler| linked.form.holds(handler, site, spot, address, code))
        };
        contents.spots_of(piece.piece).find(|found| !holds(found)).map(|(site, _)| site)
    }

    pub fn unaccounted(&self, piece: PieceId, reason: impl Into<String>) -> Error {
        let contents = self.contents(piece.object);
        let function = contents.name_of(piece.piece).escape_ascii().to_string();
        Error::Unaccounted { object: contents.object.name().to_owned(), function, reason: reason.into() }
    }

    /// A piece may be placed once for each of its names.
    pub fn place(&mut self, piece: PieceId, place: Place) -> Result<(), Error> {
        match self.states[piece] {
            State::Placed(old) if old.address == place.address => {
                self.states[piece] = State::Placed(Place { size: old.size.max(place.size), ..old });
            }
            State::Placed(old) if self.has_probes(piece) => {
                let reason = format!("the linker gives it two addresses, {} and {}", old.address, place.address);
                return Err(self.unaccounted(piece, reason));
            }
            _ => {
                self.states[piece] = State::Placed(place);
                if self.has_probes(piece) {
                    self.placed.push((place.address, piece));
                }
            }
        }
        Ok(())
    }

    pub fn strip(&mut self, piece: PieceId) {
        if self.is_open(piece) {
            self.states[piece] = State::Stripped;
        }
    }

    pub fn beat(&mut self, piece: PieceId) {
        if self.is_open(piece) {
            self.states[piece] = State::Beaten;
        }
    }

    /// `explain` makes the error for a piece that is still open.
    pub fn close(
        mut self,
        linked: &Linked,
        explain: impl FnOnce(&Self, PieceId) -> Error,
    ) -> Result<Closed<'i, 'a>, Error> {
        if self.has_open_pieces() {
            return Err(explain(&self, self.open_pieces()[0]));
        }
        let mut kept = std::mem::take(&mut self.placed);
        kept.sort_by_key(|&(address, _)| address);
        let mut folded = Vec::new();
        for sharing in kept.chunk_by(|a, b| a.0 == b.0).filter(|sharing| sharing.len() > 1) {
            folded.extend(self.fold(sharing)?);
        }
        if !folded.is_empty() {
            kept.retain(|&(_, piece)| self.states[piece] != State::Folded);
        }
        let is_suspect = |&&(address, piece): &&(Address, PieceId)| {
            self.stated_size(piece) < self.size_of(piece) || self.missing_site(piece, address, linked).is_some()
        };
        let suspects: Vec<_> = kept.par_iter().with_min_len(4096).filter(is_suspect).copied().collect();
        let has_suspects = !suspects.is_empty();
        for (address, piece) in suspects {
            if self.is_thunk(piece, address, &kept, linked) {
                self.states[piece] = State::FoldedBehindThunk;
            } else if let Some(site) = self.missing_site(piece, address, linked) {
                let object = self.contents(piece.object).object.name();
                let place = format!("{object}: {}+{}", site.function.escape_ascii(), site.branch.start);
                let address = address + site.branch.start;
                return Err(Error::Mismatch(format!(
                    "{place}: the image holds other code at {address}, where the site should be"
                )));
            }
        }
        if has_suspects {
            kept.retain(|&(_, piece)| self.states[piece] != State::FoldedBehindThunk);
        }
        let kept = kept.into_iter().map(|(_, piece)| piece).collect();
        Ok(Closed { ledger: self, kept, folded, sites_are_no_ops: matches!(linked.form, SiteForm::NoOp) })
    }

    fn stated_size(&self, piece: PieceId) -> u64 {
        if let State::Placed(place) = self.states[piece] { place.size } else { 0 }
    }

    /// Of the pieces at one address, the linker kept the one to which it gives a size, and folded the others into it.
    /// Returns those.
    fn fold(&mut self, sharing: &[(Address, PieceId)]) -> Result<Vec<PieceId>, Error> {
        let sized = sharing.iter().find(|&&(_, piece)| self.stated_size(piece) > 0);
        let &(address, kept) = sized.unwrap_or(&sharing[0]);
        let others: Vec<PieceId> = sharing.iter().map(|&(_, piece)| piece).filter(|&piece| piece != kept).collect();
        for &piece in &others {
            if self.stated_size(piece) > 0 || !self.same_sites(piece, kept) {
                let other = self.contents(kept.object).name_of(kept.piece).escape_ascii();
                return Err(
                    self.unaccounted(piece, format!("the linker puts it at {address}, over the other code of {other}"))
                );
            }
            self.states[piece] = State::Folded;
        }
        Ok(others)
    }

    /// Whether all that the image has of `piece` is a branch to code with the same sites. `kept` is by address.
    fn is_thunk(&self, piece: PieceId, address: Address, kept: &[(Address, PieceId)], linked: &Linked) -> bool {
        /// The longest branch, which is x86's.
        const MAX_SIZE: u64 = 5;
        let size = self.stated_size(piece);
        let code = linked.code_at(address).get(..size as usize).filter(|_| size <= MAX_SIZE);
        let mut destination = None;
        if let (Some(code), Some(handler)) = (code, self.contents(piece.object).object.handler()) {
            handler.find_branches(code, address, &mut |_, to| destination = Some(to));
        }
        match destination.map(|to| kept.binary_search_by_key(&to, |&(address, _)| address)) {
            Some(Ok(index)) => self.same_sites(piece, kept[index].1),
            Some(Err(_)) => self.sites_of(piece).len() == 0,
            None => false,
        }
    }
}

/// A ledger in which every piece with probes is accounted for. Only [`Ledger::close`] makes one.
pub(crate) struct Closed<'i, 'a> {
    ledger: Ledger<'i, 'a>,
    /// By address.
    kept: Vec<PieceId>,
    folded: Vec<PieceId>,
    sites_are_no_ops: bool,
}

impl<'i, 'a> Closed<'i, 'a> {
    pub fn units(&self) -> &[&'i Unit<'a>] {
        &self.ledger.units
    }

    pub fn objects(&self) -> Vec<&'i Object<'a>> {
        self.ledger.contents.iter().map(|contents| &contents.object).collect()
    }

    pub fn has_probes(&self) -> bool {
        self.units().iter().any(|unit| unit.has_probes())
    }

    /// Whether the linker has written the no-op of each plain call.
    pub fn sites_are_no_ops(&self) -> bool {
        self.sites_are_no_ops
    }

    /// The pieces with probes that have code of their own in the image, by address.
    pub fn kept(&self) -> &[PieceId] {
        &self.kept
    }

    pub fn site_count(&self) -> usize {
        self.kept.par_iter().with_min_len(4096).map(|&piece| self.ledger.sites_of(piece).len()).sum()
    }

    pub fn address(&self, piece: PieceId) -> Option<Address> {
        if let State::Placed(place) = self.ledger.states[piece] { Some(place.address) } else { None }
    }

    /// The verdicts for `pass`, in which an object may have been replaced by an empty one.
    pub fn liveness(&self, pass: &Pass) -> Liveness {
        let exists = |piece: &&PieceId| !pass.objects()[piece.object.0 as usize].pieces().is_empty();
        let mut liveness = Liveness::none(pass);
        for &piece in self.kept.iter().filter(exists) {
            liveness.keep(piece);
        }
        for &piece in self.folded.iter().filter(exists) {
            liveness.fold(piece);
        }
        liveness
    }
}
