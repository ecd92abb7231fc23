//! What has become of every piece that has probes, in any format.
//!
//! A piece is a Mach-O function with its sites and records, or one SystemTap note, or one pseudo-probe record of ELF or
//! PE. It starts open, and only the linker's evidence moves it. Closing fails if a piece is still open, and a plan
//! needs a closed ledger. So what cannot be found is never taken for dead.

use std::fmt;
use std::ops::Deref;

use probelink::{Address, Liveness, Object, ObjectId, Pass, PieceId};

use crate::error::Error;
use crate::warning::Warning;

/// Where the linker says that a function is.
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
    /// Its code is in the image. Mach-O evidence always says where.
    Live(Option<Place>),
    /// Its code is that of a live piece, which stands for both.
    Folded,
    /// Its symbol is at a branch to such code, which `--icf=safe_thunks` leaves where an address matters.
    FoldedBehindThunk,
    /// Another definition of its symbol prevails.
    Overridden,
    /// The linker has left its code out.
    Stripped,
    /// The linker gives no evidence. The piece stays as the linker has left it, and a warning says so.
    Unproven { is_in_image: bool },
}

impl State {
    /// Whether the finished image describes the piece's probes as its own.
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Live(_) | Self::Unproven { is_in_image: true })
    }
}

pub(crate) enum LedgerObject<'r> {
    Input(&'r Object<'r>),
    /// It stands for probes that are known only from the image.
    OfImage(Box<Object<'r>>),
}

impl<'r> LedgerObject<'r> {
    fn get(&self) -> &Object<'r> {
        match self {
            Self::Input(object) => object,
            Self::OfImage(object) => object,
        }
    }
}

#[derive(Default)]
pub(crate) struct Ledger<'r> {
    objects: Vec<LedgerObject<'r>>,
    /// By object and piece. One that is beyond the end is open.
    states: Vec<Vec<State>>,
    /// The pieces that must not stay open. Others have a state too, if it helps to tell these apart.
    with_probes: Vec<PieceId>,
    pub warnings: Vec<Warning>,
}

impl<'r> Ledger<'r> {
    /// The id that the next object gets.
    pub fn next_object(&self) -> ObjectId {
        ObjectId(self.objects.len() as u32)
    }

    pub fn add_object(&mut self, object: LedgerObject<'r>) -> ObjectId {
        let id = self.next_object();
        self.objects.push(object);
        id
    }

    /// Adds a piece with probes. Those that are kept reach the image in this order.
    pub fn add_piece(&mut self, piece: PieceId, state: State) {
        self.with_probes.push(piece);
        self.enter(piece, state);
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object<'r>> + Clone {
        self.objects.iter().map(LedgerObject::get)
    }

    pub fn object(&self, id: ObjectId) -> &Object<'r> {
        self.objects[id.0 as usize].get()
    }

    /// All pieces with probes, whatever their state.
    pub fn pieces(&self) -> &[PieceId] {
        &self.with_probes
    }

    pub fn state(&self, piece: PieceId) -> State {
        let states = self.states.get(piece.object.0 as usize);
        states.and_then(|states| states.get(piece.piece.0 as usize)).map_or(State::Open, |state| *state)
    }

    pub fn count_unproven(&self) -> usize {
        self.with_probes.iter().filter(|&&piece| matches!(self.state(piece), State::Unproven { .. })).count()
    }

    pub fn is_open(&self, piece: PieceId) -> bool {
        self.state(piece) == State::Open
    }

    pub fn place(&self, piece: PieceId) -> Option<Place> {
        if let State::Live(place) = self.state(piece) { place } else { None }
    }

    /// The pieces with probes of which nothing is known yet.
    pub fn open_pieces(&self) -> impl Iterator<Item = PieceId> {
        self.with_probes.iter().copied().filter(|&piece| self.is_open(piece))
    }

    /// The pieces with probes that have a place.
    pub fn placed_pieces(&self) -> impl Iterator<Item = (Place, PieceId)> {
        self.with_probes.iter().filter_map(|&piece| Some((self.place(piece)?, piece)))
    }

    /// Enters evidence, in place of any before it.
    pub fn enter(&mut self, piece: PieceId, state: State) {
        let (object, index) = (piece.object.0 as usize, piece.piece.0 as usize);
        self.states.resize_with(self.states.len().max(object + 1), Vec::new);
        let states = &mut self.states[object];
        states.resize(states.len().max(index + 1), State::Open);
        states[index] = state;
    }

    /// Enters evidence that counts only if there is no other.
    pub fn enter_if_open(&mut self, piece: PieceId, state: State) {
        if self.is_open(piece) {
            self.enter(piece, state);
        }
    }

    /// Puts the pieces with probes in the order of their addresses.
    pub fn sort_by_address(&mut self) {
        let mut pieces = std::mem::take(&mut self.with_probes);
        pieces.sort_by_cached_key(|&piece| self.place(piece).map(|place| place.address));
        self.with_probes = pieces;
    }

    /// Fails if a piece is still open.
    pub fn close(self) -> Result<ClosedLedger<'r>, Error> {
        let Some(open) = self.open_pieces().next() else { return Ok(ClosedLedger(self)) };
        let object = self.object(open.object).name();
        Err(Error::Mismatch(format!("{object}: the linker does not say what became of some of its probes")))
    }
}

