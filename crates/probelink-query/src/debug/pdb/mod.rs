//! The PDB of a Windows image.
//!
//! A procedure's line table gives every address the line in the procedure itself, so code that was inlined has the line
//! of its call. Each inlined call then has a table of its own, and so on downwards.

mod names;
mod read;
mod tables;

pub(super) use tables::Pdb;
