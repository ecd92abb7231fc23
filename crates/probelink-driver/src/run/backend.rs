//! Who runs the linker.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::command::arguments::ResponseFiles;
use crate::error::Error;
use crate::output::scratch_paths::ScratchPaths;

/// Runs a linker for [`Link::run_with`](crate::Link::run_with). All calls come on the thread of that call.
pub trait Backend {
    /// Runs the linker and waits for it. A linker that fails is [`Error::linker_failed`]. It is then mostly called once
    /// more, quietly and with the user's own arguments, in case the driver's were at fault.
    ///
    /// With LTO, ld64.lld's arguments may name a pipe of this process, at which it waits while the driver sizes the files
    /// that it reads next. A backend that cannot pass the pipe on still gets a right image, though it costs more runs.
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
#[derive(Debug, Clone)]
pub struct LinkerCommand {
    pub(crate) arguments: Vec<OsString>,
    pub(crate) is_quiet: bool,
    pub(crate) response_files: ResponseFiles,
    pub(crate) optional: Option<OptionalArguments>,
    /// The files that the linker writes where we cannot have them.
    pub(crate) moved_files: Vec<MovedFile>,

    // The rest is heeded only if the linker is our child process.
    /// Whether it only asks the linker something, which must then leave the standard input alone.
    pub(crate) is_question: bool,
    /// Whether a failure may be our fault. Its messages are then hidden, since the user's own command runs next.
    pub(crate) may_be_refused: bool,
    /// If set, the messages are held in the scratch directory until the linker ends, and then lose that one's paths.
    pub(crate) scratch_paths: Option<ScratchPaths>,
    /// Variables to set.
    pub(crate) environment: Vec<(&'static str, OsString)>,
    /// A file that takes the linker's standard output.
    pub(crate) standard_output: Option<PathBuf>,
    /// A file that takes its standard error.
    pub(crate) standard_error: Option<PathBuf>,
}

/// A file that is moved after the run, if the linker has written it.
#[derive(Debug, Clone)]
pub(crate) struct MovedFile {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// The last arguments of a command, if the link can do without them.
///
/// A linker that fails before it has used them may have failed because of them, and runs again without.
#[derive(Debug, Clone)]
pub(crate) struct OptionalArguments {
    pub count: usize,
    pub were_used: Arc<AtomicBool>,
}

impl LinkerCommand {
    pub(crate) fn new(arguments: Vec<OsString>, response_files: ResponseFiles) -> Self {
        Self {
            arguments,
            is_quiet: false,
            response_files,
            optional: None,
            moved_files: Vec::new(),
            is_question: false,
            may_be_refused: false,
            scratch_paths: None,
            environment: Vec::new(),
            standard_output: None,
            standard_error: None,
        }
    }

    pub(crate) fn quiet(&self) -> Self {
        Self { is_quiet: true, ..self.clone() }
    }

    pub(crate) fn has_unused_optional_arguments(&self) -> bool {
        self.optional.as_ref().is_some_and(|optional| !optional.were_used.load(Ordering::SeqCst))
    }

    pub(crate) fn without_optional_arguments(&self) -> Self {
        let mut command = self.clone();
        let count = command.optional.take().map_or(0, |optional| optional.count);
        command.arguments.truncate(self.arguments.len() - count);
        command
    }

    /// The linker's arguments, without its own name.
    pub fn arguments(&self) -> &[OsString] {
        &self.arguments
    }

    /// Whether the linker's messages should be hidden, since the user sees them from another run.
    pub fn is_quiet(&self) -> bool {
        self.is_quiet
    }
}
