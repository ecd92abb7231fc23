//! Mapped inputs and whole-or-nothing outputs.
//!
//! **This crate is internal.** It serves the other probelink crates, and any release may change it. To embed the pass in a
//! linker, use `probelink`.

mod error;
mod mapped;
mod members;
pub mod os;
mod paths;
mod staged;
mod temporary;
mod text;

pub use error::{At, FileError};
pub use mapped::{Files, map_private};
pub use members::Member;
pub use os::{is_special, path_of, put_in_place};
pub use paths::{directory_of, has_directory, is_self, last_component, program_file};
pub use staged::{Replacement, Staged, write_whole};
pub use temporary::in_temporary_directory;
pub use text::{check_text, read_text, read_text_from, without_mark};
