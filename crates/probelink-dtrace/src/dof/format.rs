//! The constants and units of the format.

use std::fmt;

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

pub(crate) const MAGIC: [u8; 4] = *b"\x7fDOF";

/// Little-endian, DOF version 3, DIF version 2.
pub(crate) const VERSIONS: [u8; 3] = [1, 3, 2];

pub(crate) const HEADER_SIZE: usize = 64;

pub(crate) const SECTION_HEADER_SIZE: usize = 32;

pub(crate) const RECORD_SIZE: usize = 48;

pub(crate) const PROVIDER_SIZE: usize = 44;

pub(crate) const RELOCATION_SIZE: usize = 24;

pub(crate) const RELOCATION_HEADER_SIZE: usize = 12;

pub(crate) const SLOT_SIZE: usize = 4;

pub(crate) const LOADABLE: u32 = 1;

/// Section types.
pub(crate) mod kind {
    pub const STRINGS: u32 = 8;
    pub const RELOCATIONS: u32 = 10;
    pub const RELOCATION_HEADER: u32 = 12;
    pub const PROVIDER: u32 = 15;
    pub const PROBES: u32 = 16;
    pub const ARGUMENT_MAP: u32 = 17;
    pub const PROBE_OFFSETS: u32 = 18;
    pub const ENABLED_OFFSETS: u32 = 26;
}
