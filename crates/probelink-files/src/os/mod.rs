//! All that probelink asks of the operating system beyond Rust's portable library. Today that is Unix.
//!
//! It serves the other probelink crates, and is no part of the released API. A test keeps such code out of every other
//! module.

mod family;
mod files;
mod pipe;
mod process;
mod supervisor;

pub use files::{
    FileIdentity, FileStamp, STANDARD_INPUT, STANDARD_OUTPUT, TEMPORARY_DIRECTORY, is_special, link_program,
    os_string_of, path_of, put_in_place,
};
pub use pipe::InheritedPipe;
pub use process::{
    MAX_COMMAND_SIZE, end_by_signal, end_with_this_process, exit_status, fatal_signal, replace_process,
    set_program_name, shell_exit_code, survive_file_size_limit,
};
pub use supervisor::{Interrupted, Supervisor};
