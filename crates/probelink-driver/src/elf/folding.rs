//! Keeps `--icf` from folding functions whose probes differ.
//!
//! Linkers compare code and relocations, and not notes. Our header has a relocation that sets each site apart. With any
//! other, the first link shows what was folded, and the next names those functions in `--keep-unique`. Not every linker
//! has that flag, and it takes only global symbols.

use std::collections::BTreeSet;
use std::ffi::OsString;

use foldhash::HashSet;
use object::SectionIndex;
use probelink_files::Files;
use probelink_files::os::os_string_of;
use probelink_formats::stapsdt::Note;

use crate::error::Error;
use crate::sections::placement::Placement;

/// A symbol of each section of code that has a note like one of `merged`.
pub(crate) fn symbols_to_keep_unique<'a>(
    merged: &[Note],
    placement: &Placement<'_, 'a>,
    files: &'a Files,
) -> Result<BTreeSet<OsString>, Error> {
    let mut symbols = BTreeSet::new();
    if merged.is_empty() {
        return Ok(symbols);
    }
    let merged: HashSet<_> = merged.iter().map(|note| (note.provider, note.probe, note.arguments)).collect();
    let inputs = placement.files().flat_map(|file| placement.objects_of(file));
    for input in inputs.filter(|input| input.summary.has_notes) {
        let object = input.elf_or_coff(files)?;
        let mut sections = HashSet::default();
        for unlinked in &object.notes {
            if merged.contains(&(unlinked.note.provider, unlinked.note.probe, unlinked.note.arguments)) {
                sections.insert(SectionIndex(unlinked.section.0 as usize));
            }
        }
        for function in object.global_functions()? {
            // The flag takes no version.
            if !function.name.contains(&b'@') && sections.remove(&function.section) {
                symbols.insert(os_string_of(function.name));
            }
        }
    }
    Ok(symbols)
}
