//! A file at which lld waits, so that the driver can prepare what lld reads next.
//!
//! It is a FIFO through which no byte ever passes, and to lld it is an empty file. There are two places for one:
//!
//! - As a `-filelist` before the reservation. Measuring many sites then overlaps with lld's reading of the other inputs.
//! - As a `-sectcreate`, whose files lld reads after LTO. See [`TopUp`](super::top_up::TopUp).

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use probelink_files::At;

use crate::Error;
use crate::host::Running;
use crate::scratch::{Scratch, remove};

const FIFO: &str = "fifo";
/// No call both waits for a FIFO's reader and gives up when the linker ends, so the driver looks this often.
const INTERVAL: Duration = Duration::from_millis(2);

pub(super) struct Gate {
    /// What the linker is given: a link to the FIFO while the gate is shut, and then an empty file.
    pub path: PathBuf,
    fifo: PathBuf,
}

#[allow(unsafe_code)]
fn make_fifo(path: &Path) -> bool {
    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: the path ends in NUL, and outlives the call.
    unsafe { libc::mkfifo(path.as_ptr(), 0o600) == 0 }
}

impl Gate {
    /// None on a file system without FIFOs.
    pub fn shut(scratch: &Scratch) -> Option<Self> {
        let gate = Self { path: scratch.path("gate"), fifo: scratch.path(FIFO) };
        remove(&gate.path);
        remove(&gate.fifo);
        (make_fifo(&gate.fifo) && symlink(FIFO, &gate.path).is_ok()).then_some(gate)
    }

    /// None unless the linker is at the gate, which it leaves when the result is dropped.
    pub fn try_to_hold(&self) -> Option<File> {
        File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&self.fifo).ok()
    }

    /// Waits for the linker to come, and holds it likewise. None if it ends before that.
    pub fn hold(&self, linker: &mut Running) -> Option<File> {
        loop {
            let held = self.try_to_hold();
            if held.is_some() || linker.ends_within(INTERVAL) {
                return held;
            }
        }
    }

    /// Lets the linker pass, now or whenever it comes. [`attend`](Self::attend) must follow.
    pub fn open(&self) -> Result<(), Error> {
        let empty = self.path.with_extension("open");
        let result = File::create(&empty).and_then(|_| fs::rename(&empty, &self.path));
        drop(self.try_to_hold());
        Ok(result.at(&self.path)?)
    }

    /// Stays until the linker ends. It may have followed the link just before the gate opened, or opening has failed.
    pub fn attend(&self, linker: &mut Running) {
        while !linker.ends_within(INTERVAL) {
            drop(self.try_to_hold());
        }
    }
}

/// A panic must end the link, and not leave the linker waiting.
impl Drop for Gate {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = self.open();
        }
    }
}
