//! A child and the processes under it. A linker may be a script, or start helpers.

use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// How long a linker gets to remove its own temporary files.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);

pub(super) struct Family(Vec<Pid>);

/// The parent of a process that has not ended, from Linux's `/proc`.
fn parent_of(process: Pid) -> Option<Pid> {
    let status = std::fs::read(format!("/proc/{}/stat", process.as_raw_nonzero())).ok()?;
    // The fields are the id, the name in parentheses, the state and the parent.
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}

impl Family {
    /// Without a `/proc`, this is the child alone.
    pub fn of(child: &Child) -> Self {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        let parents: Vec<(Pid, Option<Pid>)> = processes.map(|process| (process, parent_of(process))).collect();
        let mut members = vec![Pid::from_child(child)];
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            members.extend(parents.iter().filter(|(_, parent)| *parent == Some(member)).map(|&(process, _)| process));
            next += 1;
        }
        Self(members)
    }

    fn send(&self, signal: Signal) {
        for &member in &self.0 {
            // It may have ended by now.
            _ = kill_process(member, signal);
        }
    }

    pub fn pause_during(&self, pause: impl FnOnce()) {
        self.send(Signal::TSTP);
        pause();
        self.send(Signal::CONT);
    }

    /// Passes `signal` on, and kills what is still there after a while.
    pub fn end(mut self, signal: i32, child: &mut Child) {
        self.send(Signal::from_named_raw(signal).unwrap_or(Signal::TERM));
        self.send(Signal::CONT);
        let deadline = Instant::now() + GRACE;
        let leader = Pid::from_child(child);
        while !self.0.is_empty() && Instant::now() < deadline {
            std::thread::sleep(POLL);
            let is_running = matches!(child.try_wait(), Ok(None));
            self.0.retain(|&member| if member == leader { is_running } else { parent_of(member).is_some() });
        }
        self.send(Signal::KILL);
        _ = child.wait();
    }
}
