//! Lays an ELF image out so that every tracer finds its sites and semaphores.
//!
//! [`Layout`] has the tracers' rules. lld and mold break some of them, and `--gc-sections` collects `.stapsdt.base`. No
//! flag would cure that: `-u _.stapsdt.base`, for one, could load an archive member that the link leaves out. What cannot
//! be repaired here is reported when the image is verified.

use std::collections::BTreeSet;

use foldhash::HashMap;
use probelink::Address;
use probelink_formats::FormatError;
use probelink_formats::elf::ImageEditor;
use probelink_formats::stapsdt::{BASE, Layout, Note, SEMAPHORES};

const NO_SEMAPHORE: Address = Address(0);

/// Changes `notes`, which are those that stay, and the image under them.
pub(super) fn repair(editor: &mut ImageEditor, layout: &Layout, notes: &mut [&mut Note]) -> Result<(), FormatError> {
    for note in notes.iter_mut() {
        // The linker has collected it, since no code tests it.
        if !layout.is_writable(note.semaphore) {
            note.semaphore = NO_SEMAPHORE;
        }
    }
    share_semaphores(notes);
    let semaphores = notes.iter().map(|note| note.semaphore).filter(|&semaphore| semaphore != NO_SEMAPHORE).collect();
    place_semaphores(editor, layout, &semaphores)?;

    let Some(first_site) = notes.iter().map(|note| note.site).find(|&site| layout.has_no_op_at(site)) else {
        return Ok(());
    };
    let is_found_by_perf = |note: &&mut Note| layout.offset_by_base(note.site) == layout.file_offset(note.site);
    let base = match layout.base {
        Some(base) if notes.iter().any(is_found_by_perf) => base,
        _ => editor.replace_marker(BASE, first_site)?,
    };
    for note in notes {
        note.base = base;
    }
    Ok(())
}

/// bcc and bpftrace take a probe's semaphore from its first note, which may be from a file that knew of none.
fn share_semaphores(notes: &mut [&mut Note]) {
    let mut of_probe = HashMap::default();
    for note in notes.iter().filter(|note| note.semaphore != NO_SEMAPHORE) {
        of_probe.entry((note.provider, note.probe)).or_insert(note.semaphore);
    }
    for note in notes {
        if let Some(semaphore) = of_probe.remove(&(note.provider, note.probe)) {
            note.semaphore = semaphore;
        }
    }
}

fn place_semaphores(editor: &mut ImageEditor, layout: &Layout, all: &BTreeSet<Address>) -> Result<(), FormatError> {
    let (Some(&first), Some(&last)) = (all.first(), all.last()) else { return Ok(()) };
    if layout.is_zero_filled(last) {
        editor.store_zeros(last);
    }
    if let Some(page) = layout.shared_page(first) {
        editor.start_on_own_page(first, page.size)?;
    }
    let is_found_by_bcc =
        |&semaphore: &Address| layout.offset_by_semaphores(semaphore) == layout.file_offset(semaphore);
    if !all.iter().any(is_found_by_bcc) {
        editor.replace_marker(SEMAPHORES, first)?;
    }
    Ok(())
}
