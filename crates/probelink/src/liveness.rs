//! What only the host linker knows: which code survives, and in which order.

use probelink_comdat::{Fate, PerPiece, PieceId};

use crate::Pass;

/// The host's verdict on each piece. DTrace sites and pseudo-probe records both follow it.
///
/// Children, COMDAT losers and descriptors need no verdict. A piece of another link is ignored.
#[derive(Debug, Clone)]
pub struct Liveness {
    /// With each fate, the position in the output.
    verdicts: PerPiece<(Fate, u32)>,
    kept: u32,
}

impl Liveness {
    /// Everything is live, in link order.
    pub fn all(pass: &Pass) -> Self {
        Self { verdicts: PerPiece::new(pass.objects(), (Fate::Kept, 0)), kept: 0 }
    }

    /// Everything is dead until it is kept.
    pub fn none(pass: &Pass) -> Self {
        Self { verdicts: PerPiece::new(pass.objects(), (Fate::Dead, 0)), kept: 0 }
    }

    fn set(&mut self, piece: PieceId, fate: Fate) {
        if self.verdicts.get(piece).is_some() {
            self.verdicts[piece] = (fate, self.kept);
        }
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
