//! Starting, replacing and ending processes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use crate::os::windows::supervisor::Supervisor;

/// The bytes of arguments that any command can take. The limit is 32,767 characters, with the program and all quotes.
pub const MAX_COMMAND_SIZE: usize = 30_000;
/// Whether a backslash in a command is part of a path, and no escape.
pub const HAS_WINDOWS_QUOTING: bool = true;
/// Whether the system's own compiler makes ELF images.
pub const PROGRAMS_ARE_ELF: bool = false;

/// The status of a process that Ctrl-C has ended.
const STATUS_CONTROL_C_EXIT: u32 = 0xc000_013a;

/// The path by which this program was started. Each of its names is a file of its own.
pub fn invoked_as() -> OsString {
    std::env::current_exe().map_or("probelink".into(), Into::into)
}

/// The path at which the system has found this program.
pub fn started_by_path() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Rust's library cannot tell which program has started this one.
pub fn parent_program() -> Option<PathBuf> {
    None
}

/// A program knows itself by its path here.
pub fn set_program_name(_command: &mut Command, _name: &OsStr) {}

/// No process can become another, so this runs `command` and gives its status.
pub fn replace_process(command: &mut Command) -> io::Result<ExitStatus> {
    let mut supervisor = Supervisor::new()?;
    let ended = supervisor.wait(&mut command.spawn()?)?;
    Ok(ended.unwrap_or(ExitStatus::from_raw(STATUS_CONTROL_C_EXIT)))
}

/// The status of a process that has exited with `code`.
pub fn exit_status(code: u8) -> ExitStatus {
    ExitStatus::from_raw(code.into())
}

/// The process's code, or 1 if that is too wide to pass on.
pub fn shell_exit_code(status: ExitStatus) -> u8 {
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}

/// No signal kills a process here.
pub fn fatal_signal(_status: ExitStatus) -> Option<i32> {
    None
}

/// Whether Ctrl-C has ended a process.
pub fn was_killed(status: ExitStatus) -> bool {
    status == ExitStatus::from_raw(STATUS_CONTROL_C_EXIT)
}

/// There is no limit of open files that a link could reach.
pub fn open_file_limit() -> Option<u64> {
    None
}

/// Does nothing, so the caller goes on to fail.
pub fn end_by_signal(_signal: i32) -> io::Result<()> {
    Ok(())
}

/// There is no such limit.
pub fn survive_file_size_limit() -> io::Result<()> {
    Ok(())
}

/// [`Supervisor`] sees to that, once the child has started.
pub fn end_with_this_process(_child: &mut Command) {}
