//! What bitcode defines, and what it needs from other objects.

use crate::bitcode::module::{MODULE_FUNCTION, MODULE_VARIABLE, STRINGS_BLOCK, block_kind};
use crate::bitcode::stream::{Block, BlockInfo, Item, damaged};
use crate::bytes::slice;
use crate::error::Result;

/// A name in the table of strings.
struct Span {
    start: u64,
    length: u64,
}

/// The functions and variables that the file declares and does not define, as their source spells them.
///
/// It reads the bitcode of LLVM 5 and later, and passes over code and metadata. What only assembly names is missed.
pub fn undefined_names(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    names(bytes, false)
}

/// Like [`undefined_names`], for the functions, variables and aliases that the file defines, static ones included.
pub fn defined_names(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    names(bytes, true)
}

fn names(bytes: &[u8], wants_definitions: bool) -> Result<Vec<&[u8]>> {
    const MODULE_ALIAS: u64 = 14;
    let mut file = Block::file(bytes)?;
    let info = &mut BlockInfo::default();
    let mut spans = Vec::new();
    let mut names = Vec::new();
    while let Some(item) = file.read(info)? {
        let Item::Block(mut block) = item else { continue };
        if block.kind == block_kind::MODULE {
            while let Some(record) = block.next_record(info)? {
                // The fifth operand marks a function as a prototype, and numbers a variable's initial value from 1.
                let &[start, length, _, _, fifth, ..] = &record.operands[..] else { continue };
                let is_definition = match record.code {
                    MODULE_FUNCTION => fifth == 0,
                    MODULE_VARIABLE => fifth != 0,
                    MODULE_ALIAS => true,
                    _ => continue,
                };
                if is_definition == wants_definitions {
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
