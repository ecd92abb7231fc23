//! Lays an ELF image out so that every tracer finds its sites and semaphores.
//!
//! [`Layout`] has the tracers' rules. lld and mold break some of them, and `--gc-sections` collects `.stapsdt.base`. No
//! flag would cure that: `-u _.stapsdt.base`, for one, could load an archive member that the link leaves out.

use std::collections::{BTreeSet, HashMap};

use probelink_comdat::Address;

use crate::elf::ImageEditor;
use crate::error::Result;
use crate::stapsdt::changes::Change;
use crate::stapsdt::layout::{BASE, Layout, SEMAPHORES};
use crate::stapsdt::notes::{NO_SEMAPHORE, Note};

/// What the sections are called whose names go to new ones.
const OLD_BASE: &str = ".stapsdt.base.old";
const OLD_SEMAPHORES: &str = ".probes.old";

/// Changes `notes`, which are those that stay, and the image under them.
pub(super) fn repair(editor: &mut ImageEditor, notes: &mut [Note]) -> Result<Vec<Change>> {
    let layout = Layout::of_edited(editor);
    for note in notes.iter_mut() {
        // The linker has collected it, since no code tests it.
        if !layout.is_writable(note.semaphore) {
            note.semaphore = NO_SEMAPHORE;
        }
    }
    share_semaphores(notes);
    let semaphores = notes.iter().map(|note| note.semaphore).filter(|&semaphore| semaphore != NO_SEMAPHORE).collect();

    let mut changes = Vec::new();
    store_semaphores(editor, &semaphores, &mut changes);
    separate_pages(editor, &semaphores, &mut changes)?;
    // Those two move segments in the file, and so may part a section from the segment that it stands for.
    mark_code(editor, notes, &mut changes)?;
    mark_semaphores(editor, &semaphores, &mut changes)?;
    Ok(changes)
}

/// bcc and bpftrace take a probe's semaphore from its first note, which may be from a file that knew of none.
fn share_semaphores(notes: &mut [Note]) {
    let mut of_probe = HashMap::new();
    for note in notes.iter().filter(|note| note.semaphore != NO_SEMAPHORE) {
        of_probe.entry((note.provider, note.probe)).or_insert(note.semaphore);
    }
    for note in notes {
        if let Some(semaphore) = of_probe.remove(&(note.provider, note.probe)) {
            note.semaphore = semaphore;
        }
    }
}

fn store_semaphores(editor: &mut ImageEditor, semaphores: &BTreeSet<Address>, changes: &mut Vec<Change>) {
    let mut layout = Layout::of_edited(editor);
    // Storing the last of a segment stores them all.
    for &semaphore in semaphores.iter().rev() {
        if layout.is_zero_filled(semaphore) && editor.store_zeros(semaphore) {
            changes.push(Change::StoredZeros(semaphore));
            layout = Layout::of_edited(editor);
        }
    }
}

fn separate_pages(editor: &mut ImageEditor, semaphores: &BTreeSet<Address>, changes: &mut Vec<Change>) -> Result<()> {
    let mut layout = Layout::of_edited(editor);
    for &semaphore in semaphores {
        if let Some(page) = layout.shared_page(semaphore)
            && editor.start_on_own_page(page.later_segment, layout.page_size)?
        {
            changes.push(Change::SeparatedPage(semaphore));
            layout = Layout::of_edited(editor);
        }
    }
    Ok(())
}

fn mark_semaphores(editor: &mut ImageEditor, semaphores: &BTreeSet<Address>, changes: &mut Vec<Change>) -> Result<()> {
    let layout = Layout::of_edited(editor);
    let mut stored = semaphores.iter().copied().filter(|&semaphore| !layout.is_zero_filled(semaphore));
    let is_found_by_bcc = |semaphore| layout.offset_by_semaphores(semaphore) == layout.file_offset(semaphore);
    if !stored.clone().any(is_found_by_bcc)
        && let Some(first) = stored.next()
        && editor.add_marker(SEMAPHORES, OLD_SEMAPHORES, first, layout.page_size)?.is_some()
    {
        changes.push(Change::MarkedSemaphores);
    }
    Ok(())
}

fn mark_code(editor: &mut ImageEditor, notes: &mut [Note], changes: &mut Vec<Change>) -> Result<()> {
    let layout = Layout::of_edited(editor);
    let mut sites = notes.iter().map(|note| note.site).filter(|&site| layout.has_no_op_at(site));
    let is_found_by_perf = |site| layout.offset_by_base(site) == layout.file_offset(site);
    let mut base = layout.base;
    if !sites.clone().any(is_found_by_perf)
        && let Some(first) = sites.next()
        && let Some(marker) = editor.add_marker(BASE, OLD_BASE, first, layout.page_size)?
    {
        changes.push(Change::MarkedCode);
        base = Some(marker);
    }
    for note in notes {
        note.base = base.unwrap_or(note.base);
    }
    Ok(())
}
