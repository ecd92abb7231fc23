//! The encoding of `.BTF`: a header, types as 32-bit words, and strings.
//!
//! A type is three words, its name, `kind << 24 | count`, and a size or another type, and then whatever its kind adds.

use foldhash::HashMap;
use probelink::comdat::pseudo::ByteOrder;

const MAGIC: u16 = 0xeb9f;
const VERSION: u8 = 1;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Int = 1,
    Pointer = 2,
    Array = 3,
    Struct = 4,
    Union = 5,
    Forward = 7,
    Typedef = 8,
    Function = 12,
    Prototype = 13,
    Float = 16,
    Tag = 17,
}

/// A type's number, from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TypeId(pub u32);

pub(super) const VOID: TypeId = TypeId(0);

/// Equal types and equal strings are written once.
#[derive(Default)]
pub(super) struct Writer {
    words: Vec<u32>,
    strings: Vec<u8>,
    type_ids: HashMap<Vec<u32>, TypeId>,
    string_offsets: HashMap<String, u32>,
}

/// Both sections start alike, and go on with the length of the header and then words.
pub(super) fn encode(order: ByteOrder, words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let little = order == ByteOrder::Little;
    let magic = if little { MAGIC.to_le_bytes() } else { MAGIC.to_be_bytes() };
    let words = words.into_iter().flat_map(if little { u32::to_le_bytes } else { u32::to_be_bytes });
    magic.into_iter().chain([VERSION, 0]).chain(words).collect()
}

/// `name` with each character that C does not allow replaced.
pub(super) fn identifier(name: &str) -> String {
    let lead = if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
    format!("{lead}{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

impl Writer {
    pub fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        *self.string_offsets.entry(text.to_owned()).or_insert_with(|| {
            let offset = 1 + self.strings.len() as u32;
            self.strings.extend(text.bytes().filter(|&byte| byte != 0).chain([0]));
            offset
        })
    }

    /// `info` is the count or linkage, with any flag in its top bit.
    pub fn add(&mut self, kind: Kind, name: &str, info: u32, size_or_type: u32, rest: &[u32]) -> TypeId {
        let words = [&[self.string(name), (kind as u32) << 24 | info, size_or_type], rest].concat();
        let next = TypeId(self.type_ids.len() as u32 + 1);
        *self.type_ids.entry(words).or_insert_with_key(|words| {
            self.words.extend(words);
            next
        })
    }

    pub fn finish(self, order: ByteOrder) -> Vec<u8> {
        let types_size = 4 * self.words.len() as u32;
        let header = [24, 0, types_size, types_size, 1 + self.strings.len() as u32];
        [encode(order, header.into_iter().chain(self.words)), vec![0], self.strings].concat()
    }
}
