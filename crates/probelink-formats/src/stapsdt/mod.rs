//! SystemTap's probe notes.
//!
//! Each note in `.note.stapsdt` holds three addresses: the probe's `nop`, the section `.stapsdt.base`, and a semaphore,
//! or zero. Three strings follow: the provider, the probe and the arguments. The section is not loaded, so a linker
//! that collects garbage does not follow its relocations.

mod layout;
mod notes;

pub use layout::{BASE, Layout, SEMAPHORES, SharedPage};
pub use notes::{NOTES, Note, Unlinked, of_image, of_object, of_section};
