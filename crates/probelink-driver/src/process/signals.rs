//! The signals that end or stop a job, turned into events so that destructors can clean up.

use std::io;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

pub(super) enum Event {
    None,
    /// Ctrl-Z.
    Stop,
    End(i32),
}

pub(super) struct Signals(signal_hook::iterator::Signals);

/// `nohup` and a shell's `&` make a job ignore some signals. Catching one would undo that for the linker too.
#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the C function only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn event(signals: impl Iterator<Item = i32>) -> Event {
    let mut event = Event::None;
    for signal in signals {
        match signal {
            SIGCHLD => {}
            SIGTSTP => event = Event::Stop,
            _ => return Event::End(signal),
        }
    }
    event
}

/// Returns when the process is continued.
pub(super) fn stop_this_process() {
    _ = signal_hook::low_level::emulate_default_handler(SIGTSTP);
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let of_jobs = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter().filter(|&signal| !is_ignored(signal));
        signal_hook::iterator::Signals::new(of_jobs.chain([SIGCHLD])).map(Self)
    }

    pub fn pending(&mut self) -> Event {
        event(self.0.pending())
    }

    /// Also returns when a child has ended.
    pub fn wait(&mut self) -> Event {
        event(self.0.wait())
    }
}
