//! Shows on a terminal how much of a long input has been read.

use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

/// A shorter read shows nothing.
const INTERVAL: Duration = Duration::from_millis(250);

/// A reader that keeps one line of the standard error up to date, and clears it when it is dropped.
pub struct Progress<'n, R> {
    input: R,
    name: &'n str,
    /// None for a pipe.
    size: Option<u64>,
    done: u64,
    /// None if there is no terminal.
    next_update: Option<Instant>,
    shown_width: usize,
}

impl<'n, R> Progress<'n, R> {
    pub fn new(input: R, name: &'n str, size: Option<u64>) -> Self {
        let next_update = io::stderr().is_terminal().then(|| Instant::now() + INTERVAL);
        Self { input, name, size, done: 0, next_update, shown_width: 0 }
    }

    fn show(&mut self, text: &str) {
        // The reading goes on even if nobody can see this.
        _ = write!(io::stderr(), "\r{text:width$}\r", width = self.shown_width);
        self.shown_width = text.chars().count();
    }
}

impl<R: Read> Read for Progress<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.done += count as u64;
        if self.next_update.is_some_and(|time| Instant::now() >= time) {
            let amount = match self.size {
                Some(size) => format!("{}%", (self.done * 100 / size.max(1)).min(100)),
                None => format!("{} MB", self.done / 1_000_000),
            };
            self.show(&format!("reading {}: {amount}", self.name));
            self.next_update = Some(Instant::now() + INTERVAL);
        }
        Ok(count)
    }
}

impl<R: Seek> Seek for Progress<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.input.seek(position)
    }
}

impl<R> Drop for Progress<'_, R> {
    fn drop(&mut self) {
        if self.shown_width > 0 {
            self.show("");
        }
    }
}
