//! Waiting for a child, while the signals that end or stop a job are caught so that destructors can clean up.
//!
//! The child stays in our process group, so whatever the terminal or a build tool sends to the job reaches it as it
//! would without us. A signal that comes to this process alone is passed on.

use std::io;
use std::process::{Child, ExitStatus};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use crate::os::interrupted::Interrupted;
use crate::os::unix::family::Family;

/// Catches signals from its creation on.
#[derive(Debug)]
pub struct Supervisor(Signals);

/// `nohup` and a shell's `&` make a job ignore some signals. Catching one would undo that for the linker too.
#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the C function only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// A process inherits its parent's blocked signals. With SIGCHLD among them, it would never hear that its child has ended.
#[allow(unsafe_code)]
fn unblock_child_signal() {
    // SAFETY: `sigemptyset` initialises the set, and the other two functions only read and change valid sets.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, SIGCHLD);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

/// Returns when the process is continued.
fn stop_this_process() {
    _ = signal_hook::low_level::emulate_default_handler(SIGTSTP);
}

impl Supervisor {
    /// Starts catching.
    pub fn new() -> io::Result<Self> {
        unblock_child_signal();
        let of_jobs = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter().filter(|&signal| !is_ignored(signal));
        Signals::new(of_jobs.chain([SIGCHLD])).map(Self)
    }

    /// Acts on the signals that have come.
    pub fn check(&mut self) -> Result<(), Interrupted> {
        for signal in self.0.pending() {
            match signal {
                SIGCHLD => {}
                SIGTSTP => stop_this_process(),
                _ => return Err(Interrupted { signal }),
            }
        }
        Ok(())
    }

    /// Waits for `child` to end. If this process is interrupted, it ends the child first.
    pub fn wait(&mut self, child: &mut Child) -> io::Result<Result<ExitStatus, Interrupted>> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Ok(status));
            }
            for signal in self.0.wait() {
                match signal {
                    SIGCHLD => {}
                    SIGTSTP => Family::of(child).pause_during(stop_this_process),
                    _ => {
                        Family::of(child).end(signal, child);
                        return Ok(Err(Interrupted { signal }));
                    }
                }
            }
        }
    }
}
