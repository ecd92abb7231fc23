//! Writes a placed plan into the linker's image.
//!
//! Generated sections can be many times the size of the code. So each is made in a buffer, hashed for the signature
//! and written straight to the file, on all cores. The rest are small edits to a private mapping.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{GeneratedIndex, GeneratedSection, Offset, Patch, Placed, Streams};
use probelink_files::{At, map_private, put_in_place};
use probelink_formats::FormatError;
use probelink_formats::macho::{Edits, ImageEditor, MachO, Written, WrittenSection, fill_out};
use rayon::prelude::*;

use super::pool::{Pools, Slot};
use super::reserve::Timing;
use super::{Run, Session, side_files};
use crate::Error;
use crate::scratch::{apply_edits, remove, write_edits};

/// All that goes into the image.
pub(super) struct Writer<'w> {
    pub session: &'w Session<'w>,
    pub run: &'w Run,
    pub pools: Pools,
    pub sections: &'w [GeneratedSection],
    /// One for each of `sections`.
    pub slots: Vec<Slot>,
    pub placed: Placed<'w>,
    /// Those that the linker has not made itself.
    pub patches: Vec<Patch>,
    /// Set if the image has a segment of pseudo probes.
    pub streams: Option<Streams>,
}

fn write_sections(
    placed: &Placed,
    slots: &[Slot],
    file: &File,
    will_sign: bool,
    output: &Path,
) -> Result<Vec<Written>, Error> {
    let write_one = |buffer: &mut Vec<u8>, (index, slot): (usize, &Slot)| {
        placed.write_section(GeneratedIndex(index), buffer)?;
        file.write_all_at(buffer, slot.offset.0).at(output)?;
        Ok(Written::new(slot.offset, buffer, will_sign))
    };
    // Collected first, so that the error does not depend on the threads.
    let written: Vec<_> = slots.par_iter().enumerate().with_max_len(1).map_init(Vec::new, write_one).collect();
    written.into_iter().collect()
}

impl Writer<'_> {
    /// `image` is as the linker left it.
    pub fn write(self, image: &MachO) -> Result<(), Error> {
        let _span = tracing::debug_span!("write").entered();
        let Session { scratch, invocation, .. } = self.session;
        let output = &invocation.output;
        let will_sign = image.is_signed() || self.signing_identifier().is_some();
        let hollow = self.pools.hollow_sections();
        // An image with hollow rooms is copied into a new file, around them.
        let copy =
            (!hollow.is_empty()).then(|| fill_out(image, hollow, &self.pools.sections())).transpose().at(output)?;
        let path = if copy.is_some() { scratch.path("whole") } else { scratch.image().to_owned() };
        let file = File::options().write(true).create(true).truncate(false).open(&path).at(output)?;
        let own_map = side_files::own_map(self.session);
        let (written, copied) = rayon::join(
            || write_sections(&self.placed, &self.slots, &file, will_sign, output),
            || {
                // A large map takes time to remove, which is best not left for the end.
                if let Some(map) = own_map {
                    remove(&map);
                }
                copy.as_ref().map_or(Ok(()), |copy| apply_edits(&file, copy))
            },
        );
        let written = written?;
        copied.at(output)?;
        if copy.is_some() {
            file.set_permissions(scratch.image().metadata().at(output)?.permissions()).at(output)?;
            put_in_place(&path, scratch.image()).at(output)?;
        }

        let mut bytes = map_private(scratch.image())?;
        let places = self.places_of_patches(&MachO::parse(&bytes).at(output)?)?;
        let edits = self.edit(&mut bytes, &places, written).at(output)?;
        Ok(write_edits(scratch.image(), &edits).at(output)?)
    }

    fn signing_identifier(&self) -> Option<&[u8]> {
        self.session.linker.signing_identifier(self.session, self.run)
    }

    fn places_of_patches(&self, image: &MachO) -> Result<Vec<Offset>, Error> {
        let place_of = |patch: &Patch| match image.code_at(patch.address) {
            Some((offset, _)) => Ok(offset),
            None => Err(Error::Mismatch(format!("the site at {} is outside the image", patch.address))),
        };
        self.patches.iter().map(place_of).collect()
    }

    fn edit<'b>(
        &self,
        bytes: &'b mut [u8],
        places: &[Offset],
        written: Vec<Written>,
    ) -> Result<Edits<'b>, FormatError> {
        let mut editor = ImageEditor::new(bytes);
        for (patch, &place) in self.patches.iter().zip(places) {
            editor.write(place, &patch.code)?;
        }
        for ((section, slot), contents) in self.sections.iter().zip(&self.slots).zip(written) {
            let section =
                WrittenSection { name: &section.name, flags: section.flags(), address: slot.address, contents };
            editor.adopt_section(slot.section, section)?;
        }
        let unused = self.pools.retire_rest(self.sections, &mut editor)?;
        // A top-up comes with many spare sections, and with a link beside which renumbering costs nothing.
        if matches!(self.run.reservation.timing, Timing::AfterLto(_)) {
            editor.remove_sections(&unused)?;
        }
        if let Some(Streams { records, descriptors, .. }) = &self.streams {
            let contents = [(MACHO_RECORDS, &records[..]), (MACHO_DESCRIPTORS, descriptors)];
            editor.repack_segment(MACHO_SEGMENT.as_bytes(), &contents)?;
        }
        self.session.linker.tidy(&mut editor)?;
        let traces = &self.session.traces;
        let may_name_scratch = self.run.lto.as_ref().is_some_and(|lto| lto.is_temporary);
        if may_name_scratch && editor.rename_debug_objects(|path| traces.are_in(path), traces.lto_name.as_bytes())? {
            editor.renew_uuid(|body| xxhash_rust::xxh3::xxh3_128(body).to_le_bytes())?;
        }
        editor.finish(self.signing_identifier())
    }
}
