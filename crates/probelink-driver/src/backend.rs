//! Who runs the linker.

use std::ffi::OsString;

use crate::Error;
use crate::arguments::Quoting;
use crate::scratch::Traces;

/// Runs a linker for [`Link::run_with`](crate::Link::run_with). All calls come on the thread of that call.
pub trait Backend {
    /// Runs the linker and waits for it. A linker that fails is [`Error::linker_failed`].
    ///
    /// lld's arguments may name a FIFO, at which it waits while the driver sizes the files that it reads next. A backend
    /// that copies the files elsewhere first still gets a right image, though it may cost a second run.
    fn run(&mut self, command: &LinkerCommand) -> Result<(), Error>;

    /// Whether [`run`](Self::run) may be called once more. If not, a link that needs to fails with
    /// [`Error::CannotRunAgain`].
    fn can_run_again(&mut self) -> bool {
        true
    }

    /// Asked between phases. An error, such as [`Error::Cancelled`], ends the link and leaves no new image.
    fn check_cancelled(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// The value of an environment variable that the linker reads, such as lld-link's `LIB`.
    fn variable(&mut self, _name: &str) -> Option<OsString> {
        None
    }
}

/// One run of the linker.
#[derive(Debug)]
pub struct LinkerCommand {
    pub(crate) arguments: Vec<OsString>,
    pub(crate) is_quiet: bool,
    /// How the linker would read a response file.
    pub(crate) quoting: Quoting,
    /// Set if the linker's messages are likely to name temporary files.
    pub(crate) traces: Option<Traces>,
    /// Whether the linker will wait for this process, and so must not outlive it.
    pub(crate) waits_for_us: bool,
}

impl LinkerCommand {
    /// The linker's arguments, without its own name.
    pub fn arguments(&self) -> &[OsString] {
        &self.arguments
    }

    /// Whether the linker's messages should be hidden, since the user sees them from another run.
    pub fn is_quiet(&self) -> bool {
        self.is_quiet
    }
}
