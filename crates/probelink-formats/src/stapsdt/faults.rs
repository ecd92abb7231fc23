//! Would each tracer find the sites and semaphores of some notes? [`Layout`] has their rules for addresses.

use std::collections::{HashMap, HashSet};

use probelink_comdat::Address;

use crate::stapsdt::layout::{BASE, Layout, SEMAPHORES};
use crate::stapsdt::notes::{NO_SEMAPHORE, Note};

const KERNEL_TRACERS: &str = "bcc, bpftrace, libbpf and perf";
const RELINK: &str = "link it through probelink";
const USE_SECTION: &str = "define it with __attribute__((section(\".probes\")))";

/// What a fault is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// A note points to what is not there.
    Note,
    /// A tracer would put its breakpoint elsewhere than at a site.
    SiteOffset,
    /// A tracer would not raise the semaphore that the program reads.
    Semaphore,
    /// Functions whose probes differ have been folded into one.
    Folded,
}

/// Why some tracer would miss a probe, or count it wrongly.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What it is about.
    pub kind: FaultKind,
    /// As `provider:probe`.
    pub probe: String,
    /// What goes wrong, and for which tracers.
    pub description: String,
    /// Whether a repair of the image mostly cures it.
    pub is_repairable: bool,
    /// What cures it otherwise.
    pub cure: &'static str,
}

impl Fault {
    fn repairable(kind: FaultKind, note: &Note, description: String, cure: &'static str) -> Self {
        Self { kind, probe: note.name(), description, is_repairable: true, cure }
    }
}

fn damage(note: &Note, layout: &Layout) -> Option<Fault> {
    let site = layout.adjust(note, note.site);
    let description = if !layout.has_no_op_at(site) {
        let name = note.name();
        format!("the note of {name} points to {site}, where there is no nop, so any tracer may break the program")
    } else if note.semaphore != NO_SEMAPHORE && !layout.is_writable(layout.adjust(note, note.semaphore)) {
        let (name, semaphore) = (note.name(), note.semaphore);
        format!("the semaphore of {name} is at {semaphore}, which is not writable, so no tracer can raise it")
    } else {
        return None;
    };
    Some(Fault::repairable(FaultKind::Note, note, description, RELINK))
}

fn site_fault(note: &Note, layout: &Layout) -> Option<Fault> {
    let site = layout.adjust(note, note.site);
    let (right, of_perf) = (layout.file_offset(site)?, layout.offset_by_base(site)?);
    let description = if site != note.site {
        format!("bcc and bpftrace look for {} at {}, and the image has moved it to {site}", note.name(), note.site)
    } else if of_perf != right {
        let name = note.name();
        format!(
            "perf looks for {name} at file offset {of_perf}, not {right}, since {BASE} is not in the segment of its code"
        )
    } else {
        return None;
    };
    Some(Fault::repairable(FaultKind::SiteOffset, note, description, "keep all code that has probes in one segment"))
}

/// `of_first_note` is the semaphore of the probe's first note.
fn semaphore_fault(note: &Note, of_first_note: Address, layout: &Layout) -> Option<Fault> {
    let semaphore = layout.adjust(note, Some(note.semaphore).filter(|&address| address != NO_SEMAPHORE)?);
    let mut cure = USE_SECTION;
    let mut is_repairable = true;
    let fault = if layout.is_zero_filled(semaphore) {
        format!("is zero-filled data outside the file, so {KERNEL_TRACERS} cannot raise it")
    } else if layout.offset_by_semaphores(semaphore) != layout.file_offset(semaphore) {
        format!("is outside {SEMAPHORES}, from which bcc, bpftrace and perf take its file offset")
    } else if layout.shared_page(semaphore).is_some() {
        cure = "link it so that its segments start on pages of their own";
        format!(
            "is on a {} KiB page of the file that two writable segments map, so the kernel raises the wrong copy when \
             {KERNEL_TRACERS} start the program",
            layout.page_size >> 10
        )
    } else if note.semaphore != of_first_note {
        cure = "give all of its sites one";
        is_repairable = of_first_note == NO_SEMAPHORE;
        "is not that of its first site, which is the only one that bcc and bpftrace raise".to_owned()
    } else {
        return None;
    };
    let description = format!("the semaphore of {} {fault}", note.name());
    Some(Fault { kind: FaultKind::Semaphore, probe: note.name(), description, is_repairable, cure })
}

/// `first` is the first note of the same site.
fn folding_fault(note: &Note, first: &Note) -> Option<Fault> {
    let fault = if (note.provider, note.probe) != (first.provider, first.probe) {
        let (one, other) = (first.name(), note.name());
        format!("{one} and {other} share the site at {}, so every tracer fires each for both", note.site)
    } else if note.arguments != first.arguments {
        let name = note.name();
        format!("two sites of {name} are both at {}, so every tracer may read the other's arguments", note.site)
    } else {
        return None;
    };
    Some(Fault {
        kind: FaultKind::Folded,
        probe: note.name(),
        description: format!("the linker has folded functions: {fault}"),
        is_repairable: false,
        cure: "link it again, through probelink or without --icf",
    })
}

/// Each kind of fault once for a probe, however many sites it has.
pub fn faults_of(notes: &[Note], layout: &Layout) -> Vec<Fault> {
    let mut faults = Vec::new();
    if let Some(first) = notes.first().filter(|_| layout.base.is_none()) {
        let description = format!("it has no {BASE}, so gdb finds neither {} nor any other probe", first.name());
        faults.push(Fault::repairable(FaultKind::Note, first, description, RELINK));
    }
    let has_code = !layout.has_lost_its_code();
    let mut seen = HashSet::new();
    let mut first_of_site = HashMap::new();
    let mut first_semaphores = HashMap::new();
    for note in notes {
        let first_semaphore = *first_semaphores.entry((note.provider, note.probe)).or_insert(note.semaphore);
        let mut add = |fault: Option<Fault>| {
            faults.extend(fault.filter(|fault| seen.insert((fault.kind, note.provider, note.probe))));
        };
        if let Some(damage) = damage(note, layout) {
            add(Some(damage));
            continue;
        }
        if has_code {
            add(site_fault(note, layout));
            add(semaphore_fault(note, first_semaphore, layout));
        }
        add(folding_fault(note, first_of_site.entry(note.site).or_insert(note)));
    }
    faults
}
