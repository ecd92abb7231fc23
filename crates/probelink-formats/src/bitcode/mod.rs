//! LLVM bitcode, as far as its metadata goes. It reads that of today's compilers and that of DXIL, which is LLVM 3.7.

mod module;
mod search;
mod stream;
mod symbols;

pub use module::{Linkage, Metadata, MetadataIndex, Module, Value, ValueIndex, block_kind};
pub use search::{Spelling, mentions};
pub use stream::{Block, BlockInfo, Item, Record};
pub use symbols::{defined_names, undefined_names};
