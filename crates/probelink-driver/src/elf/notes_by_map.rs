//! Judges SystemTap notes by the linker's map, which says from which file each came, and where that file's code is.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use object::SectionIndex;
use probelink::{Address, Offset};
use probelink_files::{At, Files};
use probelink_formats::stapsdt::{self, Layout, NOTES, Note};

use crate::elf::site::{Finding, Identity};
use crate::error::Error;
use crate::inputs::labels::FileNumber;
use crate::sections::image::Image;
use crate::sections::map::InputSection;
use crate::sections::object::CodeSection;
use crate::sections::placement::Placement;

/// The notes of one file before they are linked, and the places of the sections that hold their sites.
#[derive(Default)]
struct FileNotes<'n> {
    /// What a note looks like if the linker has dropped its code.
    unlinked: HashSet<Identity<'n>>,
    /// The same notes, each with its section as the map has it.
    in_sections: HashSet<(CodeSection<'n>, Identity<'n>)>,
    /// By address.
    placed: Vec<&'n InputSection<'n>>,
}

impl<'n> FileNotes<'n> {
    /// None if the file is gone.
    fn of<'a: 'n>(file: FileNumber, placement: &Placement<'n, 'a>, files: &'a Files) -> Result<Option<Self>, Error> {
        let mut notes = None;
        let mut names = HashSet::default();
        for input in placement.objects_of(file).iter().filter(|input| input.summary.has_notes) {
            let object = input.elf_or_coff(files)?;
            let notes: &mut Self = notes.get_or_insert_default();
            for unlinked in &object.notes {
                let mut section = object.code_section(SectionIndex(unlinked.section.0 as usize))?;
                let placed = placement.sections(file, section.name);
                // A linker that shortens instructions changes the size.
                if let [only] = placed {
                    section.size = only.size;
                }
                let identity = Identity::of(&unlinked.note);
                notes.unlinked.insert(identity);
                notes.in_sections.insert((section, identity));
                if names.insert(section.name) {
                    notes.placed.extend(placed.iter().filter(|section| section.size > 0));
                }
            }
        }
        if let Some(notes) = &mut notes {
            notes.placed.sort_by_key(|section| section.address);
        }
        Ok(notes)
    }

    /// Whether the map puts a site of this file where `linked` says.
    fn has_site(&self, linked: Identity<'n>) -> bool {
        let before = &self.placed[..self.placed.partition_point(|section| section.address <= linked.address)];
        let Some(last) = before.last() else { return false };
        let offset = Offset(linked.address.0 - last.address.0);
        let unlinked = Identity { address: Address(0) + offset, ..linked };
        // Sections of an overlay share their address.
        let mut there = before.iter().rev().take_while(|section| section.address == last.address);
        there.any(|it| self.in_sections.contains(&(CodeSection { name: it.name, size: it.size }, unlinked)))
    }
}

/// The file of each note, if the map tells.
fn files_of_notes(image: &Image, placement: &Placement) -> Result<Option<Vec<FileNumber>>, Error> {
    let contents = image.contents(NOTES)?;
    let Some(contributions) = placement.contributions(NOTES, &contents) else { return Ok(None) };
    let mut files = Vec::new();
    for contribution in contributions {
        let count = stapsdt::of_section(&image.file, contribution.bytes).at(&image.path)?.len();
        files.extend(std::iter::repeat_n(contribution.file, count));
    }
    Ok(Some(files))
}

/// One finding for each of `notes`, which are all of the image's.
pub(super) fn findings<'n, 'a: 'n>(
    notes: &[Note<'n>],
    image: &Image,
    placement: &Placement<'n, 'a>,
    files: &'a Files,
    may_have_dead_notes: bool,
) -> Result<Vec<Finding>, Error> {
    let layout = Layout::of(image.bytes).at(&image.path)?;
    let origins = files_of_notes(image, placement)?;
    let mut of_file: HashMap<FileNumber, Option<FileNotes>> = HashMap::default();
    let mut findings = Vec::new();
    for (index, note) in notes.iter().enumerate() {
        let known = match origins.as_ref().and_then(|files| files.get(index)).map(|&file| (file, of_file.entry(file))) {
            Some((_, Entry::Occupied(known))) => known.into_mut().as_ref(),
            Some((file, Entry::Vacant(new))) => new.insert(FileNotes::of(file, placement, files)?).as_ref(),
            None => None,
        };
        let identity = Identity::of(note);
        findings.push(match known {
            Some(known) if known.has_site(identity) => Finding::OWN_SITE,
            Some(known) if may_have_dead_notes && known.unlinked.contains(&identity) => Finding::STRIPPED,
            _ if may_have_dead_notes && !layout.has_no_op_at(note.site) => Finding::STRIPPED,
            None if may_have_dead_notes => Finding::UNPROVEN,
            // Its code has moved: into an identical function, or because the linker has shortened instructions.
            _ => Finding::SOME_SITE,
        });
    }
    Ok(findings)
}
