//! Released items that probelink no longer uses. They keep working.

#![allow(deprecated)]

pub(crate) mod elf {
    use goblin::elf::header::ET_REL;
    pub use goblin::elf::section_header::{self as constants, SectionHeader};
    use goblin::elf::section_header::{SHF_COMPRESSED, SHN_LORESERVE, SHN_XINDEX, SHT_SYMTAB, SHT_SYMTAB_SHNDX};
    use goblin::elf::sym::{STB_LOCAL, STB_WEAK, STT_FILE, STT_SECTION, Sym};
    use probelink_comdat::pseudo::ByteOrder;
    use probelink_comdat::{Address, SectionIndex};
    use scroll::Pread;

    use crate::bytes::until_nul;
    use crate::edits::Edits;
    use crate::elf::editor::{ImageEditor, zlib_header};
    use crate::elf::headers::Headers;
    use crate::error::{Result, fail};

    /// An entry of the symbol table.
    #[derive(Debug, Clone, Copy)]
    #[non_exhaustive]
    #[deprecated = "read ELF with the `object` crate"]
    pub struct Symbol<'a> {
        /// Its name, or its section's if it stands for one.
        pub name: &'a [u8],
        /// The section that defines it, unless it only stands for a section or a file.
        pub section: Option<SectionIndex>,
        /// Whether other objects see it.
        pub external: bool,
        /// Whether another definition may replace it.
        pub weak: bool,
    }

    /// An ELF file of either width and byte order.
    #[derive(Debug, Clone)]
    #[deprecated = "read ELF with the `object` crate, and edit it with `elf::ImageEditor`"]
    pub struct Elf<'a> {
        headers: Headers<'a>,
    }

    impl<'a> Elf<'a> {
        /// Parses the header and the section headers.
        pub fn parse(bytes: &'a [u8]) -> Result<Self> {
            Ok(Self { headers: Headers::parse(bytes)? })
        }

        /// Whether it is a relocatable object.
        pub fn is_object(&self) -> bool {
            self.headers.file.e_type == ET_REL
        }

        /// Its `e_machine`.
        pub fn machine(&self) -> u16 {
            self.headers.file.e_machine
        }

        /// Its byte order.
        pub fn byte_order(&self) -> ByteOrder {
            if self.headers.context.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big }
        }

        /// Its section headers, the null one included.
        pub fn sections(&self) -> &[SectionHeader] {
            &self.headers.sections
        }

        /// The name of a section.
        pub fn name(&self, section: &SectionHeader) -> &'a [u8] {
            self.headers.name(section)
        }

        /// The bytes of a section; none for a zero-filled one.
        pub fn contents(&self, section: &SectionHeader) -> Result<&'a [u8]> {
            self.headers.contents(section)
        }

        /// The contents of a section as 32-bit words.
        pub fn words(&self, section: &SectionHeader) -> Result<impl Iterator<Item = u32> + use<'a>> {
            let decode = if self.headers.context.is_little_endian() { u32::from_le_bytes } else { u32::from_be_bytes };
            Ok(self.contents(section)?.as_chunks().0.iter().map(move |word| decode(*word)))
        }

        /// The contents of the first section called `name`, which must not be compressed.
        pub fn section_named(&self, name: &str) -> Result<Option<&'a [u8]>> {
            match self.sections().iter().find(|section| self.name(section) == name.as_bytes()) {
                Some(section) if section.sh_flags & u64::from(SHF_COMPRESSED) != 0 => {
                    fail(format!("section {name} is compressed"))
                }
                found => found.map(|section| self.contents(section)).transpose(),
            }
        }

        /// The symbol table, in order.
        pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
            let of_type = |kind| self.sections().iter().find(|section| section.sh_type == kind);
            let Some(table) = of_type(SHT_SYMTAB) else { return Ok(Vec::new()) };
            let strings = self.headers.strings(table.sh_link as usize)?;
            let mut extended =
                of_type(SHT_SYMTAB_SHNDX).map(|section| self.words(section)).transpose()?.into_iter().flatten();
            let read = |entry: &[u8]| {
                let (raw, extended): (Sym, _) = (entry.pread_with(0, self.headers.context)?, extended.next());
                let index = match raw.st_shndx as u32 {
                    SHN_XINDEX => extended,
                    0 | SHN_LORESERVE.. => None,
                    index => Some(index),
                };
                let name = match index.and_then(|index| self.sections().get(index as usize)) {
                    Some(section) if raw.st_type() == STT_SECTION && raw.st_name == 0 => self.name(section),
                    _ => until_nul(strings.get(raw.st_name..).unwrap_or_default()),
                };
                let section = index.filter(|_| !matches!(raw.st_type(), STT_SECTION | STT_FILE)).map(SectionIndex);
                Ok(Symbol { name, section, external: raw.st_bind() != STB_LOCAL, weak: raw.st_bind() == STB_WEAK })
            };
            self.contents(table)?.chunks_exact(Sym::size(self.headers.context.container)).map(read).collect()
        }

        /// A copy of the image in which the section `name`, which is not loaded, holds `contents`. It is added if missing.
        pub fn with_section(&self, name: &str, contents: &[u8]) -> Result<Vec<u8>> {
            self.with_sections(&[(name, contents)])
        }

        /// Where [`with_marker`](Self::with_marker) puts its section: at the image's first code.
        pub fn marker_address(&self) -> Result<Address> {
            match self.headers.sections.iter().find(|section| section.is_executable() && section.sh_size > 0) {
                Some(code) => Ok(Address(code.sh_addr)),
                None => fail("it has no code"),
            }
        }

        /// A copy of the image with one more section, which is empty and has an address.
        pub fn with_marker(&self, name: &str) -> Result<Vec<u8>> {
            let mut editor = ImageEditor::new(self.headers.bytes)?;
            editor.add_marker(name, self.marker_address()?)?;
            Ok(editor.finish()?.to_bytes())
        }

        /// The header before `size` bytes that zlib has compressed, in a section with `SHF_COMPRESSED`.
        pub fn zlib_header(&self, size: u64) -> Vec<u8> {
            zlib_header(&self.headers, size)
        }

        /// Like [`with_section`](Self::with_section), for several.
        pub fn with_sections(&self, replacements: &[(&str, &[u8])]) -> Result<Vec<u8>> {
            Ok(self.parts_with_sections(replacements)?.to_bytes())
        }

        /// Like [`with_sections`](Self::with_sections), as what to write into a new file. Nothing large is copied.
        pub fn parts_with_sections<'r>(&self, replacements: &[(&str, &'r [u8])]) -> Result<Edits<'r>>
        where
            'a: 'r,
        {
            let mut editor = ImageEditor::new(self.headers.bytes)?;
            for &(name, contents) in replacements {
                let index = match self.sections().iter().position(|section| self.name(section) == name.as_bytes()) {
                    Some(index) => SectionIndex(index as u32),
                    None => editor.add_section(name)?,
                };
                editor.replace_section(index, contents.into())?;
            }
            editor.finish()
        }
    }
}

