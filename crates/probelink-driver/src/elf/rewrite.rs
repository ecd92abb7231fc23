//! Writes the new notes and pseudo-probe streams into a copy of an ELF image.

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;

use object::{CompressionFormat, Endian, Object, ObjectSection};
use probelink::Offset;
use probelink::comdat::SectionIndex;
use probelink_files::At;
use probelink_formats::elf::ImageEditor;
use probelink_formats::{FormatError, stapsdt};

use crate::error::Error;
use crate::output::scratch::Scratch;
use crate::sections::image::Image;

/// Gives the path of the finished image, which is the linker's own file if nothing changes.
pub(crate) fn rewrite(
    image: &Image,
    streams: &[(&'static str, &[u8])],
    notes_are_kept: &[bool],
    scratch: &Scratch,
) -> Result<PathBuf, Error> {
    let output = &image.path;
    let mut editor = ImageEditor::new(image.bytes).at(output)?;
    for &(name, contents) in streams {
        replace_stream(&mut editor, image, name, contents).at(output)?;
    }
    restore_version_name(&mut editor, image, scratch).at(output)?;
    // What cannot be repaired is reported when the image is verified.
    stapsdt::repair_linked(&mut editor, &image.file, notes_are_kept).at(output)?;
    let edits = editor.is_changed().then(|| editor.finish()).transpose().at(output)?;
    Ok(scratch.finished_image(edits.as_ref())?)
}

/// The first section of that name gets all of `contents`. A section that the linker has compressed stays compressed.
fn replace_stream<'e>(
    editor: &mut ImageEditor<'e>,
    image: &Image,
    name: &'static str,
    mut contents: &'e [u8],
) -> Result<(), FormatError> {
    if image.sections_named(name).next().is_none() {
        let index = editor.add_section(name)?;
        return editor.replace_section(index, contents.into());
    }
    for section in image.sections_named(name) {
        let index = SectionIndex(section.index().0 as u32);
        let mut stored = Cow::Borrowed(std::mem::take(&mut contents));
        let end = Offset(stored.len() as u64);
        editor.move_symbols(index, &|place| place.min(end))?;
        if section.compressed_file_range()?.format != CompressionFormat::None {
            let mut encoder =
                flate2::write::ZlibEncoder::new(editor.zlib_header(stored.len() as u64), flate2::Compression::fast());
            let compressed = encoder.write_all(&stored).and_then(|()| encoder.finish());
            stored = compressed.map_err(|error| FormatError::new(error.to_string()))?.into();
        }
        editor.replace_section(index, stored)?;
    }
    Ok(())
}

/// Without a soname, some linkers name an image's first symbol version after the path of their output.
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
