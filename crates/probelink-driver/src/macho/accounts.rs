//! Mach-O's part of the ledger: functions with their sites, checked against the code of the image.
//!
//! Evidence makes a function live, stripped or overridden. Closing finds those that are folded, and fails if the image
//! does not hold the sites of a live one.

use foldhash::HashMap;
use probelink::arch::{ArchHandler, Flow};
use probelink::{Address, ObjectId, PieceId, Site};
use probelink_formats::macho::MachO;
use rayon::prelude::*;

use crate::error::Error;
use crate::inputs::store::InputObject;
use crate::ledger::{ClosedLedger, Ledger, LedgerObject, Place, State};
use crate::macho::object::IndexedObject;

/// What a linker leaves at a site.
pub(crate) enum SiteForm<'s> {
    /// The no-op, over the last bytes of the branch.
    NoOp,
    /// The no-op where the site is a plain call. What becomes of any other is not known, and the driver writes over it.
    NoOpAtCalls,
    /// Nothing is known, and the driver writes over every site.
    Anything,
    /// The branch, to the stub of its symbol.
    BranchTo(HashMap<&'s [u8], Address>),
}

impl SiteForm<'_> {
    /// `code` is the image's, from the start of the site's function at `function`.
    pub fn holds(&self, handler: &dyn ArchHandler, site: &Site, function: Address, code: &[u8]) -> bool {
        let Some(found) = code.get(site.branch.start.0 as usize..).and_then(|rest| rest.get(..site.branch.code.len()))
        else {
            return false;
        };
        match self {
            Self::Anything => true,
            Self::NoOpAtCalls if site.branch.flow != Flow::Call => true,
            Self::NoOp | Self::NoOpAtCalls => {
                let no_op = handler.no_op(site.branch.mode, site.symbol.kind());
                no_op.starts(&found[found.len().saturating_sub(no_op.len())..])
            }
            Self::BranchTo(stubs) => stubs.get(site.symbol.as_str().as_bytes()).is_some_and(|&stub| {
                handler.redirect(&site.branch, function + site.branch.start, stub).is_ok_and(|branch| *found == *branch)
            }),
        }
    }
}

/// The image of a link, as evidence.
pub(crate) struct LinkedCode<'l> {
    pub image: &'l MachO<'l>,
    pub form: SiteForm<'l>,
}

impl LinkedCode<'_> {
    /// From `address` to the end of its section; nothing if no section is there.
    pub fn at(&self, address: Address) -> &[u8] {
        self.image.code_at(address).map_or(&[], |(_, code)| code)
    }
}

pub(crate) struct Accounts<'a> {
    pub ledger: Ledger<'a>,
    /// The objects of the ledger.
    objects: Vec<&'a IndexedObject<'a>>,
}

impl<'a> Accounts<'a> {
    /// `inputs` are in link order.
    pub fn open(inputs: &[&'a InputObject<'a>]) -> Result<Self, Error> {
        let objects: Vec<_> = inputs.par_iter().map(|input| input.macho()).collect();
        let objects = objects.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut ledger = Ledger::default();
        for indexed in &objects {
            let id = ledger.add_object(LedgerObject::Input(&indexed.object));
            for piece in indexed.pieces().filter(|&piece| indexed.has_probes(piece)) {
                ledger.add_piece(id.piece(piece), State::Open);
            }
        }
        Ok(Self { ledger, objects })
    }

