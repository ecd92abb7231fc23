//! Enters each SystemTap note into the ledger.
//!
//! A note is not loaded, so to some linkers it keeps no code alive. If they drop its code, they leave the site's offset
//! in its section for an address, and in a large section that may be the address of other code.
//!
//! | State | Evidence |
//! |---|---|
//! | Live | The linker never leaves a dead note or marks each, or the map has the site's section at that address |
//! | Stripped | The linker has marked it, or its address is what a note of its object has before it is linked |
//! | Folded | An equal note is live at its address. One that differs stays, and [its function should not be folded](crate::elf::folding) |

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection};
use probelink::Address;
use probelink::comdat::{Piece, Section};
use probelink_files::At;
use probelink_formats::stapsdt::{self, NOTES, Note};

use crate::command::elf_or_pe::CommandLine;
use crate::elf::site::{Finding, Identity, Probe};
use crate::elf::{notes_by_map, notes_by_symbols};
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::sections::image::Image;
use crate::sections::placement::Placement;

/// Whether a linker has marked each note as one of code that it has dropped or folded.
pub(crate) fn marks_of(image: &Image) -> Result<Vec<bool>, Error> {
    let mark = Address(if image.file.is_64() { u64::MAX } else { u32::MAX.into() });
    Ok(stapsdt::of_image(&image.file).at(&image.path)?.iter().map(|note| note.site == mark).collect())
}

/// For the notes of a link without marks. `marks` are from an earlier link that differed in nothing else.
///
/// A note that had a mark is dead, unless it now has the address of a live one, into whose function its own was folded.
fn findings_by_earlier_marks(notes: &[Note], marks: &[bool]) -> Vec<Finding> {
    let unmarked = notes.iter().zip(marks).filter(|(_, is_marked)| !**is_marked);
    let live_sites: HashSet<Address> = unmarked.map(|(note, _)| note.site).collect();
    let finding = |(note, &is_marked): (&Note, &bool)| match is_marked {
        false => Finding::OWN_SITE,
        true if live_sites.contains(&note.site) => Finding::SOME_SITE,
        true => Finding::STRIPPED,
    };
    notes.iter().zip(marks).map(finding).collect()
}

/// Reads the evidence for each note.
pub(crate) struct Evidence<'e, 'a> {
    pub image: &'e Image<'e>,
    pub placement: Option<&'e Placement<'e, 'a>>,
    pub line: &'e CommandLine,
    pub inputs: &'e LinkInputs<'a>,
    pub dead_are_marked: bool,
    /// The [marks](marks_of) of an earlier link.
    pub earlier_marks: Option<&'e [bool]>,
    pub may_have_dead_notes: bool,
    pub has_lto: bool,
}

impl<'e> Evidence<'e, '_> {
    fn findings(&self, notes: &[Note<'e>]) -> Result<Vec<Finding>, Error> {
        let Self { image, line, inputs, may_have_dead_notes, .. } = *self;
        if let Some(marks) = self.earlier_marks.filter(|marks| marks.len() == notes.len()) {
            return Ok(findings_by_earlier_marks(notes, marks));
        }
        if self.dead_are_marked && self.earlier_marks.is_none() {
            let finding = |is_marked| if is_marked { Finding::STRIPPED } else { Finding::OWN_SITE };
            return Ok(marks_of(image)?.into_iter().map(finding).collect());
        }
        match self.placement {
            _ if notes.is_empty() || !may_have_dead_notes && !line.folds => Ok(vec![Finding::OWN_SITE; notes.len()]),
            Some(placement) => {
                notes_by_map::findings(notes, image, placement, &inputs.store.files, may_have_dead_notes)
            }
            None => notes_by_symbols::findings(notes, image, inputs, self.has_lto),
        }
    }

    /// The notes become the ledger's last object, with one piece each. It returns the probes that share a site with another.
    pub fn account(&self, ledger: &mut Ledger) -> Result<HashSet<Probe<'e>>, Error> {
        let path = &self.image.path;
        let notes = stapsdt::of_image(&self.image.file).at(path)?;
        // A section that is loaded keeps its code alive, and cannot change its size.
        let is_loaded = self.image.sections_named(NOTES).any(|section| section.address() != 0);
        let findings = if is_loaded { vec![Finding::OWN_SITE; notes.len()] } else { self.findings(&notes)? };
        // The note that stays at each address.
        let mut owners: HashMap<Address, usize> = HashMap::default();
        for (index, note) in notes.iter().enumerate().filter(|&(index, _)| findings[index].is_at_own_site) {
            owners.entry(note.site).or_insert(index);
        }

        let mut object = probelink::Object::new(path.to_string_lossy(), None);
        let section = object.add_section(Section::new(NOTES.as_bytes()));
        let id = ledger.next_object();
        let mut merged = HashSet::default();
        let mut seen = HashSet::default();
        for (index, (note, finding)) in notes.iter().zip(findings).enumerate() {
            let mut state = finding.state;
            if state.is_kept() && !is_loaded && *owners.entry(note.site).or_insert(index) != index {
                let owner = &notes[owners[&note.site]];
                if Identity::of(owner) == Identity::of(note) || !seen.insert(Identity::of(note)) {
                    state = State::Folded;
                } else if self.line.folds {
                    merged.extend([Identity::of(owner).probe, Identity::of(note).probe]);
                }
            }
            ledger.add_piece(id.piece(object.add_piece(Piece::new(section, &[]))), state);
        }
        ledger.add_object(LedgerObject::OfImage(object.into()));
        Ok(merged)
    }
}
