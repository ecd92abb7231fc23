//! Fates and sizes, and then, given addresses, patches and section contents.

mod decided;
mod estimate;
mod generated;
mod live;
mod placed;
mod providers;
mod pseudo;
mod thunks;

pub use estimate::Estimate;
pub use generated::{GeneratedIndex, GeneratedKind, GeneratedSection, THUNK_SECTION};
pub use placed::Placed;
pub use pseudo::Streams;
pub use thunks::thunk_origin;

pub use crate::plan::decided::Plan;
pub use crate::plan::placed::{Output, Patch};
