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
mod instances;
mod outline;
mod read;
pub mod sizes;

use std::fmt;

pub use build::{Anchor, BuildError, Builder, Built, KnownSymbol, Place, SiteIndex, Warning};
pub use encode::Encoded;
pub use outline::{Outline, OutlinedDof};
pub use read::{Dof, Provider, Record};

/// The kernel drops a DOF of this many bytes or more.
pub const SIZE_LIMIT: usize = 512 * 1024;

/// A position in a DOF, from its first byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DofOffset(pub usize);

impl fmt::LowerHex for DofOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a slot holds: the address stored for a site, less the address of the DOF.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Distance(pub i32);

const MAGIC: [u8; 4] = *b"\x7fDOF";
/// Little-endian, DOF version 3, DIF version 2.
const VERSIONS: [u8; 3] = [1, 3, 2];
const HEADER_SIZE: usize = 64;
const SECTION_HEADER_SIZE: usize = 32;
const RECORD_SIZE: usize = 48;
const PROVIDER_SIZE: usize = 44;
const RELOCATION_SIZE: usize = 24;
const RELOCATION_HEADER_SIZE: usize = 12;
const SLOT_SIZE: usize = 4;
const LOADABLE: u32 = 1;

/// Section types.
mod kind {
    pub const STRINGS: u32 = 8;
    pub const RELOCATIONS: u32 = 10;
    pub const RELOCATION_HEADER: u32 = 12;
    pub const PROVIDER: u32 = 15;
    pub const PROBES: u32 = 16;
    pub const ARGUMENT_MAP: u32 = 17;
    pub const PROBE_OFFSETS: u32 = 18;
    pub const ENABLED_OFFSETS: u32 = 26;
}
