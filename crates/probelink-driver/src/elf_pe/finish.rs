//! Writes a copy of the linker's image that has just the notes and records that the ledger keeps.

use std::borrow::Cow;
use std::io::Write;

use object::{CompressionFormat, Endian, Object, ObjectSection};
use probelink::comdat::SectionIndex;
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Offset, Plan, Streams};
use probelink_files::At;
use probelink_formats::elf::ImageEditor;
use probelink_formats::pe::Pe;
use probelink_formats::{Edits, FormatError};

use crate::descriptors;
use crate::elf_pe::image::Image;
use crate::elf_pe::note_sections;
use crate::elf_pe::symbols::functions_of;
use crate::error::Error;
use crate::format::Finished;
use crate::ledger::{ClosedLedger, ProbeCounts};
use crate::scratch::Scratch;

pub(super) fn finish(image: &Image, ledger: &ClosedLedger, plan: &Plan, scratch: &Scratch) -> Result<Finished, Error> {
    let _span = tracing::debug_span!("rewrite").entered();
    let mut counts = ProbeCounts::default();
    let mut records = Vec::new();
    let mut notes_are_kept = Vec::new();
    for &piece in ledger.pieces() {
        let object = ledger.object(piece.object);
        let is_kept = ledger.state(piece).is_kept();
        if object[object[piece.piece].section].name != RECORDS.as_bytes() {
            notes_are_kept.push(is_kept);
            counts.notes += usize::from(is_kept);
        } else if is_kept {
            records.extend_from_slice(object[piece.piece].contents);
            counts.records += 1;
        }
    }
    let functions =
        if plan.missing_descriptors().is_empty() { Vec::new() } else { functions_of(&image.file).at(&image.path)? };
    // A stripped image has no names left, and its objects still do.
    let of_objects = ledger.objects().flat_map(|object| object.definitions()).map(|definition| definition.name);
    let symbols = functions.iter().map(|function| function.name).chain(of_objects);
    let supplied = descriptors::supply(plan.missing_descriptors(), symbols, image.byte_order(), &image.path);
    let mut streams = plan.streams();
    // The plan has them in the order of the objects. An image that needs no repair keeps the linker's.
    streams.records = records;
    streams.descriptors.extend(supplied.stream);

    let changed = changed_streams(image, &streams)?;
    let file = match image.is_pe() {
        true if changed.is_empty() => None,
        true => Some(Pe::parse(image.bytes).and_then(|file| file.with_sections(&changed)).at(&image.path)?.into()),
        false => rewrite_elf(image, &changed, &notes_are_kept, scratch).at(&image.path)?,
    };
    let path = scratch.finished_image(file.as_ref())?;
    Ok(Finished { path, streams, counts, is_freshly_signed: false, warnings: supplied.warnings })
}

/// The sections whose contents differ from the image's, by name.
fn changed_streams<'s>(image: &Image, streams: &'s Streams) -> Result<Vec<(&'static str, &'s [u8])>, Error> {
    let mut changed = Vec::new();
    for (name, contents) in [(RECORDS, &streams.records), (DESCRIPTORS, &streams.descriptors)] {
        if *image.contents(name)? != **contents {
            changed.push((name, &contents[..]));
        }
    }
    Ok(changed)
}

/// None if nothing changes.
fn rewrite_elf<'e>(
    image: &Image<'e>,
    streams: &[(&str, &'e [u8])],
    notes_are_kept: &[bool],
    scratch: &Scratch,
) -> Result<Option<Edits<'e>>, FormatError> {
    let mut editor = ImageEditor::new(image.bytes)?;
    for &(name, contents) in streams {
        replace_stream(&mut editor, image, name, contents)?;
    }
    restore_version_name(&mut editor, image, scratch)?;
    note_sections::rewrite(&mut editor, &image.file, notes_are_kept)?;
    editor.is_changed().then(|| editor.finish()).transpose()
}

/// The first section of that name takes it all. One that the linker has compressed stays compressed.
fn replace_stream<'e>(
    editor: &mut ImageEditor<'e>,
    image: &Image,
    name: &str,
    mut contents: &'e [u8],
) -> Result<(), FormatError> {
    if image.sections_named(name).next().is_none() {
        let index = editor.add_section(name)?;
        return editor.replace_section(index, contents.into());
    }
    for section in image.sections_named(name) {
        let mut stored = Cow::Borrowed(std::mem::take(&mut contents));
        if section.compressed_file_range()?.format != CompressionFormat::None {
            let mut encoder =
                flate2::write::ZlibEncoder::new(editor.zlib_header(stored.len() as u64), flate2::Compression::fast());
            let compressed = encoder.write_all(&stored).and_then(|()| encoder.finish());
            stored = compressed.map_err(|error| FormatError::new(error.to_string()))?.into();
        }
        editor.replace_section(SectionIndex(section.index().0 as u32), stored)?;
    }
    Ok(())
}

/// Without a soname, lld and gold name an image's first symbol version after the path of their output.
fn restore_version_name(editor: &mut ImageEditor, image: &Image, scratch: &Scratch) -> Result<(), FormatError> {
    /// The place of the name's hash in a version definition.
    const HASH_OFFSET: u64 = 8;
    let (Some(versions), Some(strings)) =
        (image.sections_named(".gnu.version_d").next(), image.sections_named(".dynstr").next())
    else {
        return Ok(());
    };
    let temporary = scratch.image().as_os_str().as_encoded_bytes();
    let (Some(at), Some((versions_start, _)), Some((strings_start, _))) =
        (memchr::memmem::find(strings.data()?, temporary), versions.file_range(), strings.file_range())
    else {
        return Ok(());
    };
    let mut name = scratch.paths().remove_from(temporary);
    let hash = image.file.endianness().write_u32(object::elf::hash(&name));
    name.resize(temporary.len(), 0);
    editor.overwrite(Offset(strings_start + at as u64), name);
    editor.overwrite(Offset(versions_start + HASH_OFFSET), hash.to_vec());
    Ok(())
}
