//! What only the host linker knows: which code survives, and in which order.

use foldhash::HashMap;
use probelink_comdat::{Fate, ObjectId, PerPiece, PieceId, PieceIndex};

use crate::error::Error;
use crate::object::{Binding, Definition};
use crate::pass::Pass;

/// The host's verdict on each piece. DTrace sites and pseudo-probe records both follow it.
///
/// Children, COMDAT losers and descriptors need no verdict. A piece of another link makes the plan fail.
#[derive(Debug, Clone)]
pub struct Liveness {
    /// With each fate, the position in the output.
    verdicts: PerPiece<(Fate, u32)>,
    kept: u32,
    /// The first piece that got a verdict and does not exist.
    foreign: Option<PieceId>,
}

impl Liveness {
    /// Everything is live, in link order.
    pub fn all(pass: &Pass) -> Self {
        Self { verdicts: PerPiece::new(pass.objects(), (Fate::Kept, 0)), kept: 0, foreign: None }
    }

    /// Everything is dead until it is kept.
    pub fn none(pass: &Pass) -> Self {
        Self { verdicts: PerPiece::new(pass.objects(), (Fate::Dead, 0)), kept: 0, foreign: None }
    }

    fn set(&mut self, piece: PieceId, fate: Fate) {
        if self.verdicts.get(piece).is_some() {
            self.verdicts[piece] = (fate, self.kept);
        } else {
            self.foreign.get_or_insert(piece);
        }
    }

    /// Refuses verdicts that were given for other objects than those of `pass`.
    pub(crate) fn check(&self, pass: &Pass) -> Result<(), Error> {
        if let Some(piece) = self.foreign {
            return Err(Error::ForeignPiece(piece));
        }
        for (id, object) in (0..).map(ObjectId).zip(pass.objects()) {
            let count = object.pieces().len() as u32;
            let beyond = id.piece(PieceIndex(count));
            if self.verdicts.get(beyond).is_some() {
                return Err(Error::ForeignPiece(beyond));
            }
            let last = id.piece(PieceIndex(count.saturating_sub(1)));
            if count > 0 && self.verdicts.get(last).is_none() {
                return Err(Error::ForeignPiece(last));
            }
        }
        Ok(())
    }

    /// `piece` is live. Any order gives a valid DOF; keeping pieces in output order gives Apple's bytes.
    pub fn keep(&mut self, piece: PieceId) {
        self.kept = self.kept.saturating_add(1);
        self.set(piece, Fate::Kept);
    }

    /// `piece` is dead.
    pub fn discard(&mut self, piece: PieceId) {
        self.set(piece, Fate::Dead);
    }

    /// `piece` is a weak definition that lost to `winner`.
    pub fn replace(&mut self, piece: PieceId, winner: PieceId) {
        self.set(piece, Fate::Lost { winner });
    }

    /// `piece` shares the bytes of a kept piece with the same probes, whose sites stand for both.
    pub fn fold(&mut self, piece: PieceId) {
        self.set(piece, Fate::Folded);
    }

    pub(crate) fn verdict(&self, piece: PieceId) -> (Fate, u32) {
        self.verdicts.get(piece).copied().unwrap_or((Fate::Dead, 0))
    }
}

impl Pass<'_, '_> {
    /// Liveness for Mach-O under the usual rule: a strong definition beats a weak one, and else the first wins.
    /// Real linkers sometimes choose otherwise, so a host that resolves symbols itself must tell what it chose.
    pub fn resolve_weak_definitions(&self) -> Liveness {
        let definitions = || {
            let objects = self.objects().iter().enumerate();
            objects.flat_map(|(index, object)| {
                object.definitions().iter().map(move |d| (ObjectId(index as u32).piece(d.piece), d))
            })
        };
        let with = |binding| definitions().filter(move |(_, definition)| definition.binding == binding);
        // Only the names that have a weak definition are in doubt.
        let mut winners: HashMap<&[u8], (PieceId, Binding)> = HashMap::default();
        for (piece, definition) in with(Binding::Weak) {
            winners.entry(definition.name).or_insert((piece, Binding::Weak));
        }
        for (piece, definition) in with(Binding::Global) {
            if let Some(winner @ (_, Binding::Weak)) = winners.get_mut(definition.name) {
                *winner = (piece, Binding::Global);
            }
        }
        let mut liveness = Liveness::all(self);
        let shared = || {
            let winner = |piece, d: &Definition| if d.binding == Binding::Weak { winners[d.name].0 } else { piece };
            definitions().filter(|(_, d)| d.binding != Binding::Local).map(move |(piece, d)| (piece, winner(piece, d)))
        };
        // A piece stays if any of its names wins.
        let mut needed = PerPiece::new(self.objects(), false);
        for (piece, _) in shared().filter(|(piece, winner)| piece == winner) {
            if needed.get(piece).is_some() {
                needed[piece] = true;
            }
        }
        for (piece, winner) in shared().filter(|(piece, ..)| needed.get(*piece) == Some(&false)) {
            liveness.replace(piece, winner);
        }
        liveness
    }
}
