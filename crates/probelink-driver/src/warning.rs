//! What a link that succeeds has to say.

use std::fmt;

use probelink_query::FindingKind;

/// What a warning is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarningKind {
    /// A provider has two signatures for a probe, or lacks a type symbol.
    Provider,
    /// A function is left with pseudo-probe descriptors of two hashes.
    HashConflict,
    /// A pseudo-probe record has no descriptor that names its function.
    MissingDescriptor,
    /// The image has probes that nothing describes, or lacks probes that its inputs have.
    Untraceable,
    /// `probelink check` would say this of the image.
    Check(FindingKind),
    /// The linker gives no evidence for some probes, which are left as it made them.
    Unproven,
    /// The image was linked without the folding or the garbage collection that was asked for, which would have merged or lost
    /// probes.
    FlagUndone,
}

/// Something that the user should hear of.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// One line, which names the file.
    pub message: String,
}

impl Warning {
    pub(crate) fn new(kind: WarningKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