    pub fn object(&self, id: ObjectId) -> &'a IndexedObject<'a> {
        self.objects[id.0 as usize]
    }

    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, &'a IndexedObject<'a>)> {
        (0..).map(ObjectId).zip(self.objects.iter().copied())
    }

    pub fn has_probes(&self, piece: PieceId) -> bool {
        self.object(piece.object).has_probes(piece.piece)
    }

    pub fn size_of(&self, piece: PieceId) -> u64 {
        self.object(piece.object).object[piece.piece].size
    }

    pub fn name_of(&self, piece: PieceId) -> &'a [u8] {
        self.object(piece.object).name_of(piece.piece)
    }

    pub fn sites_of(&self, piece: PieceId) -> impl ExactSizeIterator<Item = &'a Site<'a>> + use<'a> {
        self.object(piece.object).sites_of(piece.piece)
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
    pub fn missing_site(&self, piece: PieceId, address: Address, code: &LinkedCode) -> Option<&'a Site<'a>> {
        let indexed = self.object(piece.object);
        let bytes = code.at(address);
        let handler = indexed.object.handler();
        indexed
            .sites_of(piece.piece)
            .find(|site| !handler.is_some_and(|handler| code.form.holds(handler, site, address, bytes)))
    }

    /// Whether the image has the size, the code and the sites of `piece` at `place`.
    pub fn has_its_code(&self, piece: PieceId, place: Place, code: &LinkedCode) -> Result<bool, Error> {
        let has_its_size = place.size == 0 || place.size == self.size_of(piece);
        Ok(has_its_size
            && self.missing_site(piece, place.address, code).is_none()
            && self.object(piece.object).matches(piece.piece, code.at(place.address))?)
    }

    pub fn unaccounted(&self, piece: PieceId, reason: impl Into<String>) -> Error {
        let object = self.object(piece.object).object.name().to_owned();
        Error::Unaccounted { object, function: self.name_of(piece).escape_ascii().to_string(), reason: reason.into() }
    }

    /// A piece may be placed once for each of its names.
    pub fn place(&mut self, piece: PieceId, mut place: Place) -> Result<(), Error> {
        match self.ledger.place(piece) {
            Some(old) if old.address == place.address => place.size = place.size.max(old.size),
            Some(old) if self.has_probes(piece) => {
                let reason = format!("the linker gives it two addresses, {} and {}", old.address, place.address);
                return Err(self.unaccounted(piece, reason));
            }
            _ => {}
        }
        self.ledger.enter(piece, State::Live(Some(place)));
        Ok(())
    }

    /// `explain` makes the error for a piece that is still open.
    pub fn close(
        mut self,
        code: &LinkedCode,
        explain: impl FnOnce(&Self, PieceId) -> Error,
    ) -> Result<ClosedLedger<'a>, Error> {
        if let Some(piece) = self.ledger.open_pieces().next() {
            return Err(explain(&self, piece));
        }
        self.ledger.sort_by_address();
        let placed: Vec<(Place, PieceId)> = self.ledger.placed_pieces().collect();
        for sharing in placed.chunk_by(|a, b| a.0.address == b.0.address).filter(|sharing| sharing.len() > 1) {
            self.fold(sharing)?;
        }
        let is_suspect = |&&(place, piece): &&(Place, PieceId)| {
            self.ledger.state(piece).is_kept()
                && (place.size < self.size_of(piece) || self.missing_site(piece, place.address, code).is_some())
        };
        let suspects: Vec<_> = placed.par_iter().with_min_len(4096).filter(is_suspect).collect();
        for &(place, piece) in suspects {
            if self.is_thunk(piece, place, &placed, code) {
                self.ledger.enter(piece, State::FoldedBehindThunk);
            } else if let Some(site) = self.missing_site(piece, place.address, code) {
                let object = self.object(piece.object).object.name();
                let name = format!("{object}: {}+{}", site.function.escape_ascii(), site.branch.start);
                let address = place.address + site.branch.start;
                return Err(Error::Mismatch(format!(
                    "{name}: the image holds other code at {address}, where the site should be"
                )));
            }
        }
        self.ledger.close()
    }

    /// Of the pieces at one address, the linker kept the one to which it gives a size, and folded the others into it.
    fn fold(&mut self, sharing: &[(Place, PieceId)]) -> Result<(), Error> {
        let &(_, kept) = sharing.iter().find(|(place, _)| place.size > 0).unwrap_or(&sharing[0]);
        for &(place, piece) in sharing.iter().filter(|&&(_, piece)| piece != kept) {
            if place.size > 0 || !self.same_sites(piece, kept) {
                let other = self.name_of(kept).escape_ascii();
                let reason = format!("the linker puts it at {}, over the other code of {other}", place.address);
                return Err(self.unaccounted(piece, reason));
            }
            self.ledger.enter(piece, State::Folded);
        }
        Ok(())
    }

    /// Whether all that the image has of `piece` is a branch to code with the same sites. `placed` is by address.
    fn is_thunk(&self, piece: PieceId, place: Place, placed: &[(Place, PieceId)], code: &LinkedCode) -> bool {
        /// The longest branch, which is x86's.
        const MAX_SIZE: u64 = 5;
        let bytes = code.at(place.address).get(..place.size as usize).filter(|_| place.size <= MAX_SIZE);
        let mut destination = None;
        if let (Some(bytes), Some(handler)) = (bytes, self.object(piece.object).object.handler()) {
            handler.find_branches(bytes, place.address, &mut |_, to| destination = Some(to));
        }
        match destination.map(|to| placed.binary_search_by_key(&to, |(place, _)| place.address)) {
            Some(Ok(index)) => self.same_sites(piece, placed[index].1),
            Some(Err(_)) => self.sites_of(piece).len() == 0,
            None => false,
        }
    }
}
