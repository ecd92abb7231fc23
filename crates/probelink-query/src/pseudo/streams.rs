//! Where an image's two streams are: in the image, in its debug file, or in the two files that dsymutil and `--profile-dir` write.

use std::borrow::Cow;
use std::path::Path;

use object::{BinaryFormat, Object};
use probelink::comdat::pseudo::{ByteOrder, StreamError};
use probelink::section_names::{DESCRIPTORS, MACHO_DESCRIPTORS, MACHO_RECORDS, RECORDS};
use probelink_formats::macho::MachO;
use probelink_formats::{IMAGE_ID_FILE, image_id, joined_sections};

use crate::debug::paths::{dsym_bundles, files_in_dsym};
use crate::error::{Cause, Fallible};
use crate::image_file::ImageFile;
use crate::load::Loaded;
use crate::store::slice_for;

const IN_DSYM: &str = "Contents/Resources/Profiling";

/// The two streams of an image, uncompressed.
pub(crate) struct Streams<'a> {
    pub records: Cow<'a, [u8]>,
    pub descriptors: Cow<'a, [u8]>,
    pub order: ByteOrder,
    pub is_from_bolt: bool,
}

impl<'a> Streams<'a> {
    /// Those in the file itself, which are empty if it has none.
    pub fn inside(file: &object::File<'a>) -> Fallible<Self> {
        let is_macho = file.format() == BinaryFormat::MachO;
        let read = |name| joined_sections(file, name);
        Ok(Self {
            records: read(if is_macho { MACHO_RECORDS } else { RECORDS })?,
            descriptors: read(if is_macho { MACHO_DESCRIPTORS } else { DESCRIPTORS })?,
            order: byte_order(file),
            is_from_bolt: file.section_by_name(".note.bolt_info").is_some(),
        })
    }

    /// Those of the directory that the user has named, else the image's own, else its debug file's or its dSYM's.
    pub fn find(image: &Loaded<'a>, file: &object::File<'a>) -> Fallible<Option<Self>> {
        if let Some(directory) = &image.options.profile_dir {
            let found = Self::in_directory(image, file, directory)?;
            let found = found.ok_or_else(|| Cause(format!("{} has no file pseudo_probes", directory.display())))?;
            found.require_link_of(image, file, directory)?;
            return Ok(Some(found));
        }
        // A dSYM has the headers of the image's sections, and none of their bytes.
        if !image.macho.as_ref().is_some_and(MachO::is_dsym) {
            let own = Self::inside(file)?;
            if !own.records.is_empty() {
                return Ok(Some(own));
            }
        }
        let Some(macho) = &image.macho else { return Self::in_debug_file(image, file) };
        for bundle in dsym_bundles(&image.path, image.options.dsym.as_deref()) {
            if let Some(found) = Self::in_directory(image, file, &bundle.join(IN_DSYM))? {
                require_same_build(image, file, macho, &bundle)?;
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn in_debug_file(image: &Loaded<'a>, file: &object::File<'a>) -> Fallible<Option<Self>> {
        let is_stripped = file.format() == BinaryFormat::Elf && file.section_by_name(".debug_info").is_none();
        match is_stripped.then(|| image.debug()).transpose()?.and_then(|debug| debug.separate_file()) {
            Some(separate) => Ok(Some(Self::inside(separate)?).filter(|streams| !streams.records.is_empty())),
            None => Ok(None),
        }
    }

    /// Fails if these streams, from `directory`, are shown to be of another link.
    fn require_link_of(&self, image: &ImageFile<'a>, file: &object::File<'a>, directory: &Path) -> Fallible<()> {
        let path = directory.join(IMAGE_ID_FILE);
        let is_of_image = if path.exists() {
            let recorded = image.store.files.map(&path)?.trim_ascii();
            image_id(file)?.is_some_and(|id| hex::encode(id).as_bytes() == recorded)
        } else if image.macho.as_ref().is_some_and(MachO::is_dsym) {
            true
        } else {
            let own = Self::inside(file)?;
            own.records.is_empty() || own.records == self.records
        };
        if !is_of_image {
            return Err(Cause(format!(
                "{} is of another link; give the --profile-dir of this one",
                directory.display()
            )));
        }
        Ok(())
    }

    /// For a universal file, each name ends in its slice's.
    fn in_directory(image: &ImageFile<'a>, file: &object::File, directory: &Path) -> Fallible<Option<Self>> {
        let of_slice = image.macho.as_ref().map(|macho| format!("-{}", macho.cpu()));
        for suffix in of_slice.into_iter().chain([String::new()]) {
            let records = directory.join(format!("pseudo_probes{suffix}"));
            if records.exists() {
                return Ok(Some(Self {
                    records: image.store.files.map(&records)?.into(),
                    descriptors: image.store.files.map(&directory.join(format!("pseudo_probe_descs{suffix}")))?.into(),
                    order: byte_order(file),
                    is_from_bolt: false,
                }));
            }
        }
        Ok(None)
    }

    /// Why records that hold addresses are refused. Their distances run on from one record to the next, and nothing
    /// marks where a record of the newer encoding starts.
    pub fn old_encoding(&self) -> Cause {
        Cause::new(if self.is_from_bolt {
            "BOLT has rewritten its pseudo probes, into an encoding that cannot be read; use the image that BOLT was given"
        } else {
            "its pseudo probes are in the encoding of clang 14 and before, which cannot be read or pruned; use clang 16 or later"
        })
    }
}

pub(crate) fn damaged_records(error: StreamError) -> Cause {
    Cause(format!("records: {error}"))
}

pub(crate) fn damaged_descriptors(error: StreamError) -> Cause {
    Cause(format!("descriptors: {error}"))
}

fn byte_order(file: &object::File) -> ByteOrder {
    if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big }
}

fn require_same_build(image: &ImageFile, file: &object::File, macho: &MachO, bundle: &Path) -> Fallible<()> {
    for path in files_in_dsym(bundle) {
        let dwarf = object::File::parse(slice_for(image.store.files.map(&path)?, Some(macho.cpu()))?)?;
        if dwarf.mach_uuid()? == file.mach_uuid()? {
            return Ok(());
        }
    }
    Err(Cause(format!("the pseudo probes in {} cannot be used: its UUID does not match the image's", bundle.display())))
}
