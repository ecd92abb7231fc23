//! Starting, replacing and ending processes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

/// The bytes of arguments that any command can take. It is well under the smallest limit, which is macOS's.
pub const MAX_COMMAND_SIZE: usize = 200 << 10;

/// Whether a backslash in a command is part of a path, and no escape.
pub const HAS_WINDOWS_QUOTING: bool = false;
/// Whether the system's own compiler makes ELF images.
pub const PROGRAMS_ARE_ELF: bool = !cfg!(target_vendor = "apple");

/// The name or path by which this program was started.
pub fn invoked_as() -> OsString {
    std::env::args_os().next().unwrap_or("probelink".into())
}

/// The path at which the system has found this program, with no symbolic link followed.
pub fn started_by_path() -> io::Result<PathBuf> {
    #[cfg(target_os = "linux")]
    return Ok(crate::os::unix::files::path_of(rustix::param::linux_execfn().to_bytes()).to_owned());
    #[cfg(not(target_os = "linux"))]
    std::env::current_exe()
}

/// The program of the process that has started this one. None if the system does not tell.
#[allow(unsafe_code)]
pub fn parent_program() -> Option<PathBuf> {
    let parent = std::os::unix::process::parent_id();
    #[cfg(target_vendor = "apple")]
    {
        let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: this C function writes no more bytes than the size that it is given.
        let length = unsafe { libc::proc_pidpath(parent as i32, path.as_mut_ptr().cast(), path.len() as u32) };
        (length > 0).then(|| crate::os::unix::files::path_of(&path[..length as usize]).to_owned())
    }
    #[cfg(not(target_vendor = "apple"))]
    std::fs::read_link(format!("/proc/{parent}/exe")).ok()
}

/// Sets the name by which the program knows itself.
pub fn set_program_name(command: &mut Command, name: &OsStr) {
    command.arg0(name);
}

/// Makes this process become `command`. It returns only to say why it could not.
pub fn replace_process(command: &mut Command) -> io::Result<ExitStatus> {
    Err(command.exec())
}

/// The status of a process that has exited with `code`.
pub fn exit_status(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

/// What a shell would report, also for a process that a signal has killed.
pub fn shell_exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// The signal that has killed a process, if one has.
pub fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// Whether a process was ended from outside, as by the user or for lack of memory. A crash does not count.
pub fn was_killed(status: ExitStatus) -> bool {
    use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};
    matches!(status.signal(), Some(SIGHUP | SIGINT | SIGKILL | SIGQUIT | SIGTERM))
}

/// How many files this process may have open at once. None if there is no limit.
pub fn open_file_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

/// Ends this process as `signal` would have, had it not been caught.
pub fn end_by_signal(signal: i32) -> io::Result<()> {
    signal_hook::low_level::emulate_default_handler(signal)
}

/// Makes a limit on file size an error like a full disk, so that temporary files are still removed.
pub fn survive_file_size_limit() -> io::Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default()).map(drop)
}

/// Has the kernel kill the child if this process is killed, where the system can.
#[allow(unsafe_code)]
pub fn end_with_this_process(child: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec this makes one system call, which takes no lock and allocates nothing.
    unsafe {
        child.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?))
    };
    _ = child;
}
