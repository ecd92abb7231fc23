//! The linker's ELF or PE image, and the sections that are to be replaced in it.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use object::{Architecture, BinaryFormat, CompressionFormat, Object, ObjectKind, ObjectSection};
use probelink::Address;
use probelink::comdat::pseudo::ByteOrder;
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink_files::At;
use probelink_formats::elf::Elf;
use probelink_formats::pe::Pe;
use probelink_formats::stapsdt::NOTES;
use probelink_formats::{Edits, FileKind, FormatError};

use super::compiled::{Function, functions_of};
use crate::Error;

pub(super) struct Image<'m> {
    pub path: &'m Path,
    bytes: &'m [u8],
    file: object::File<'m>,
    /// As they are to be stored.
    replacements: Vec<(&'static str, Cow<'m, [u8]>)>,
    /// An empty section to add.
    marker: Option<&'static str>,
}

impl<'m> Image<'m> {
    /// None for anything but a linked ELF or PE file, as after `--oformat=binary` or `--lto-emit-llvm`.
    pub fn parse(path: &'m Path, bytes: &'m [u8]) -> Result<Option<Self>, Error> {
        if !matches!(FileKind::of(bytes), FileKind::Elf | FileKind::Pe) {
            return Ok(None);
        }
        let file = object::File::parse(bytes).map_err(FormatError::from).at(path)?;
        let is_linked = file.kind() != ObjectKind::Relocatable;
        Ok(is_linked.then_some(Self { path, bytes, file, replacements: Vec::new(), marker: None }))
    }

    pub fn file(&self) -> &object::File<'m> {
        &self.file
    }

    pub fn is_pe(&self) -> bool {
        self.file.format() == BinaryFormat::Pe
    }

    pub fn byte_order(&self) -> ByteOrder {
        if self.file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big }
    }

    /// Whether its linker leaves instructions where the compiler put them. RISC-V's, for one, deletes some.
    pub fn keeps_code_intact(&self) -> bool {
        matches!(
            self.file.architecture(),
            Architecture::X86_64 | Architecture::I386 | Architecture::Aarch64 | Architecture::Arm
        )
    }

    pub fn has_probes(&self) -> bool {
        self.is_changed() || [RECORDS, DESCRIPTORS, NOTES].iter().any(|name| self.file.section_by_name(name).is_some())
    }

    pub fn is_changed(&self) -> bool {
        !self.replacements.is_empty() || self.marker.is_some()
    }

    /// The contents of a section, uncompressed; nothing if there is none.
    pub fn section(&self, name: &str) -> Result<Cow<'m, [u8]>, Error> {
        let Some(section) = self.file.section_by_name(name) else { return Ok(Cow::Borrowed(&[])) };
        Ok(section.uncompressed_data().map_err(FormatError::from).at(self.path)?)
    }

    pub fn functions(&self) -> Result<Vec<Function<'m>>, Error> {
        Ok(functions_of(&self.file).at(self.path)?)
    }

    /// From the start of `function` to the end of its section.
    pub fn code_of(&self, function: &Function) -> Result<&'m [u8], Error> {
        let section = self.file.section_by_index(function.section).map_err(FormatError::from).at(self.path)?;
        let code = section.data().map_err(FormatError::from).at(self.path)?;
        Ok(code.get(function.extent.start.wrapping_sub(section.address()) as usize..).unwrap_or(&[]))
    }

    /// A section that the linker has compressed stays compressed.
    pub fn set_section(&mut self, name: &'static str, contents: Cow<'m, [u8]>) -> Result<(), Error> {
        let old = self.section(name)?;
        if std::ptr::eq(&*old, &*contents) || old == contents {
            return Ok(());
        }
        let stored = self.file.section_by_name(name).map(|section| section.compressed_file_range());
        let is_compressed = matches!(stored, Some(Ok(range)) if range.format != CompressionFormat::None);
        let stored = if is_compressed { self.compress(&contents).at(self.path)?.into() } else { contents };
        self.replacements.push((name, stored));
        Ok(())
    }

    /// Adds an empty section to an ELF image, and gives its address.
    pub fn add_marker(&mut self, name: &'static str) -> Result<Address, Error> {
        self.marker = Some(name);
        Ok(Elf::parse(self.bytes).and_then(|image| image.marker_address()).at(self.path)?)
    }

    fn compress(&self, contents: &[u8]) -> std::io::Result<Vec<u8>> {
        let header = Elf::parse(self.bytes).map_err(std::io::Error::other)?.zlib_header(contents.len() as u64);
        let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
        encoder.write_all(contents)?;
        encoder.finish()
    }

    pub fn bytes(&self) -> &'m [u8] {
        self.bytes
    }

    /// A new file with the changes.
    pub fn rewritten(&self) -> Result<Edits<'_>, FormatError> {
        let sections: Vec<(&str, &[u8])> =
            self.replacements.iter().map(|(name, stored)| (*name, &stored[..])).collect();
        if self.is_pe() {
            return Ok(Pe::parse(self.bytes)?.with_sections(&sections)?.into());
        }
        let image = Elf::parse(self.bytes)?;
        match self.marker {
            Some(name) => Ok(Elf::parse(&image.with_sections(&sections)?)?.with_marker(name)?.into()),
            None => image.parts_with_sections(&sections),
        }
    }
}
