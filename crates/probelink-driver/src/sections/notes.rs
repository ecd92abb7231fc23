//! SystemTap notes follow their functions.
//!
//! With `--gc-sections`, lld keeps the note of a dead function, and gives it the site's offset in its section for an
//! address. It also collects `.stapsdt.base`, and the semaphores if no code tests one. All three are mended in the image,
//! since `-u _.stapsdt.base` could load an archive member that the link would have left out.

use foldhash::HashSet;
use probelink::Address;
use probelink_files::At;
use probelink_formats::stapsdt::{self, BASE, Layout, NOTES, Note};
use probelink_formats::{FileKind, FormatError};
use rayon::prelude::*;

use super::image::Image;
use super::search::Search;
use crate::Error;
use crate::inputs::Unit;

/// What tells one site from all others.
#[derive(PartialEq, Eq, Hash)]
struct Identity<'a> {
    site: Address,
    provider: &'a [u8],
    probe: &'a [u8],
    arguments: &'a [u8],
}

impl<'a> Identity<'a> {
    fn of(note: &Note<'a>) -> Self {
        Self { site: note.site, provider: note.provider, probe: note.probe, arguments: note.arguments }
    }
}

/// What each note of the inputs becomes if its code is dead. In a large section, that may look like an address.
fn as_if_dead<'a>(search: &mut Search<'_, '_, 'a>) -> Result<HashSet<Identity<'a>>, Error> {
    search.open_named()?;
    let read = |unit: &&Unit<'a>| -> Result<_, FormatError> {
        if unit.kind != FileKind::Elf {
            return Ok(Vec::new());
        }
        let file = object::File::parse(unit.member.bytes)?;
        if object::Object::kind(&file) == object::ObjectKind::Relocatable {
            stapsdt::of_object(&file)
        } else {
            Ok(Vec::new())
        }
    };
    let units = search.units.as_slice();
    let mut identities = HashSet::default();
    for (unit, notes) in units.iter().zip(units.par_iter().map(read).collect::<Vec<_>>()) {
        // A member that the linker could not read was not loaded.
        if notes.is_ok() || !unit.is_lazy {
            identities.extend(notes.at(unit.label().as_ref())?.iter().map(|own| Identity::of(&own.note)));
        }
    }
    Ok(identities)
}

pub(super) fn repair(image: &mut Image, search: &mut Search) -> Result<(), Error> {
    let mut notes = stapsdt::of_image(image.file()).at(image.path)?;
    if notes.is_empty() {
        return Ok(());
    }
    let layout = Layout::of(image.file()).at(image.path)?;
    if search.invocation.collects_garbage {
        let dead = as_if_dead(search)?;
        notes.retain(|note| layout.has_no_op_at(note.site) && !dead.contains(&Identity::of(note)));
    }
    // Functions that the linker has folded into one must not fire twice.
    let mut seen = HashSet::default();
    notes.retain(|note| seen.insert(Identity::of(note)));

    let base = match layout.base {
        None if !notes.is_empty() => image.add_marker(BASE)?,
        base => base.unwrap_or(Address(0)),
    };
    let mut section = Vec::new();
    for mut note in notes {
        note.base = base;
        if !layout.is_writable(note.semaphore) {
            note.semaphore = Address(0);
        }
        note.write(image.file(), &mut section);
    }
    image.set_section(NOTES, section.into())
}
