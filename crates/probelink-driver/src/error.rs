//! Why a link failed.

use std::process::ExitStatus;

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
}
