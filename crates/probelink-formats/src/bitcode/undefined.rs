//! What bitcode needs from other objects.

use super::module::{MODULE_FUNCTION, MODULE_VARIABLE, STRINGS_BLOCK};
use super::stream::damaged;
use super::{Block, BlockInfo, Item, block_kind};
use crate::{Result, slice};

/// A name in the table of strings.
struct Span {
    start: u64,
    length: u64,
}

/// The functions and variables that the file declares and does not define, as their source spells them.
///
/// It reads the bitcode of LLVM 5 and later, and passes over code and metadata. What only assembly names is missed.
pub fn undefined_names(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let mut file = Block::file(bytes)?;
    let info = &mut BlockInfo::default();
    let mut spans = Vec::new();
    let mut names = Vec::new();
    while let Some(item) = file.read(info)? {
        let Item::Block(mut block) = item else { continue };
        if block.kind == block_kind::MODULE {
            while let Some(record) = block.next_record(info)? {
                // The fifth operand marks a function as a prototype, and numbers a variable's initial value from 1.
                if let (MODULE_FUNCTION, &[start, length, _, _, 1, ..])
                | (MODULE_VARIABLE, &[start, length, _, _, 0, ..]) = (record.code, &record.operands[..])
                {
                    spans.push(Span { start, length });
                }
            }
        } else if block.kind == STRINGS_BLOCK
            && let Some(record) = block.next_record(info)?
        {
            for Span { start, length } in spans.drain(..) {
                names.push(slice(record.blob, start, length, "a name in the bitcode")?);
            }
        }
    }
    if spans.is_empty() { Ok(names) } else { Err(damaged("it has no table of strings")) }
}
