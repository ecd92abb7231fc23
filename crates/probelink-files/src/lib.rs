//! Mapped inputs and whole-or-nothing outputs.
//!
//! This crate serves the other probelink crates. To embed the pass in a linker, use `probelink`.

mod deprecated;
mod error;
mod mapped;
mod members;
#[doc(hidden)]
pub mod os;
mod paths;
mod staged;
mod text;

#[allow(deprecated)]
pub use deprecated::{Draft, folder_of, prepare_for_writing};
pub use error::{At, FileError};
pub use mapped::{Files, map_private};
pub use members::Member;
pub use os::{is_special, path_of, put_in_place};
pub use paths::{directory_of, is_self};
#[doc(hidden)]
pub use paths::{has_directory, last_component, program_file};
pub use staged::{Staged, write_whole};
pub use text::{check_text, read_text, read_text_from, without_mark};
