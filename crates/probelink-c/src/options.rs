//! The choices that both ways in share, and warnings.

use std::ffi::{c_char, c_void};
use std::fmt::Display;

use probelink_driver::WarningKind;
use probelink_warning::*;

use crate::boundary::{Result, read_sized};
use crate::error::probelink_error;
use crate::owned::c_text;

/// Patch the sites and write no DOF, like `-no_dtrace_dof`.
pub const PROBELINK_OMIT_DOF: u64 = 1;
/// Keep one copy of every pseudo-probe descriptor, even if no live record mentions it.
pub const PROBELINK_KEEP_UNUSED_DESCRIPTORS: u64 = 2;
/// Warn if one function is left with descriptors of two hashes.
pub const PROBELINK_WARN_HASH_CONFLICTS: u64 = 4;
/// Fail if one function is left with descriptors of two hashes.
pub const PROBELINK_DENY_HASH_CONFLICTS: u64 = 8;
const KNOWN_FLAGS: u64 = 15;

/// What a warning is about.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum probelink_warning {
    /// `probelink check` would say this of the image.
    PROBELINK_WARNING_IMAGE = 0,
    /// A provider has two signatures for a probe, or lacks a type symbol.
    PROBELINK_WARNING_PROVIDER = 1,
    /// A function is left with pseudo-probe descriptors of two hashes.
    PROBELINK_WARNING_HASH_CONFLICT = 2,
    /// A pseudo-probe record has no descriptor that names its function.
    PROBELINK_WARNING_MISSING_DESCRIPTOR = 3,
    /// The image has probes that nothing describes, or lacks probes that its inputs have.
    PROBELINK_WARNING_UNTRACEABLE = 4,
}

/// The options of the pass. Where a function takes them, null means the defaults.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_options {
    /// `sizeof(probelink_options)`.
    pub size: usize,
    /// `PROBELINK_OMIT_DOF` and the like, joined with `|`.
    pub flags: u64,
    /// Gets each warning, whose message lasts until it returns. May be null.
    pub warn: Option<unsafe extern "C" fn(context: *mut c_void, kind: probelink_warning, message: *const c_char)>,
    /// Passed to `warn`.
    pub context: *mut c_void,
}

impl probelink_options {
    pub(crate) unsafe fn read(options: *const Self) -> Result<Self> {
        if options.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: the caller vouches for the struct.
        let options = unsafe { read_sized(options, "options") }?;
        if options.flags & !KNOWN_FLAGS != 0 {
            return Err(probelink_error::argument(format_args!(
                "`options->flags` has unknown bits: {:#x}",
                options.flags
            )));
        }
        Ok(options)
    }

    pub(crate) fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    pub(crate) fn for_pass(&self) -> probelink::Options {
        let mut options = probelink::Options::default();
        options.omit_dof = self.has(PROBELINK_OMIT_DOF);
        options.keep_unused_descriptors = self.has(PROBELINK_KEEP_UNUSED_DESCRIPTORS);
        options.deny_hash_conflicts = self.has(PROBELINK_DENY_HASH_CONFLICTS);
        options
    }

    pub(crate) fn report(&self, kind: WarningKind, message: impl Display) {
        let kind = match kind {
            WarningKind::Provider => PROBELINK_WARNING_PROVIDER,
            WarningKind::HashConflict => PROBELINK_WARNING_HASH_CONFLICT,
            WarningKind::MissingDescriptor => PROBELINK_WARNING_MISSING_DESCRIPTOR,
            WarningKind::Untraceable => PROBELINK_WARNING_UNTRACEABLE,
            _ => PROBELINK_WARNING_IMAGE,
        };
        if let Some(warn) = self.warn {
            // SAFETY: the caller gave this function with this context, and the message outlives the call.
            unsafe { warn(self.context, kind, c_text(message).as_ptr()) };
        }
    }
}
