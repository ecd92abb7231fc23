//! The file formats under probelink, with no I/O.
//!
//! **This crate is internal.** It serves the other probelink crates, and any release may change it. To embed the pass in a
//! linker, use `probelink`.

pub mod archive;
pub mod bitcode;
mod bytes;
pub mod dxil;
mod edits;
pub mod elf;
#[cfg(feature = "images")]
mod empty;
mod error;
pub mod fat;
mod image_id;
mod kind;
pub mod macho;
pub mod pe;
mod sections;
pub mod stapsdt;

pub use edits::Edits;
#[cfg(feature = "images")]
pub use empty::semaphores_like;
pub use error::FormatError;
pub use image_id::{IMAGE_ID_FILE, image_id};
pub use kind::FileKind;
pub use sections::joined_sections;
