//! Little-endian Mach-O files: a view that parses only the load commands, and edits to objects and images.
//!
//! A file is a header, load commands, the sections' bytes, and then tables that the commands point to by file offset:
//! relocations, symbols, strings, dyld's data and last the code signature.

mod cpu;
#[cfg(feature = "images")]
mod debug_map;
#[cfg(feature = "images")]
pub(crate) mod edit;
pub(crate) mod fields;
mod generate;
mod rewrite;
#[cfg(feature = "images")]
pub(crate) mod signature;
pub(crate) mod view;

pub use cpu::Cpu;
#[cfg(feature = "images")]
pub use edit::{ImageEditor, SectionUpdate};
pub use generate::{NewSection, NewSymbol, generate_object, generate_object_in};
pub use goblin::mach::constants::{S_ATTR_DEBUG, S_ATTR_NO_DEAD_STRIP, S_DTRACE_DOF, S_ZEROFILL};
pub use rewrite::{ObjectRewrite, RelocationChange};
#[cfg(feature = "images")]
pub use signature::signature_problem;
pub use view::{CODE_FLAGS, MachO, Relocation, Section, Segment, Symbol, SymbolIndex};
