#![doc = include_str!("../README.md")]

mod apply;
pub mod arch;
mod error;
mod liveness;
mod object;
mod pass;
mod plan;
mod read;
mod repair;

pub use apply::apply;
pub use error::{Error, HashConflict, Warning};
pub use liveness::Liveness;
pub use object::{Binding, Definition, Object, Site};
pub use pass::{Options, Pass};
pub use plan::{
    Estimate, GeneratedIndex, GeneratedKind, GeneratedSection, Output, Patch, Placed, Plan, Streams, THUNK_SECTION,
    thunk_origin,
};
pub use probelink_comdat::{self as comdat, Address, Fate, ObjectId, Offset, PieceId, PieceIndex};
pub use probelink_dtrace::{self as dtrace, SiteKind};
pub use read::{Probes, Reader, section_names};
pub use repair::{Repair, repair};