#[cfg(feature = "images")]
pub(crate) mod macho {
    use std::borrow::Cow;

    use goblin::mach::load_command as lc;
    use probelink_comdat::{Address, Offset, SectionIndex};

    use crate::bytes::slice;
    use crate::edits::Edits;
    use crate::error::{Result, fail};
    use crate::macho::edit::{BLOCK, ImageEditor};
    use crate::macho::fields::{self, SectionFields, SegmentFields};
    use crate::macho::signature::renew;
    use crate::macho::view::MachO;

    /// Bytes that the caller has written to an image's file.
    #[derive(Debug)]
    #[deprecated = "give the bytes to `ImageEditor::update_section`"]
    pub struct Written {
        offset: Offset,
        size: usize,
    }

    impl Written {
        /// Notes their place. They are hashed when the image is signed, whatever `will_sign` says.
        pub fn new(offset: Offset, bytes: &[u8], _will_sign: bool) -> Self {
            Self { offset, size: bytes.len() }
        }
    }

    /// Like a `SectionUpdate`, for contents that the caller wrote to the file before it was mapped.
    #[derive(Debug)]
    #[deprecated = "use `SectionUpdate`"]
    pub struct WrittenSection<'u> {
        /// The new name.
        pub name: &'u str,
        /// The new type and attributes.
        pub flags: u32,
        /// The new address.
        pub address: Address,
        /// The new contents.
        pub contents: Written,
    }

    impl ImageEditor<'_> {
        /// Renames, moves and resizes a section whose contents are in the file already.
        #[deprecated = "use `update_section`"]
        pub fn adopt_section(&mut self, index: SectionIndex, section: WrittenSection) -> Result<()> {
            let WrittenSection { name, flags, address, contents } = section;
            if self.update_header(index, name, flags, address, contents.size)? != contents.offset {
                return fail(format!("the contents of {name} were written to another place"));
            }
            // This marks them as changed, so that they are hashed.
            self.range_mut(contents.offset, contents.size).map(drop)
        }
    }

    impl<'a> ImageEditor<'a> {
        /// Brings the signature up to date. With `sign_as`, an image that has none gets an ad-hoc one of that identifier.
        ///
        /// The edits are for the file that the image came from.
        #[deprecated = "use `into_file`: macOS may kill a program whose file was changed in place"]
        pub fn finish(mut self, sign_as: Option<&[u8]>) -> Result<Edits<'a>> {
            let tail = renew(&mut self, sign_as)?;
            let bytes: &'a [u8] = self.bytes;
            let (mut writes, mut start) = (Vec::new(), 0);
            for run in self.changed.chunk_by(|a, b| a == b) {
                let end = (start + run.len() * BLOCK).min(self.size);
                if run[0] && start < end {
                    writes.push((Offset(start as u64), Cow::Borrowed(&bytes[start..end])));
                }
                start = end;
            }
            let size = (self.size + tail.len()) as u64;
            writes.push((Offset(self.size as u64), Cow::Owned(tail)));
            Ok(Edits { size, writes })
        }
    }

    /// A new file that is `image` with bytes for the sections in `hollow`, which lie back to back and become regular.
    /// lld gives a zero-filled section no space in the file, even in the middle of a segment.
    ///
    /// No write touches those or the sections in `blank`, so the caller can fill both at the same time.
    #[deprecated = "reserve sections that have bytes in the file"]
    pub fn fill_out<'a>(image: &MachO<'a>, hollow: &[SectionIndex], blank: &[SectionIndex]) -> Result<Edits<'a>> {
        let sections: Option<Vec<_>> = hollow.iter().map(|index| image.sections().get(index.0 as usize)).collect();
        let segment = image.header_segment();
        let (Some(sections @ [first, ..]), Some(segment)) = (sections.as_deref(), segment) else {
            return fail("there is no such section");
        };
        let measures_the_file = [lc::LC_CODE_SIGNATURE, lc::LC_ENCRYPTION_INFO, lc::LC_ENCRYPTION_INFO_64];
        if measures_the_file.into_iter().any(|kind| image.command(kind).is_some()) {
            return fail("a signed or encryptable image cannot grow");
        }
        let start = first.address.0.wrapping_sub(segment.address.0);
        let size = sections.iter().fold(0u64, |size, section| size.saturating_add(section.size));
        let Ok(size) = u32::try_from(size).map(u64::from) else { return fail("the image outgrows its 32-bit offsets") };
        let front_size = image.commands_end() as u64;
        if !(front_size..=image.size()).contains(&start) {
            return fail("cut or damaged file: a section is outside the first segment");
        }

        let mut front = image.bytes[..image.commands_end()].to_vec();
        for field in fields::file_offsets(image) {
            if field.get(&front)? >= start {
                field.add(&mut front, size as i64)?;
            }
        }
        for section in sections {
            let fields = SectionFields::at(section.header, image.wide);
            fields.offset.set(&mut front, section.address.0.wrapping_sub(segment.address.0))?;
            fields.flags.set(&mut front, 0)?;
        }
        let segment_fields = SegmentFields::at(segment.command.at, image.wide);
        segment_fields.file_size.add(&mut front, size as i64)?;

        // The loader maps the segment whole, so each offset must now equal the distance of its address from the header.
        let mut is_mappable = segment_fields.file_size.get(&front)? == segment_fields.memory_size.get(&front)?;
        for section in image.sections().iter().filter(|section| section.segment == segment.name) {
            let offset = SectionFields::at(section.header, image.wide).offset.get(&front)?;
            is_mappable &= offset == section.address.0.wrapping_sub(segment.address.0);
        }
        if !is_mappable {
            return fail("the linker has not laid out the zero-filled sections of __TEXT as expected");
        }

        // The stretches of the old file that are not copied. The empty ones cut it where the space goes in, and at its end.
        let mut gaps = vec![0..front_size, start..start, image.size()..image.size()];
        let blank = blank.iter().filter_map(|index| image.sections().get(index.0 as usize));
        gaps.extend(
            blank.filter(|own| !own.is_zero_filled()).map(|own| own.offset.0..own.offset.0.saturating_add(own.size)),
        );
        gaps.sort_by_key(|gap| (gap.start, gap.end));
        let mut writes = vec![(Offset(0), Cow::Owned(front))];
        for [gap, next] in gaps.array_windows() {
            let bytes = slice(image.bytes, gap.end, next.start.wrapping_sub(gap.end), "a section")?;
            let moved_by = if gap.end >= start { size } else { 0 };
            writes.push((Offset(gap.end + moved_by), bytes.into()));
        }
        Ok(Edits { size: image.size() + size, writes })
    }
}

