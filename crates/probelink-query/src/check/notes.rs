//! Would each tracer take the SystemTap notes? [`Layout`] has their rules for addresses.

use std::collections::{HashMap, HashSet};

use object::Object;
use probelink::Address;
use probelink_formats::FormatError;
use probelink_formats::stapsdt::{self, BASE, Layout, Note, SEMAPHORES};

use crate::check::operands::first_unreadable;
use crate::check::verdict::{CheckOptions, FindingKind, Verdict};

/// Enough to show what is wrong.
const MAX_PROBES_OF_A_KIND: usize = 20;
const RELINK: &str = "link it through probelink";
const KERNEL_TRACERS: &str = "bcc, bpftrace, libbpf and perf";

/// Reports each kind of fault once for a probe, however many sites it has.
struct Findings<'v, 'n> {
    verdict: &'v mut Verdict,
    seen: HashSet<(FindingKind, &'n [u8], &'n [u8])>,
    counts: HashMap<FindingKind, usize>,
}

impl<'n> Findings<'_, 'n> {
    fn add(&mut self, kind: FindingKind, note: &Note<'n>, message: Option<String>) {
        let Some(message) = message.filter(|_| self.seen.insert((kind, note.provider, note.probe))) else { return };
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        if *count <= MAX_PROBES_OF_A_KIND {
            self.verdict.problem(kind, message);
        } else if *count == MAX_PROBES_OF_A_KIND + 1 {
            self.verdict.problem(kind, format!("so it is with {}, and maybe more probes", note.name()));
        }
    }
}

fn damage(note: &Note, layout: &Layout) -> Option<String> {
    let site = layout.adjust(note, note.site);
    if !layout.has_no_op_at(site) {
        let name = note.name();
        return Some(format!(
            "the note of {name} points to {site}, where there is no nop, so any tracer may break the program; {RELINK}"
        ));
    }
    let is_misplaced = note.semaphore.0 != 0 && !layout.is_writable(layout.adjust(note, note.semaphore));
    is_misplaced.then(|| {
        format!(
            "the semaphore of {} is at {}, which is not writable, so no tracer can raise it; {RELINK}",
            note.name(),
            note.semaphore
        )
    })
}

fn site_fault(note: &Note, layout: &Layout) -> Option<String> {
    let site = layout.adjust(note, note.site);
    if site != note.site {
        return Some(format!(
            "bcc and bpftrace look for {} at {}, and the image has moved it to {site}; {RELINK}, and do not prelink it",
            note.name(),
            note.site
        ));
    }
    let (right, of_perf) = (layout.file_offset(site)?, layout.offset_by_base(site)?);
    (of_perf != right).then(|| {
        format!(
            "perf looks for {} at file offset {:#x}, not {:#x}, since {BASE} is not in the segment of its code; {RELINK}",
            note.name(),
            of_perf.0,
            right.0
        )
    })
}

/// `of_first_note` is the semaphore of the probe's first note.
fn semaphore_fault(note: &Note, of_first_note: Address, layout: &Layout) -> Option<String> {
    let semaphore = layout.adjust(note, Some(note.semaphore).filter(|address| address.0 != 0)?);
    let move_it = format!("define it with __attribute__((section(\"{SEMAPHORES}\")))");
    let fault = if layout.is_zero_filled(semaphore) {
        format!("is zero-filled data outside the file, so {KERNEL_TRACERS} cannot raise it; {move_it}")
    } else if layout.offset_by_semaphores(semaphore) != layout.file_offset(semaphore) {
        format!("is outside {SEMAPHORES}, from which bcc, bpftrace and perf take its file offset; {move_it}")
    } else if let Some(page) = layout.shared_page(semaphore) {
        format!(
            "is on a {} KiB page of the file that two writable segments map, so the kernel raises the wrong copy when \
             {KERNEL_TRACERS} start the program; {RELINK}",
            page.size >> 10
        )
    } else if note.semaphore != of_first_note {
        "is not that of its first site, which is the only one that bcc and bpftrace raise; give all of its sites one"
            .to_owned()
    } else {
        return None;
    };
    Some(format!("the semaphore of {} {fault}", note.name()))
}

/// `first` is the first note of the same site.
fn folding_fault(note: &Note, first: &Note) -> Option<String> {
    let fault = if (note.provider, note.probe) != (first.provider, first.probe) {
        format!(
            "{} and {} share the site at {}, so every tracer fires each for both",
            first.name(),
            note.name(),
            note.site
        )
    } else if note.arguments != first.arguments {
        format!(
            "two sites of {} are both at {}, so every tracer may read the other's arguments",
            note.name(),
            note.site
        )
    } else {
        return None;
    };
    Some(format!("the linker has folded functions: {fault}; link without --icf, or use the header of probelink dtrace"))
}

fn argument_fault(note: &Note, file: &object::File) -> Option<String> {
    let arguments = String::from_utf8_lossy(note.arguments);
    let found = first_unreadable(file.architecture(), &arguments)?;
    Some(format!(
        "{} cannot read arg{} of {}, `{}`: {}",
        found.fault.tracers,
        found.index,
        note.name(),
        found.text.escape_debug(),
        found.fault.cure
    ))
}

fn judge(file: &object::File, options: CheckOptions, verdict: &mut Verdict) -> Result<(), FormatError> {
    let notes = stapsdt::of_image(file)?;
    let Some(first) = notes.first() else { return Ok(()) };
    verdict.systemtap_notes = notes.len();
    let layout = Layout::of(file)?;
    if layout.base.is_none() {
        let message = format!("it has no {BASE}, so gdb finds neither {} nor any other probe; {RELINK}", first.name());
        verdict.problem(FindingKind::Note, message);
    }

    let mut findings = Findings { verdict, seen: HashSet::new(), counts: HashMap::new() };
    let mut first_of_site = HashMap::new();
    let mut first_semaphores = HashMap::new();
    for note in &notes {
        let first_semaphore = *first_semaphores.entry((note.provider, note.probe)).or_insert(note.semaphore);
        if let Some(damage) = damage(note, &layout) {
            findings.add(FindingKind::Note, note, Some(damage));
            continue;
        }
        if layout.has_code() {
            findings.add(FindingKind::SiteOffset, note, site_fault(note, &layout));
            findings.add(FindingKind::Semaphore, note, semaphore_fault(note, first_semaphore, &layout));
        }
        findings.add(FindingKind::Folded, note, folding_fault(note, first_of_site.entry(note.site).or_insert(note)));
        if !options.allow_unreadable_arguments {
            findings.add(FindingKind::Argument, note, argument_fault(note, file));
        }
    }
    Ok(())
}

pub(super) fn check(file: &object::File, options: CheckOptions, verdict: &mut Verdict) {
    if let Err(error) = judge(file, options, verdict) {
        verdict.problem(FindingKind::Note, error.to_string());
    }
}
