//! COMDAT selection, association and layout for any object format, and LLVM's [`pseudo`]-probe streams.
//!
//! A reader describes each object as an [`Input`] made of [`Piece`]s. [`select`] picks one copy of each [`Group`],
//! [`Selected::resolve`] adds what the host knows to be dead and lets children follow their parents, and
//! [`Fates::layout`] gives each kept piece an output section and an offset. All three run on one thread, in link order.

mod error;
mod fate;
mod input;
mod layout;
mod per_piece;
pub mod pseudo;
mod resolve;
mod select;
mod units;

pub use error::{Error, Rule};
pub use fate::Fate;
pub use input::{Group, Input, Key, Membership, OutputName, Piece, Section, Selection};
pub use layout::{Layout, OutputIndex, OutputSection, Place};
pub use per_piece::PerPiece;
pub use resolve::Fates;
pub use select::{Rules, Selected, select};
pub use units::{Address, Alignment, GroupIndex, ObjectId, Offset, PieceId, PieceIndex, SectionIndex};
