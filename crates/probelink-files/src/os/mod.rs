//! All that probelink asks of the operating system beyond Rust's portable library, for Unix and for Windows.
//!
//! A test keeps such code out of every other module.

mod interrupted;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use interrupted::Interrupted;
pub use system::files::{
    DirectoryLock, FileIdentity, FileStamp, copy_attributes, is_pipe, is_same_program, is_script, is_special,
    link_program, os_string_of, path_of, program_name, put_in_place, temporary_directory,
};
pub use system::pipe::InheritedPipe;
pub use system::process::{
    HAS_WINDOWS_QUOTING, MAX_COMMAND_SIZE, PROGRAMS_ARE_ELF, end_by_signal, end_with_this_process, exit_status,
    fatal_signal, invoked_as, open_file_limit, parent_program, replace_process, set_program_name, shell_exit_code,
    started_by_path, survive_file_size_limit, was_killed,
};
pub use system::supervisor::Supervisor;
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// What users call the standard input where a file is wanted.
pub const STANDARD_INPUT: &str = "/dev/stdin";
/// The same for the standard output.
pub const STANDARD_OUTPUT: &str = "/dev/stdout";
