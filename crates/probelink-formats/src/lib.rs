//! The file formats under probelink, with no I/O.
//!
//! This crate serves the other probelink crates. To embed the pass in a linker, use `probelink`.

pub mod archive;
pub mod bitcode;
mod bytes;
mod deprecated;
pub mod dxil;
mod edits;
pub mod elf;
#[cfg(feature = "images")]
mod empty;
mod error;
pub mod fat;
mod kind;
pub mod macho;
pub mod pe;
pub mod stapsdt;

pub use edits::Edits;
#[cfg(feature = "images")]
pub use empty::{empty_input_like, semaphores_like};
pub use error::FormatError;
pub use kind::FileKind;
