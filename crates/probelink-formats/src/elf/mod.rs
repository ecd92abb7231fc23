//! Edits to a linked ELF image. The `object` crate reads ELF.

mod editor;
mod headers;
mod loaded;
mod segments;

pub use editor::ImageEditor;
pub use loaded::require_same_program;
