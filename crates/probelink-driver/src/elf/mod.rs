//! What only ELF has: SystemTap notes, and the layout that tracers need.

pub(crate) mod folding;
mod note_sections;
pub(crate) mod notes;
mod notes_by_map;
mod notes_by_symbols;
pub(crate) mod rewrite;
mod site;
mod tracers;
