//! Edits to a linked ELF image. The `object` crate reads ELF.

pub(crate) mod editor;
pub(crate) mod headers;
mod segments;

pub use editor::ImageEditor;

#[allow(deprecated)]
pub use crate::deprecated::elf::{Elf, SectionHeader, Symbol, constants};
