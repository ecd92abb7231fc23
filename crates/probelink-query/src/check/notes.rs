//! Would each tracer take the SystemTap notes, and read their arguments?

use std::collections::{HashMap, HashSet};

use object::{Object, ObjectSection};
use probelink_formats::FormatError;
use probelink_formats::stapsdt::{self, BASE, Fault, FaultKind, Layout, NOTES, Note, SEMAPHORES};

use crate::check::operands::first_unreadable;
use crate::check::verdict::{CheckOptions, Finding, FindingKind, Verdict};

/// Enough to show what is wrong.
const MAX_PROBES_OF_A_KIND: usize = 20;
const KEEP_NOTES: &str = "llvm-strip needs --keep-section=.note.stapsdt";

/// Adds findings to a verdict, up to a limit for each kind.
struct Findings<'v> {
    verdict: &'v mut Verdict,
    counts: HashMap<(FindingKind, bool), usize>,
}

impl Findings<'_> {
    fn add(&mut self, probe: &str, mut finding: Finding) {
        let count = self.counts.entry((finding.kind, finding.is_problem)).or_default();
        *count += 1;
        if *count == MAX_PROBES_OF_A_KIND + 1 {
            finding.message = format!("so it is with {probe}, and maybe more probes");
        }
        if *count <= MAX_PROBES_OF_A_KIND + 1 {
            self.verdict.findings.push(finding);
        }
    }
}

fn finding_of(fault: &Fault, options: CheckOptions) -> Finding {
    let kind = match fault.kind {
        FaultKind::Note => FindingKind::Note,
        FaultKind::SiteOffset => FindingKind::SiteOffset,
        FaultKind::Semaphore => FindingKind::Semaphore,
        FaultKind::Folded => FindingKind::Folded,
    };
    let cure = if fault.is_repairable && !options.is_repaired { "run probelink repair on it" } else { fault.cure };
    Finding { kind, is_problem: true, message: format!("{}; {cure}", fault.description) }
}

fn argument_finding(note: &Note, file: &object::File) -> Option<Finding> {
    let arguments = String::from_utf8_lossy(note.arguments);
    let found = first_unreadable(file.architecture(), &arguments)?;
    let message = format!(
        "{} cannot read arg{} of {}, `{}`: {}",
        found.fault.tracers,
        found.index,
        note.name(),
        found.text.escape_debug(),
        found.fault.cure
    );
    Some(Finding { kind: FindingKind::Argument, is_problem: !found.fault.is_minor, message })
}

/// For an image without a section of notes. Only a site makes [`BASE`], but a header alone may define semaphores.
fn check_for_lost_notes(file: &object::File, verdict: &mut Verdict) {
    let has_semaphores = file.section_by_name(SEMAPHORES).is_some();
    let has_base = file.section_by_name(BASE).is_some_and(|section| section.size() > 0);
    let kind = FindingKind::LostNotes;
    if has_semaphores && has_base {
        verdict
            .problem(kind, format!("it has semaphores and has lost {NOTES}, so no tracer finds a probe; {KEEP_NOTES}"));
    } else if has_semaphores || has_base {
        let left = if has_base { BASE } else { "semaphores" };
        verdict.warning(kind, format!("it has {left} and no {NOTES}, so it may have lost its probes; {KEEP_NOTES}"));
    }
}

fn judge(image: &[u8], file: &object::File, options: CheckOptions, verdict: &mut Verdict) -> Result<(), FormatError> {
    if file.section_by_name(NOTES).is_none() {
        check_for_lost_notes(file, verdict);
        return Ok(());
    }
    let notes = stapsdt::of_image(file)?;
    verdict.systemtap_notes = notes.len();
    let mut findings = Findings { verdict, counts: HashMap::new() };
    for fault in stapsdt::faults_of(&notes, &Layout::of(image)?) {
        findings.add(&fault.probe, finding_of(&fault, options));
    }
    let mut seen = HashSet::new();
    for note in notes.iter().filter(|_| !options.allow_unreadable_arguments) {
        if let Some(finding) = argument_finding(note, file)
            && seen.insert((note.provider, note.probe, finding.is_problem))
        {
            findings.add(&note.name(), finding);
        }
    }
    Ok(())
}

pub(super) fn check(image: &[u8], file: &object::File, options: CheckOptions, verdict: &mut Verdict) {
    if let Err(error) = judge(image, file, options, verdict) {
        verdict.problem(FindingKind::Note, error.to_string());
    }
}
