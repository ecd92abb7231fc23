//! Little-endian Mach-O files: a view that parses only the load commands, and edits to objects and images.
//!
//! A file is a header, load commands, the sections' bytes, and then tables that the commands point to by file offset:
//! relocations, symbols, strings, dyld's data and last the code signature.

mod cpu;
#[cfg(feature = "images")]
mod debug_map;
#[cfg(feature = "images")]
mod edit;
mod fields;
mod generate;
#[cfg(feature = "images")]
mod hollow;
mod rewrite;
#[cfg(feature = "images")]
mod signature;
mod view;

pub use crate::Edits;
pub use cpu::Cpu;
#[cfg(feature = "images")]
pub use edit::{ImageEditor, SectionUpdate, WrittenSection};
pub use generate::{NewSection, NewSymbol, generate_object, generate_object_in};
pub use goblin::mach::constants::{S_ATTR_DEBUG, S_ATTR_NO_DEAD_STRIP, S_DTRACE_DOF, S_ZEROFILL};
#[cfg(feature = "images")]
pub use hollow::fill_out;
pub use rewrite::{ObjectRewrite, RelocationChange};
#[cfg(feature = "images")]
pub use signature::{Written, signature_problem};
pub use view::{MachO, Relocation, Section, Segment, Symbol, SymbolIndex};

/// The flags of a section that holds only instructions.
pub const CODE_FLAGS: u32 = {
    use goblin::mach::constants::{S_ATTR_PURE_INSTRUCTIONS, S_ATTR_SOME_INSTRUCTIONS};
    S_ATTR_PURE_INSTRUCTIONS | S_ATTR_SOME_INSTRUCTIONS
};
