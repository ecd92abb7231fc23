//! Repairs the notes of an image and the layout under them: after a link that has shown which notes are live, or by what a
//! finished image shows itself.

use std::collections::HashSet;

use object::{Object, ObjectSection};

use crate::elf::ImageEditor;
use crate::error::Result;
use crate::stapsdt::changes::Change;
use crate::stapsdt::faults::{Fault, faults_of};
use crate::stapsdt::layout::Layout;
use crate::stapsdt::notes::{self, NO_SEMAPHORE, NOTES, Note};
use crate::stapsdt::{placing, sections};

/// The result of a repair.
#[derive(Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// What was done. There is nothing if the image was right.
    pub changes: Vec<Change>,
    /// What no edit can cure.
    pub faults: Vec<Fault>,
}

/// `judge` is given each note of `file` in order. It gives none for one that is dead.
fn repair<'n>(
    editor: &mut ImageEditor,
    file: &object::File<'n>,
    mut judge: impl FnMut(&Note<'n>) -> Option<Note<'n>>,
) -> Result<Repaired> {
    let mut kept = Vec::new();
    let mut repaired = Vec::new();
    let mut removed = 0;
    // The notes of a section that is loaded are part of the program, and stay as they are.
    let mut loaded = Vec::new();
    let mut sections = Vec::new();
    for section in file.sections().filter(|section| section.name() == Ok(NOTES)) {
        let first = kept.len();
        for note in notes::of_section(file, section.data()?)? {
            match judge(&note) {
                _ if section.address() != 0 => loaded.push(note),
                Some(live) => {
                    kept.push(note);
                    repaired.push(live);
                }
                None => removed += 1,
            }
        }
        if section.address() == 0 {
            sections.push((section, first..kept.len()));
        }
    }

    let mut changes = Vec::from_iter((removed > 0).then_some(Change::RemovedNotes(removed)));
    changes.extend(placing::repair(editor, &mut repaired)?);
    let corrected = kept.iter().zip(&repaired).filter(|(old, new)| old != new).count();
    changes.extend((corrected > 0).then_some(Change::CorrectedNotes(corrected)));
    for (section, positions) in sections {
        sections::rewrite(editor, file, &section, &kept[positions.clone()], &repaired[positions])?;
    }
    repaired.extend(loaded);
    Ok(Repaired { changes, faults: faults_of(&repaired, &Layout::of_edited(editor)) })
}

/// For an image that was just linked. `are_kept` has an entry for each note of `file`, in order.
pub fn repair_linked(editor: &mut ImageEditor, file: &object::File, are_kept: &[bool]) -> Result<Repaired> {
    let mut are_kept = are_kept.iter();
    repair(editor, file, |note| (are_kept.next() != Some(&false)).then(|| note.clone()))
}

/// For an image of which nothing else is known. A note is dead if no no-op is at its site, or an equal one comes before it.
pub fn repair_finished(editor: &mut ImageEditor, file: &object::File) -> Result<Repaired> {
    let layout = Layout::of_edited(editor);
    let mut seen = HashSet::new();
    repair(editor, file, |note| {
        let mut live = note.clone();
        if !layout.has_no_op_at(note.site) {
            // The image may have moved since it was linked, as under prelink.
            live.site = layout.adjust(note, note.site);
            if note.semaphore != NO_SEMAPHORE {
                live.semaphore = layout.adjust(note, note.semaphore);
            }
        }
        let is_live = layout.has_no_op_at(live.site);
        (is_live && seen.insert((live.site, live.provider, live.probe, live.arguments))).then_some(live)
    })
}
