//! Edits to a linked ELF image. The `object` crate reads ELF.

mod editor;
pub(crate) mod headers;
mod loaded;
mod markers;
mod segments;
mod symbols;
mod writer;

pub use editor::ImageEditor;
