//! Would a tracer take the SystemTap notes?

use probelink_formats::FormatError;
use probelink_formats::stapsdt::{self, BASE, Layout};

use crate::check::verdict::{FindingKind, Verdict};

/// Enough to show what is wrong.
const MAX_FINDINGS: usize = 20;

fn judge(file: &object::File, verdict: &mut Verdict) -> Result<(), FormatError> {
    let notes = stapsdt::of_image(file)?;
    if notes.is_empty() {
        return Ok(());
    }
    verdict.systemtap_notes = notes.len();
    let layout = Layout::of(file)?;
    let mut problems = Vec::new();
    if layout.base.is_none() {
        problems.push(format!("it has probe notes and no {BASE}, so gdb finds none of them"));
    }
    for note in &notes {
        let name = || format!("{}:{}", note.provider.escape_ascii(), note.probe.escape_ascii());
        let site = layout.adjust(note, note.site);
        if !layout.has_no_op_at(site) {
            problems.push(format!("the note of {} points to {site}, where there is no nop", name()));
        } else if note.semaphore.0 != 0 && !layout.is_writable(layout.adjust(note, note.semaphore)) {
            problems.push(format!("the semaphore of {} is at {}, which is not writable", name(), note.semaphore));
        }
    }
    for problem in problems.into_iter().take(MAX_FINDINGS) {
        verdict.problem(FindingKind::Note, problem);
    }
    Ok(())
}

pub(super) fn check(file: &object::File, verdict: &mut Verdict) {
    if let Err(error) = judge(file, verdict) {
        verdict.problem(FindingKind::Note, error.to_string());
    }
}