/// A ledger in which every piece with probes is accounted for. Only [`Ledger::close`] makes one.
pub(crate) struct ClosedLedger<'r>(Ledger<'r>);

impl<'r> Deref for ClosedLedger<'r> {
    type Target = Ledger<'r>;

    fn deref(&self) -> &Ledger<'r> {
        &self.0
    }
}

impl ClosedLedger<'_> {
    /// The verdicts for `pass`, in which an object may have been replaced by an empty one.
    pub fn liveness(&self, pass: &Pass) -> Liveness {
        let mut liveness = Liveness::none(pass);
        for &piece in self.pieces() {
            match self.state(piece) {
                _ if pass.objects()[piece.object.0 as usize].pieces().is_empty() => {}
                state if state.is_kept() => liveness.keep(piece),
                State::Folded => liveness.fold(piece),
                _ => {}
            }
        }
        liveness
    }
}

/// How many probes of each kind an image has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ProbeCounts {
    pub sites: usize,
    pub notes: usize,
    pub records: usize,
}

impl fmt::Display for ProbeCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} sites, {} notes and {} pseudo-probe records", self.sites, self.notes, self.records)
    }
}

#[cfg(test)]
mod tests {
    use probelink::comdat::{Piece, Section};
    use probelink::{Fate, Options, PieceIndex};

    use super::*;

    fn piece(index: usize) -> PieceId {
        ObjectId(0).piece(PieceIndex(index as u32))
    }

    /// One object of `count` pieces, of which all but the last have probes.
    fn ledger(count: usize) -> Ledger<'static> {
        let mut object = Object::new("a.o", None);
        let section = object.add_section(Section::new(b".text"));
        for _ in 0..count {
            object.add_piece(Piece::new(section, b"code"));
        }
        let mut ledger = Ledger::default();
        ledger.add_object(LedgerObject::OfImage(object.into()));
        for index in 0..count - 1 {
            ledger.add_piece(piece(index), State::Open);
        }
        ledger
    }

    fn live_at(address: u64) -> State {
        State::Live(Some(Place { address: Address(address), size: 4 }))
    }

    #[test]
    fn an_open_piece_with_probes_keeps_it_from_closing() {
        let mut unfinished = ledger(3);
        unfinished.enter(piece(0), State::Stripped);
        assert_eq!(Vec::from_iter(unfinished.open_pieces()), [piece(1)]);
        assert!(matches!(unfinished.close(), Err(Error::Mismatch(message)) if message.starts_with("a.o: ")));
        let mut finished = ledger(2);
        finished.enter(piece(0), State::Stripped);
        assert!(finished.close().is_ok());
    }

    #[test]
    fn weaker_evidence_does_not_replace_a_place() {
        let mut ledger = ledger(2);
        ledger.enter(piece(0), live_at(16));
        ledger.enter_if_open(piece(0), State::Stripped);
        assert_eq!(ledger.state(piece(0)), live_at(16));
    }

    #[test]
    fn each_state_has_its_fate_in_the_plan() {
        let fates = [
            (live_at(32), Fate::Kept),
            (live_at(16), Fate::Kept),
            (State::Folded, Fate::Folded),
            (State::FoldedBehindThunk, Fate::Dead),
            (State::Overridden, Fate::Dead),
            (State::Stripped, Fate::Dead),
            (State::Unproven { is_in_image: true }, Fate::Kept),
            (State::Unproven { is_in_image: false }, Fate::Dead),
        ];
        let mut ledger = ledger(fates.len() + 1);
        for (index, (state, _)) in fates.iter().enumerate() {
            ledger.enter(piece(index), *state);
        }
        ledger.sort_by_address();
        let ledger = ledger.close().unwrap();
        assert_eq!(ledger.pieces()[6..], [1, 0].map(piece));
        let pass = Pass::new(ledger.objects(), Options::default()).unwrap();
        let plan = pass.plan(&ledger.liveness(&pass)).unwrap();
        for (index, (state, fate)) in fates.iter().enumerate() {
            assert_eq!(plan.fates()[piece(index)], *fate, "{state:?}");
        }
    }
}
