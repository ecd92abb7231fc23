//! A child and the processes under it. A linker may be a script, or start helpers.

use std::fs::DirEntry;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// How long a linker gets to remove its own temporary files.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);

pub(super) struct Family(Vec<Pid>);

/// A process that has not ended.
struct Running {
    id: Pid,
    parent: Option<Pid>,
}

/// `fields` are the id, the state and the parent.
fn running<'t>(mut fields: impl Iterator<Item = &'t str>) -> Option<Running> {
    let id = Pid::from_raw(fields.next()?.parse().ok()?)?;
    fields.next().filter(|state| !state.starts_with('Z'))?;
    Some(Running { id, parent: Pid::from_raw(fields.next()?.parse().ok()?) })
}

fn from_proc() -> Option<Vec<Running>> {
    let of_entry = |entry: DirEntry| {
        let status = std::fs::read(entry.path().join("stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        // The name, in parentheses, comes after the id.
        let (id, rest) = (status.split_once(' ')?.0, status.rsplit_once(')')?.1);
        running([id].into_iter().chain(rest.split_whitespace()))
    };
    let all = Vec::from_iter(std::fs::read_dir("/proc").ok()?.flatten().filter_map(of_entry));
    (!all.is_empty()).then_some(all)
}

/// For macOS, which has no `/proc`.
fn from_ps() -> Option<Vec<Running>> {
    let listing = Command::new("/bin/ps").args(["-A", "-o", "pid=", "-o", "state=", "-o", "ppid="]).output().ok()?;
    Some(String::from_utf8_lossy(&listing.stdout).lines().filter_map(|line| running(line.split_whitespace())).collect())
}

/// Where the system does not tell, there are none, and a family is the child alone.
fn processes() -> Vec<Running> {
    from_proc().or_else(from_ps).unwrap_or_default()
}

impl Family {
    pub fn of(child: &Child) -> Self {
        let processes = processes();
        let mut members = vec![Pid::from_child(child)];
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            members.extend(processes.iter().filter(|process| process.parent == Some(member)).map(|process| process.id));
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
            let others = processes();
            self.0
                .retain(|&member| if member == leader { is_running } else { others.iter().any(|it| it.id == member) });
        }
        self.send(Signal::KILL);
        _ = child.wait();
    }
}

#[cfg(test)]
mod tests {
    use rustix::process::{getpid, getppid};

    use super::*;

    #[test]
    fn the_parent_of_this_process_is_found() {
        let of_ps = std::path::Path::new("/bin/ps").exists().then(|| from_ps().unwrap());
        for processes in of_ps.into_iter().chain([processes()]) {
            assert_eq!(processes.iter().find(|process| process.id == getpid()).unwrap().parent, getppid());
        }
    }
}
