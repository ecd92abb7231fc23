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

/// What becomes of the notes whose functions are not among `live`. In a large section, that may look like an address.
fn as_if_dead<'a>(search: &mut Search<'_, '_, 'a>, live: &HashSet<&[u8]>) -> Result<HashSet<Identity<'a>>, Error> {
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
            let dead = notes.at(unit.label().as_ref())?.into_iter().filter(|own| !live.contains(own.function));
            identities.extend(dead.map(|own| Identity::of(&own.note)));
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
        let live = image.functions()?.iter().map(|function| function.name).collect();
        // Without all of its symbols, the image does not show which functions are gone.
        let dead = if search.invocation.hides_symbols { HashSet::default() } else { as_if_dead(search, &live)? };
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
