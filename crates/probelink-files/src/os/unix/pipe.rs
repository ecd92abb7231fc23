//! A pipe that a child process can open as a file.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionread};

/// Its reader waits until it is dropped. That also happens if this process is killed, so no reader waits for ever.
#[derive(Debug)]
pub struct InheritedPipe {
    reader: PipeReader,
    _writer: PipeWriter,
}

impl InheritedPipe {
    /// A pipe that holds a few `bytes`, and that this process and its children can open as `path`.
    pub fn new(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(bytes)?;
        // Without the flag that closes it, a child inherits the descriptor.
        fcntl_setfd(&reader, FdFlags::empty())?;
        std::os::unix::fs::symlink(format!("/dev/fd/{}", reader.as_raw_fd()), path)?;
        Ok(Self { reader, _writer: writer })
    }

    /// Whether its bytes are gone.
    pub fn was_read(&self) -> io::Result<bool> {
        Ok(ioctl_fionread(&self.reader)? == 0)
    }
}
