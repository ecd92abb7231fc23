//! What a check takes and gives.

use crate::dtrace::DtraceSite;

/// What a finding is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// There are more DOFs than dyld or the kernel has space for.
    TooManyDofs,
    /// A DOF is malformed or misplaced, or has a name that the kernel refuses.
    Dof,
    /// A site does not hold its no-op, or is described twice.
    Site,
    /// A `___dtrace_` symbol is left for dyld to bind.
    UnboundSymbol,
    /// The file is cut.
    File,
    /// The code signature does not match.
    Signature,
    /// A probe has more arguments than the kernel delivers.
    TooManyArguments,
    /// A pseudo probe is outside its function, or a stream cannot be read.
    PseudoProbe,
    /// A pseudo-probe descriptor is missing, repeated or unused.
    Descriptor,
    /// A SystemTap note is damaged, or points to what is not there.
    Note,
    /// A Linux tracer would put its breakpoint elsewhere than at a site.
    SiteOffset,
    /// A Linux tracer would not raise the semaphore that the program reads.
    Semaphore,
    /// Functions whose probes differ have been folded into one.
    Folded,
    /// A Linux tracer cannot read an argument.
    Argument,
    /// The image has had SystemTap notes, and a tool has removed them.
    LostNotes,
}

impl FindingKind {
    /// Its name in `probelink check --json`, which no release changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::TooManyDofs => "too-many-dofs",
            Self::Dof => "dof",
            Self::Site => "site",
            Self::UnboundSymbol => "unbound-symbol",
            Self::File => "file",
            Self::Signature => "signature",
            Self::TooManyArguments => "too-many-arguments",
            Self::PseudoProbe => "pseudo-probe",
            Self::Descriptor => "descriptor",
            Self::Note => "note",
            Self::SiteOffset => "site-offset",
            Self::Semaphore => "semaphore",
            Self::Folded => "folded",
            Self::Argument => "argument",
            Self::LostNotes => "lost-notes",
        }
    }
}

/// Something that is wrong with an image, or may be.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: FindingKind,
    /// Whether it fails the check. If not, it is a warning.
    pub is_problem: bool,
    /// One line, which does not name the file.
    pub message: String,
}

/// What to let pass. Start from `CheckOptions::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// Descriptors that no record mentions.
    pub allow_unused_descriptors: bool,
    /// The code signature, unseen.
    pub trust_signature: bool,
    /// Arguments of SystemTap probes that some tracer cannot read.
    pub allow_unreadable_arguments: bool,
    /// The image has been repaired, so no message names a repair as the cure.
    pub is_repaired: bool,
}

/// The result of [`verify`](crate::verify).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The number of DOF sections.
    pub dof_sections: usize,
    /// The number of sites that they describe.
    pub dtrace_sites: usize,
    /// The number of pseudo probes.
    pub pseudo_probes: usize,
    /// The number of pseudo-probe records whose place cannot be judged, since the image is stripped of their symbols.
    pub unjudged_records: usize,
    /// The image passes if none is a problem.
    pub findings: Vec<Finding>,
    /// The number of SystemTap notes.
    pub systemtap_notes: usize,
    /// The number of pseudo-probe records.
    pub pseudo_probe_records: usize,
}

impl Verdict {
    pub(super) fn problem(&mut self, kind: FindingKind, message: impl Into<String>) {
        self.findings.push(Finding { kind, is_problem: true, message: message.into() });
    }

    pub(super) fn warning(&mut self, kind: FindingKind, message: impl Into<String>) {
        self.findings.push(Finding { kind, is_problem: false, message: message.into() });
    }
}

/// The verdict on an image, with its sites.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The sites that the image describes, by address.
    pub sites: Vec<DtraceSite>,
    /// What is wrong with the image, and how many probes it has.
    pub verdict: Verdict,
}
