//! Why a call failed.

use std::ffi::{CString, c_char, c_int};
use std::fmt::Display;

use probelink_status::*;

use crate::owned::{c_text, free};

/// How a call ended.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum probelink_status {
    /// It succeeded.
    PROBELINK_OK = 0,
    /// A pointer is null, or an index, size or constant is out of range. Nothing has changed.
    PROBELINK_ERROR_ARGUMENT = 1,
    /// The call does not belong in this phase. Nothing has changed.
    PROBELINK_ERROR_ORDER = 2,
    /// An object or a provider file is damaged, or has a probe that cannot be made to work.
    PROBELINK_ERROR_INPUT = 3,
    /// A file cannot be read, understood or written.
    PROBELINK_ERROR_FILE = 4,
    /// The linker failed, and has said why itself.
    PROBELINK_ERROR_LINKER = 5,
    /// The link needs another run of the linker, which has said that it cannot run again.
    PROBELINK_ERROR_CANNOT_RUN_AGAIN = 6,
    /// The linker's arguments ask for something that cannot be done.
    PROBELINK_ERROR_UNSUPPORTED = 7,
    /// The linker's image or map does not account for every probe.
    PROBELINK_ERROR_UNACCOUNTED = 8,
    /// The system has refused a thread, or the library has a bug.
    PROBELINK_ERROR_INTERNAL = 9,
}

/// A failure, with its message.
#[derive(Debug)]
pub struct probelink_error {
    status: probelink_status,
    message: CString,
    exit_code: c_int,
}

impl probelink_error {
    pub(crate) fn new(status: probelink_status, message: impl Display) -> Self {
        Self { status, message: c_text(message), exit_code: 1 }
    }

    pub(crate) fn argument(message: impl Display) -> Self {
        Self::new(PROBELINK_ERROR_ARGUMENT, message)
    }

    pub(crate) fn status(&self) -> probelink_status {
        self.status
    }
}

impl From<probelink::Error> for probelink_error {
    fn from(error: probelink::Error) -> Self {
        Self::new(PROBELINK_ERROR_INPUT, error)
    }
}

impl From<probelink_driver::Error> for probelink_error {
    fn from(error: probelink_driver::Error) -> Self {
        use probelink_driver::Error::*;
        let status = match &error {
            LinkerFailed(status) => {
                return Self { exit_code: status.code().unwrap_or(1), ..Self::new(PROBELINK_ERROR_LINKER, &error) };
            }
            Pass(_) => PROBELINK_ERROR_INPUT,
            File(_) => PROBELINK_ERROR_FILE,
            CannotRunAgain => PROBELINK_ERROR_CANNOT_RUN_AGAIN,
            Unsupported(_) => PROBELINK_ERROR_UNSUPPORTED,
            Mismatch(_) | MapLine { .. } | Unaccounted { .. } | Rejected { .. } => PROBELINK_ERROR_UNACCOUNTED,
            _ => PROBELINK_ERROR_INTERNAL,
        };
        Self::new(status, error)
    }
}

/// What the call that made `error` returned. Null is `PROBELINK_OK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_error_status(error: *const probelink_error) -> probelink_status {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { error.as_ref() }.map_or(PROBELINK_OK, probelink_error::status)
}

/// The cause in UTF-8, with the file and member at fault. Null gives an empty string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_error_message(error: *const probelink_error) -> *const c_char {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { error.as_ref() }.map_or(c"", |error| &error.message).as_ptr()
}

/// What a linker should exit with: its own code after `PROBELINK_ERROR_LINKER`, 0 for null, and else 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_error_exit_code(error: *const probelink_error) -> c_int {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { error.as_ref() }.map_or(0, |error| error.exit_code)
}

/// Frees an error and its message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_error_free(error: *mut probelink_error) {
    // SAFETY: the caller owns the handle.
    unsafe { free(error) }
}
