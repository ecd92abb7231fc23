//! Enters each SystemTap note into the ledger.
//!
//! A note is not loaded, so to lld and mold it keeps no code alive. If they drop its code they leave the site's offset
//! in its section for an address, and in a large section that may be the address of other code.
//!
//! | State | Evidence |
//! |---|---|
//! | Live | The linker never leaves a dead note or marks each, or the map has the site's section at that address |
//! | Stripped | lld has marked it, or its address is what a note of its object has before it is linked |
//! | Folded | An equal note is live at its address. One that differs stays, and [its function should not be folded](super::folding) |

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection, SectionIndex};
use probelink::comdat::{Piece, Section};
use probelink::{Address, Offset};
use probelink_files::{At, Files};
use probelink_formats::stapsdt::{self, Layout, NOTES, Note};

use crate::elf_pe::command_line::{CommandLine, LinkerKind};
use crate::elf_pe::image::Image;
use crate::elf_pe::placement::Placement;
use crate::error::Error;
use crate::labels::FileNumber;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::warning::{Warning, WarningKind};

/// What tells one site from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity<'n> {
    site: Address,
    provider: &'n [u8],
    probe: &'n [u8],
    arguments: &'n [u8],
}

impl<'n> Identity<'n> {
    fn of(note: &Note<'n>) -> Self {
        Self { site: note.site, provider: note.provider, probe: note.probe, arguments: note.arguments }
    }
}

/// What the notes of one file become.
#[derive(Default)]
struct Expected<'n> {
    if_live: HashSet<Identity<'n>>,
    if_dead: HashSet<Identity<'n>>,
}

impl<'n> Expected<'n> {
    /// None if the file is gone.
    fn of<'a: 'n>(file: FileNumber, placement: &Placement<'n, 'a>, files: &'a Files) -> Result<Option<Self>, Error> {
        let mut expected = None;
        for input in placement.objects_of(file).iter().filter(|input| input.summary.has_notes) {
            let object = input.elf_or_coff(files)?;
            let expected: &mut Self = expected.get_or_insert_default();
            for unlinked in &object.notes {
                let identity = Identity::of(&unlinked.note);
                expected.if_dead.insert(identity);
                let code = object.code_section(SectionIndex(unlinked.section.0 as usize))?;
                let placed = placement.sections(file, code.name);
                for placed in placed.iter().filter(|section| section.size == code.size || placed.len() == 1) {
                    expected.if_live.insert(Identity { site: placed.address + Offset(identity.site.0), ..identity });
                }
            }
        }
        Ok(expected)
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

/// What the evidence says of a note, before it is compared with the others.
#[derive(Clone, Copy)]
struct Finding {
    state: State,
    /// If not, its site may be that of a function into which its own was folded.
    is_at_own_site: bool,
}

impl Finding {
    const OWN_SITE: Self = Self { state: State::Live(None), is_at_own_site: true };
    const SOME_SITE: Self = Self { state: State::Live(None), is_at_own_site: false };
    const STRIPPED: Self = Self { state: State::Stripped, is_at_own_site: false };
    const UNPROVEN: Self = Self { state: State::Unproven { is_in_image: true }, is_at_own_site: false };
}

/// Reads the evidence for each note.
pub(super) struct Evidence<'e, 'a> {
    pub image: &'e Image<'e>,
    pub placement: Option<&'e Placement<'e, 'a>>,
    pub line: &'e CommandLine,
    pub dead_are_marked: bool,
    pub files: &'a Files,
}

impl<'e> Evidence<'e, '_> {
    fn findings(&self, notes: &[Note]) -> Result<Vec<Finding>, Error> {
        let Self { image, line, .. } = *self;
        if self.dead_are_marked {
            let mark = Address(if image.file.is_64() { u64::MAX } else { u32::MAX.into() });
            let finding = |note: &Note| if note.site == mark { Finding::STRIPPED } else { Finding::OWN_SITE };
            return Ok(notes.iter().map(finding).collect());
        }
        let linker = self.placement.map(|placement| placement.map.linker);
        let may_leave_dead_notes = !matches!(linker, Some(LinkerKind::GnuLd | LinkerKind::Gold));
        if !may_leave_dead_notes && !line.folds {
            return Ok(vec![Finding::OWN_SITE; notes.len()]);
        }

        let layout = Layout::of(&image.file).at(&image.path)?;
        let origins = self.placement.map(|placement| files_of_notes(image, placement)).transpose()?.flatten();
        let mut expected_of_file: HashMap<FileNumber, Option<Expected>> = HashMap::default();
        let mut findings = Vec::new();
        for (index, note) in notes.iter().enumerate() {
            let mut expected = None;
            if let Some((placement, &file)) = self.placement.zip(origins.as_ref().and_then(|files| files.get(index))) {
                expected = match expected_of_file.entry(file) {
                    Entry::Occupied(known) => known.into_mut().as_ref(),
                    Entry::Vacant(new) => new.insert(Expected::of(file, placement, self.files)?).as_ref(),
                };
            }
            let identity = Identity::of(note);
            findings.push(match expected {
                Some(expected) if expected.if_live.contains(&identity) => Finding::OWN_SITE,
                Some(expected) if may_leave_dead_notes && expected.if_dead.contains(&identity) => Finding::STRIPPED,
                _ if may_leave_dead_notes && !layout.has_no_op_at(note.site) => Finding::STRIPPED,
                None if may_leave_dead_notes && line.collects_garbage => Finding::UNPROVEN,
                // Its code has moved: into an identical function, or because the linker has shortened instructions.
                _ => Finding::SOME_SITE,
            });
        }
        Ok(findings)
    }

    /// The notes become the ledger's last object, with one piece each. It returns those that differ and share a site.
    pub fn account(&self, ledger: &mut Ledger) -> Result<Vec<Note<'e>>, Error> {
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
        let mut merged = Vec::new();
        let mut seen = HashSet::default();
        let mut marked = BTreeSet::new();
        for (index, (note, finding)) in notes.iter().zip(findings).enumerate() {
            let mut state = finding.state;
            if state.is_kept() && !is_loaded && *owners.entry(note.site).or_insert(index) != index {
                let owner = &notes[owners[&note.site]];
                if Identity::of(owner) == Identity::of(note) || !seen.insert(Identity::of(note)) {
                    state = State::Folded;
                } else if self.line.folds {
                    merged.extend([owner.clone(), note.clone()]);
                }
            }
            if !state.is_kept() && self.dead_are_marked && self.line.folds {
                marked.insert(note.name());
            }
            ledger.add_piece(id.piece(object.add_piece(Piece::new(section, &[]))), state);
        }
        ledger.add_object(LedgerObject::OfImage(object.into()));
        if !marked.is_empty() {
            let message = format!(
                "{}: sites of {} are gone, and --icf may have folded them into other probes; lld tells only without \
                 --thinlto-cache-dir and --lto-obj-path",
                path.display(),
                Vec::from_iter(marked).join(", ")
            );
            ledger.warnings.push(Warning::new(WarningKind::Untraceable, message));
        }
        Ok(merged)
    }
}
