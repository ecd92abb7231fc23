//! Looks for a text in bitcode without decoding it.

use memchr::memmem;

/// How bitcode holds a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// Eight bits a letter, from any bit on: the name of a list of metadata.
    Packed,
    /// Twelve bits a letter, from any bit on: assembly text.
    Assembly,
}

/// Whether `bytes` hold `text`, which is ten printable letters or more. Its first and last may go unchecked.
pub fn mentions(bytes: &[u8], text: &str, spelling: Spelling) -> bool {
    let encode = |letter: u8| {
        // As vbr6, a letter is its low five bits with a mark that more follow, and then its high bits.
        let (value, width) = match spelling {
            Spelling::Packed => (u16::from(letter), 8),
            Spelling::Assembly => (u16::from(letter & 0x1f) | 0x20 | u16::from(letter >> 5) << 6, 12),
        };
        (0..width).map(move |bit| (value >> bit & 1) as u8)
    };
    let bits: Vec<u8> = text.bytes().flat_map(encode).collect();
    (0..8).any(|skipped| {
        let whole_bytes = bits[skipped.min(bits.len())..].chunks_exact(8);
        let pattern: Vec<u8> = whole_bytes.map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)).collect();
        memmem::find(bytes, &pattern).is_some()
    })
}
