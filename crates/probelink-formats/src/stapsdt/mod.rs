//! SystemTap's probe notes.
//!
//! Each note in `.note.stapsdt` holds three addresses: the probe's `nop`, the section `.stapsdt.base`, and a semaphore,
//! or zero. Three strings follow: the provider, the probe and the arguments. The section is not loaded, so a linker
//! that collects garbage does not follow its relocations.

mod changes;
mod faults;
mod layout;
mod no_op;
mod notes;
mod placing;
mod repair;
mod sections;

pub use changes::Change;
pub use faults::{Fault, FaultKind, faults_of};
pub use layout::{BASE, Layout, SEMAPHORES};
pub use notes::{NOTES, Note, Unlinked, are_joined, of_image, of_object, of_section};
pub use repair::{Repaired, repair_finished, repair_linked};
