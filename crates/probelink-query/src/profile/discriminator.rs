//! What LLVM packs into a DWARF discriminator.
//!
//! It holds up to three numbers, the lowest first. A 0 is the one bit 1. Any other has a 0 bit, five bits of its own, and a
//! bit that says whether seven more follow.

/// The symbol of an image whose discriminators are flow-sensitive. A profile takes those as they are.
pub(super) const FLOW_SENSITIVE: &str = "__llvm_fs_discriminator__";

pub(super) struct Discriminator {
    /// Tells apart the blocks of one line.
    pub base: u32,
    /// How many turns of a loop one pass of this code stands for, after unrolling or vectorising.
    pub factor: u32,
}

/// The lowest number, and the bits after it.
fn split(bits: u32) -> (u32, u32) {
    let low = bits >> 1 & 0x1f;
    match bits {
        _ if bits & 1 == 1 => (0, bits >> 1),
        _ if bits & 0x40 == 0 => (low, bits >> 7),
        _ => (low | (bits >> 7 & 0x7f) << 5, bits >> 14),
    }
}

impl Discriminator {
    pub fn decode(bits: u32, is_flow_sensitive: bool) -> Self {
        if is_flow_sensitive {
            return Self { base: bits, factor: 1 };
        }
        let (base, rest) = split(bits);
        Self { base, factor: split(rest).0.max(1) }
    }
}

/// Whether `bits` are the pseudo probe of a call. gcc's discriminators are plain numbers, and far smaller.
pub(super) fn is_pseudo_probe(bits: u32) -> bool {
    bits & 7 == 7 && bits > u16::MAX.into()
}