#[cfg(feature = "images")]
pub(crate) mod pe {
    /// A COFF object, for any machine, whose one section is discardable read-only data outside any COMDAT.
    #[deprecated = "add the section to the image, with `Pe::with_section`"]
    pub fn discardable_object(name: &str, contents: &[u8]) -> Vec<u8> {
        use object::write::{Object, Symbol, SymbolSection};
        use object::{Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope};

        let mut object = Object::new(BinaryFormat::Coff, Architecture::X86_64, Endianness::Little);
        let section = object.add_section(Vec::new(), name.into(), SectionKind::Debug);
        object.set_section_data(section, contents, 1);
        // An absolute static symbol with bit 0 set, without which /safeseh refuses the object.
        object.add_symbol(Symbol {
            name: b"@feat.00".into(),
            value: 1,
            size: 0,
            kind: SymbolKind::Data,
            scope: SymbolScope::Compilation,
            weak: false,
            section: SymbolSection::Absolute,
            flags: SymbolFlags::None,
        });
        // Writing fails only past COFF's 32-bit sizes, and a linker refuses the empty file that this then gives.
        let Ok(mut bytes) = object.write() else { return Vec::new() };
        // The writer needs a machine. The first field says which, and zero is any.
        if let Some(machine) = bytes.get_mut(..2) {
            machine.fill(0);
        }
        bytes
    }
}
