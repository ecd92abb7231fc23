//! Why a link failed.

use std::path::PathBuf;
use std::process::ExitStatus;

use probelink_query::Finding;

/// A failed link.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pass refused an input.
    #[error(transparent)]
    Pass(#[from] probelink::Error),
    /// A file cannot be read, understood or written.
    #[error(transparent)]
    File(#[from] probelink_files::FileError),
    /// There is no linker to run.
    #[error("no linker found: {0}; name one with --linker or PROBELINK_LINKER")]
    NoLinker(String),
    /// The linker failed, and has said why itself unless a signal killed it.
    #[error("the linker failed ({0})")]
    LinkerFailed(ExitStatus),
    /// This signal arrived. The linker is gone, and so are the temporary files.
    #[error("interrupted by signal {0}")]
    Interrupted(i32),
    /// The linker's image or map is not what the pass needs in order to describe it truly.
    #[error("{0}")]
    Mismatch(String),
    /// The arguments ask for something that cannot be done.
    #[error("{0}")]
    Unsupported(String),
    /// The [`Backend`](crate::Backend) asked to stop. The temporary files are gone.
    #[error("the link was cancelled")]
    Cancelled,
    /// The link needs another run of the linker, and the [`Backend`](crate::Backend) has none to give, or an
    /// option reads a pipe.
    #[error("the probes need another run of the linker, and it cannot run again")]
    CannotRunAgain,
    /// A [`Backend`](crate::Backend) failed in a way of its own.
    #[error("{0}")]
    Backend(Box<dyn std::error::Error + Send + Sync>),
    /// The driver's threads cannot be started.
    #[error("cannot start a thread: {0}")]
    Threads(String),
    /// The linker's map has a line that is not understood, and that could be about a probe.
    #[error("cannot understand this line of the linker's map, {reason}: `{line}`")]
    #[non_exhaustive]
    MapLine {
        /// The line.
        line: String,
        /// Why it matters.
        reason: String,
    },
    /// The linker does not say what became of a function that has probes.
    #[error("{object}: {function} has probes, and {reason}")]
    #[non_exhaustive]
    Unaccounted {
        /// The object.
        object: String,
        /// The function's symbol.
        function: String,
        /// What is missing, or is said twice.
        reason: String,
    },
    /// The finished image would fail `probelink check`.
    #[error("{}: {}", output.display(), problems.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>().join("; "))]
    #[non_exhaustive]
    Rejected {
        /// The image, which was not written.
        output: PathBuf,
        /// What is wrong with it.
        problems: Vec<Finding>,
    },
}

impl Error {
    /// For a [`Backend`](crate::Backend) whose linker has failed with this exit code, and has said why.
    pub fn linker_failed(code: i32) -> Self {
        let code = u8::try_from(code).ok().filter(|&code| code != 0).unwrap_or(1);
        Self::LinkerFailed(probelink_files::os::exit_status(code))
    }
}
