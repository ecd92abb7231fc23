//! What the phases tell the host.

use std::ffi::c_char;

use probelink::{Fate, ObjectId, PieceId, PieceIndex};
use probelink_fate::*;

/// The piece is in the output. Keeping pieces in output order gives Apple's DOF byte for byte.
pub const PROBELINK_LIVE: u32 = 1;
/// The piece is stripped, or is a weak copy that lost.
pub const PROBELINK_DEAD: u32 = 2;
/// The piece shares the bytes of a live piece with the same probes.
pub const PROBELINK_FOLDED: u32 = 3;

/// Bytes that need not end in NUL.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_bytes {
    /// The first. It is null if there are none.
    pub data: *const u8,
    /// How many there are.
    pub size: usize,
}

impl From<&[u8]> for probelink_bytes {
    fn from(bytes: &[u8]) -> Self {
        if bytes.is_empty() { Self::default() } else { Self { data: bytes.as_ptr(), size: bytes.len() } }
    }
}

/// A piece is what a linker keeps or drops whole: a function or variable in Mach-O, a section in ELF and COFF, or one
/// entry of a pseudo-probe stream.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct probelink_piece_id {
    /// Objects count from 0, in the order in which they were added.
    pub object: u32,
    /// Pieces count from 0 in each object.
    pub piece: u32,
}

impl From<PieceId> for probelink_piece_id {
    fn from(id: PieceId) -> Self {
        Self { object: id.object.0, piece: id.piece.0 }
    }
}

impl From<probelink_piece_id> for PieceId {
    fn from(id: probelink_piece_id) -> Self {
        ObjectId(id.object).piece(PieceIndex(id.piece))
    }
}

/// What becomes of a piece.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum probelink_fate {
    /// It needs space in the output.
    #[default]
    PROBELINK_FATE_KEPT = 0,
    /// It shares the space of another piece.
    PROBELINK_FATE_FOLDED = 1,
    /// Another copy won.
    PROBELINK_FATE_LOST = 2,
    /// It is dead, or belongs to something that is.
    PROBELINK_FATE_DROPPED = 3,
}

impl From<Fate> for probelink_fate {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::Kept => PROBELINK_FATE_KEPT,
            Fate::Folded => PROBELINK_FATE_FOLDED,
            Fate::Lost { .. } => PROBELINK_FATE_LOST,
            _ => PROBELINK_FATE_DROPPED,
        }
    }
}

/// A piece of an object.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_piece {
    /// `sizeof(probelink_piece)`.
    pub size: usize,
    /// A symbol that it defines, if any. One that other objects see is preferred.
    pub symbol: probelink_bytes,
    /// The name of its section.
    pub section_name: probelink_bytes,
    /// Where it starts in that section.
    pub section_offset: u64,
    /// Its bytes, inside those that the host gave. Zero-filled pieces have none.
    pub contents: probelink_bytes,
    /// The space that it takes.
    pub length: u64,
    /// Its alignment in bytes.
    pub alignment: u64,
    /// Before the plan, only what COMDAT selection decided.
    pub fate: probelink_fate,
}

/// A live probe site. The host must not apply its relocation.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_site {
    /// `sizeof(probelink_site)`.
    pub size: usize,
    /// The piece that holds it.
    pub piece: probelink_piece_id,
    /// Where its instruction starts in the piece.
    pub offset: u64,
    /// The DTrace symbol that it names.
    pub symbol: probelink_bytes,
    /// Once the pass has finished, the address of the instruction.
    pub address: u64,
    /// Once the pass has finished, the bytes to write there.
    pub patch: probelink_bytes,
}

/// A section that the host must add to `__TEXT`: a DOF, or thunks, which must be within branch range of the sites.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_section {
    /// `sizeof(probelink_section)`.
    pub size: usize,
    /// Its name.
    pub name: *const c_char,
    /// Its Mach-O type and attributes.
    pub flags: u32,
    /// The space that it takes.
    pub length: u64,
    /// Its alignment in bytes.
    pub alignment: u64,
    /// Once the pass has finished, its bytes.
    pub contents: probelink_bytes,
}

/// What a plan holds.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_plan {
    /// `sizeof(probelink_plan)`.
    pub size: usize,
    /// The number of live sites.
    pub site_count: usize,
    /// The number of sections to add.
    pub section_count: usize,
    /// The pseudo-probe records of live code, in link order. In ELF and COFF they may have relocations.
    pub records: probelink_bytes,
    /// The pseudo-probe descriptors that they need, each once.
    pub descriptors: probelink_bytes,
}
