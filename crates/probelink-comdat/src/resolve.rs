//! From selection to the final fates: the host's verdicts, and children that follow their parents.

use std::ops::Deref;

use crate::fate::Fate;
use crate::per_piece::PerPiece;
use crate::select::Selected;
use crate::units::PieceId;

/// The final fate of every piece.
#[derive(Debug, Clone)]
pub struct Fates(pub(crate) Selected);

impl Selected {
    pub(crate) fn follow_parents(&mut self) {
        for &(child, parent) in &self.children {
            if self.fates[child] == Fate::Kept && !matches!(self.fates[parent], Fate::Kept | Fate::Folded) {
                self.fates[child] = Fate::ParentDropped { parent };
            }
        }
    }

    /// Asks the host about each piece that survived selection and has no parent. Children follow their parents.
    pub fn resolve(mut self, mut host: impl FnMut(PieceId) -> Fate) -> Fates {
        let mut is_child = self.fates.map(|_| false);
        self.children.iter().for_each(|&(child, _)| is_child[child] = true);
        for (id, _) in is_child.iter().filter(|(_, is_child)| !**is_child) {
            if self.fates[id] == Fate::Kept {
                self.fates[id] = host(id);
            }
        }
        self.follow_parents();
        Fates(self)
    }
}

impl Fates {
    /// Drops the kept ones among `pieces` as [`Fate::Unused`], with their children.
    pub fn drop_unused(&mut self, pieces: impl IntoIterator<Item = PieceId>) {
        for id in pieces {
            if self.0.fates.get(id) == Some(&Fate::Kept) {
                self.0.fates[id] = Fate::Unused;
            }
        }
        self.0.follow_parents();
    }
}

impl Deref for Fates {
    type Target = PerPiece<Fate>;

    fn deref(&self) -> &Self::Target {
        &self.0.fates
    }
}
