//! Runs the linker, and sees to it that a signal leaves nothing running.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use probelink_files::At;
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::arguments::{Quoting, fit_a_command};
use crate::{Error, Job};

/// How long a linker gets to remove its own temporary files.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Messages {
    Shown,
    /// For a repeated link, whose warnings the user has seen.
    Hidden,
}

/// From its creation on, SIGINT and SIGTERM become errors, so that destructors clean up.
pub(crate) struct Runner<'j> {
    linker: &'j Path,
    quoting: Quoting,
    signals: Signals,
}

/// A linker's process group, which is stopped if it is still there on drop.
pub(crate) struct Running {
    child: Child,
    _response_file: Option<tempfile::NamedTempFile>,
    _span: tracing::span::EnteredSpan,
}

impl Drop for Running {
    fn drop(&mut self) {
        let (group, mut is_done) = (Pid::from_child(&self.child), || !matches!(self.child.try_wait(), Ok(None)));
        if is_done() {
            return;
        }
        _ = kill_process_group(group, Signal::TERM);
        for _ in (0..GRACE.as_millis() / POLL.as_millis()).take_while(|_| !is_done()) {
            std::thread::sleep(POLL);
        }
        _ = kill_process_group(group, Signal::KILL);
        _ = self.child.wait();
    }
}

impl<'j> Runner<'j> {
    pub fn new(job: &'j Job) -> Result<Self, Error> {
        let signals = Signals::new([SIGINT, SIGTERM, SIGCHLD]).at(&job.linker)?;
        Ok(Self { linker: &job.linker, quoting: job.arguments.quoting, signals })
    }

    /// Fails if a signal has arrived.
    pub fn check(&mut self) -> Result<(), Error> {
        interruption(self.signals.pending())
    }

    pub fn run(&mut self, words: &[OsString], messages: Messages) -> Result<(), Error> {
        self.start(words, messages).and_then(|running| self.wait(running))
    }

    pub fn start(&mut self, words: &[OsString], messages: Messages) -> Result<Running, Error> {
        let _span = tracing::debug_span!("linker").entered();
        tracing::trace!(?words);
        self.check()?;
        let mut command = Command::new(self.linker);
        let mut response_file = None;
        if fit_a_command(words) {
            command.args(words);
        } else {
            // zig's subcommand and lld's flavor must come before any response file.
            let leading = if words[0] == "-flavor" { 2 } else { usize::from(words[0] == "cc" || words[0] == "c++") };
            let file =
                response_file.insert(tempfile::Builder::new().suffix(".rsp").tempfile().at(&std::env::temp_dir())?);
            file.write_all(&self.quoting.join(&words[leading..])).at(file.path())?;
            command.args(&words[..leading]).arg(OsString::from_iter(["@".as_ref(), file.path().as_os_str()]));
        }
        if messages == Messages::Hidden {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        // A group of its own lets one signal reach a linker that is a script or starts helpers.
        let child = command.process_group(0).spawn().at(self.linker)?;
        Ok(Running { child, _response_file: response_file, _span })
    }

    pub fn wait(&mut self, mut running: Running) -> Result<(), Error> {
        loop {
            match running.child.try_wait().at(self.linker)? {
                Some(status) if status.success() => return self.check(),
                Some(status) => return self.check().and(Err(Error::LinkerFailed(status))),
                None => interruption(self.signals.wait())?,
            }
        }
    }

    /// Runs a link again quietly, and once more aloud only to show why it fails.
    pub fn repeat(&mut self, words: &[OsString]) -> Result<(), Error> {
        match self.run(words, Messages::Hidden) {
            Err(Error::LinkerFailed(_)) => self.run(words, Messages::Shown),
            result => result,
        }
    }
}

fn interruption(mut signals: impl Iterator<Item = i32>) -> Result<(), Error> {
    signals.find(|&signal| signal != SIGCHLD).map_or(Ok(()), |signal| Err(Error::Interrupted(signal)))
}
