//! What only ELF has: SystemTap notes.

pub(crate) mod folding;
pub(crate) mod joined;
pub(crate) mod notes;
mod notes_by_map;
mod notes_by_symbols;
pub(crate) mod rewrite;
pub(crate) mod site;
