//! Pseudo-probe records and descriptors.
//!
//! In ELF and PE a record is a piece of the ledger, and there are three ways to tell what became of it. From the
//! cheapest: [`by_image`] where the inputs show that every record in the image is live, [`by_map`] where the linker can
//! write a map, and [`by_symbols`] where it cannot.

mod bitcode_descriptors;
pub(crate) mod by_image;
pub(crate) mod by_map;
pub(crate) mod by_symbols;
mod functions;
mod lookalikes;
pub(crate) mod missing_descriptors;
mod moved_symbols;
mod rivals;
mod without_object;
