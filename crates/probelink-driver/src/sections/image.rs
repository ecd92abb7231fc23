//! The linker's ELF or PE image.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use object::{BinaryFormat, Object, ObjectSection, SectionKind};
use probelink::Address;
use probelink::comdat::pseudo::{ByteOrder, StreamError};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink_files::At;
use probelink_formats::stapsdt::NOTES;
use probelink_formats::{FormatError, joined_sections};

use crate::error::Error;
use crate::sections::object::byte_order;

pub(crate) struct Image<'r> {
    /// The output, for messages.
    pub path: PathBuf,
    pub bytes: &'r [u8],
    pub file: object::File<'r>,
}

pub(crate) fn has_notes(image: &object::File) -> bool {
    image.section_by_name(NOTES).is_some()
}

/// Whether it has a section of records or of descriptors. A PE may have only the first eight bytes of the name.
pub(crate) fn has_pseudo_probes(image: &object::File) -> bool {
    let names = [RECORDS, DESCRIPTORS, &RECORDS[..8]];
    image.sections().any(|section| section.name().is_ok_and(|name| names.contains(&name)))
}

impl<'r> Image<'r> {
    pub fn parse(path: &Path, bytes: &'r [u8]) -> Result<Self, Error> {
        Ok(Self { path: path.to_owned(), bytes, file: object::File::parse(bytes).map_err(FormatError::from).at(path)? })
    }

    pub fn is_pe(&self) -> bool {
        self.file.format() == BinaryFormat::Pe
    }

    pub fn base(&self) -> Address {
        Address(self.file.relative_address_base())
    }

    pub fn byte_order(&self) -> ByteOrder {
        byte_order(&self.file)
    }

    pub fn sections_named(&self, name: &str) -> impl Iterator<Item = object::Section<'r, '_>> {
        self.file.sections().filter(move |section| section.name() == Ok(name))
    }

    /// The contents of the sections of one name, uncompressed and in order. Mostly there is one, or none.
    pub fn contents(&self, name: &str) -> Result<Cow<'r, [u8]>, Error> {
        Ok(joined_sections(&self.file, name).map_err(FormatError::from).at(&self.path)?)
    }

    pub fn damaged_stream(&self, section: &str, cause: StreamError) -> probelink::Error {
        probelink::Error::Stream { object: self.path.display().to_string(), section: section.into(), cause }
    }

    /// From `address` to the end of its section; nothing if no code is there.
    pub fn code_at(&self, Address(address): Address) -> Result<&'r [u8], Error> {
        let holds = |section: &object::Section| address.wrapping_sub(section.address()) < section.size();
        let mut code = self.file.sections().filter(|section| section.kind() == SectionKind::Text);
        let Some(section) = code.find(holds) else { return Ok(&[]) };
        let contents = section.data().map_err(FormatError::from).at(&self.path)?;
        Ok(contents.get((address - section.address()) as usize..).unwrap_or(&[]))
    }
}
