//! Notes that GNU `ld -r` has joined.
//!
//! A note with link order is collected together with its function. GNU `ld -r` puts all of them into one section, which it ties
//! to the first function alone. If a later link collects that function, it drops the notes of all the others too.

use foldhash::HashMap;
use probelink_files::At;
use probelink_formats::stapsdt;

use crate::elf::site::{Identity, Probe};
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::InputObject;
use crate::sections::image::Image;

/// An object with joined notes, of whose probes the image has fewer sites than the inputs.
pub(crate) fn object_with_lost_notes<'a>(
    image: &Image,
    inputs: &LinkInputs<'a>,
) -> Result<Option<&'a InputObject<'a>>, Error> {
    if !inputs.all.iter().any(|input| input.summary.has_joined_notes) {
        return Ok(None);
    }
    let mut missing: HashMap<Probe, isize> = HashMap::default();
    for input in inputs.all.iter().filter(|input| input.summary.has_notes) {
        for unlinked in &input.elf_or_coff(&inputs.store.files)?.notes {
            *missing.entry(Identity::of(&unlinked.note).probe).or_default() += 1;
        }
    }
    for note in stapsdt::of_image(&image.file).at(&image.path)? {
        *missing.entry(Identity::of(&note).probe).or_default() -= 1;
    }
    for input in inputs.all.iter().filter(|input| input.summary.has_joined_notes) {
        // The section is kept or dropped whole, so one probe that lacks no site shows that it was kept.
        let mut joined = input.elf_or_coff(&inputs.store.files)?.notes.iter().filter(|unlinked| unlinked.is_joined);
        if joined.all(|unlinked| missing[&Identity::of(&unlinked.note).probe] > 0) {
            return Ok(Some(input));
        }
    }
    Ok(None)
}
