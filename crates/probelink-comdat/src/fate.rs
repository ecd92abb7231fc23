//! Whether each piece is kept, and why not.

use crate::units::PieceId;

/// What becomes of a piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is in the output.
    Kept,
    /// The host merged it with an identical piece. It takes no space, and its children stay since they still hold true.
    Folded,
    /// Another copy won.
    Lost {
        /// That copy, or the leader of its group.
        winner: PieceId,
    },
    /// The host found it dead.
    Dead,
    /// Its parent was dropped.
    ParentDropped {
        /// That parent.
        parent: PieceId,
    },
    /// It has no leader or owner.
    Orphan,
    /// It is a pseudo-probe descriptor that no live record mentions.
    Unused,
}
