//! A pipe that a child process can open as a file. Windows has no path for one that is inherited.

use std::io;
use std::path::Path;

/// There is no value of this type, so callers take their way without a pipe.
#[derive(Debug)]
pub enum InheritedPipe {}

impl InheritedPipe {
    /// Always fails.
    pub fn new(_path: &Path, _bytes: &[u8]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether its bytes are gone.
    pub fn was_read(&self) -> io::Result<bool> {
        match *self {}
    }
}
