//! The DTrace Object Format: the table through which the kernel learns where a provider's sites are.
//!
//! A DOF is a 64-byte header, 32-byte section headers, the sections in index order from index 1, and last section 0,
//! the strings. A *record* stands for one probe in one function. It owns a run of *slots*, one per site, and each slot
//! holds the distance from the DOF's first byte to its site, so the table needs no rebasing.
//!
//! | Section | Holds |
//! |---|---|
//! | strings | names and types, never shared |
//! | probes | 48-byte records, by display name, and within a probe the newest function first |
//! | argument map | per probe, the bytes 0 to argc - 1 |
//! | probe offsets, is-enabled offsets | the slots; the second section is left out if empty |
//! | provider | the indexes of the above, the name, and the stability attributes |
//! | relocations, relocation header | one entry per record; the kernel ignores both |

mod build;
mod check;
mod encode;
mod extent;
pub(crate) mod format;
mod instances;
mod outline;
mod read;
mod site;
pub mod sizes;
mod warning;

pub use build::{BuildError, Builder, Built, KnownSymbol};
pub use encode::Encoded;
pub use outline::{Outline, OutlinedDof};
pub use read::{Dof, Provider, Record};
pub use site::{Anchor, Place, SiteIndex};
pub use warning::Warning;

pub use crate::dof::format::{Distance, DofOffset, SIZE_LIMIT};
