//! Edits to a linked ELF image. The `object` crate reads ELF.

mod editor;
mod headers;
mod segments;

pub use editor::ImageEditor;
