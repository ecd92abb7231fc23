//! ELF files: a view of sections and symbols with extended indexes, and the replacement of a section that is not loaded.

use std::borrow::Cow;

use goblin::container::Ctx;
use goblin::elf::header::{ET_REL, Header};
pub use goblin::elf::section_header::{self as constants, SectionHeader};
use goblin::elf::section_header::{SHF_ALLOC, SHF_COMPRESSED, SHN_LORESERVE, SHN_XINDEX};
use goblin::elf::section_header::{SHT_NOBITS, SHT_PROGBITS, SHT_SYMTAB, SHT_SYMTAB_SHNDX};
use goblin::elf::sym::{STB_LOCAL, STB_WEAK, STT_FILE, STT_SECTION, Sym};
use probelink_comdat::pseudo::ByteOrder;
use probelink_comdat::{Address, Offset, SectionIndex};
use scroll::{Pread, Pwrite};

use crate::{Edits, Result, fail, slice, until_nul};

/// An entry of the symbol table.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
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
pub struct Elf<'a> {
    bytes: &'a [u8],
    header: Header,
    context: Ctx,
    sections: Vec<SectionHeader>,
    names_index: usize,
    names: &'a [u8],
}

impl<'a> Elf<'a> {
    /// Parses the header and the section headers.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header: Header = bytes.pread(0)?;
        let context = Ctx::new(header.container()?, header.endianness()?);
        let mut file = Self { bytes, header, context, sections: Vec::new(), names_index: 0, names: &[] };
        if header.e_shoff == 0 {
            return Ok(file);
        }
        // Counts that outgrow their 16 bits are kept in the first section header.
        let stride = SectionHeader::size(context);
        let first: SectionHeader =
            slice(bytes, header.e_shoff, stride as u64, "the section table")?.pread_with(0, context)?;
        let count = if header.e_shnum == 0 { first.sh_size } else { header.e_shnum.into() };
        let table = slice(bytes, header.e_shoff, count.saturating_mul(stride as u64), "the section table")?;
        file.sections = table.chunks(stride).map(|entry| Ok(entry.pread_with(0, context)?)).collect::<Result<_>>()?;
        file.names_index =
            if u32::from(header.e_shstrndx) == SHN_XINDEX { first.sh_link as usize } else { header.e_shstrndx.into() };
        file.names = file.linked_contents(file.names_index)?;
        Ok(file)
    }

    /// Whether it is a relocatable object.
    pub fn is_object(&self) -> bool {
        self.header.e_type == ET_REL
    }

    /// Its `e_machine`.
    pub fn machine(&self) -> u16 {
        self.header.e_machine
    }

    /// Its byte order.
    pub fn byte_order(&self) -> ByteOrder {
        if self.context.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big }
    }

    /// Its section headers, the null one included.
    pub fn sections(&self) -> &[SectionHeader] {
        &self.sections
    }

    /// The name of a section.
    pub fn name(&self, section: &SectionHeader) -> &'a [u8] {
        until_nul(self.names.get(section.sh_name..).unwrap_or_default())
    }

    /// The bytes of a section; none for a zero-filled one.
    pub fn contents(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        slice(
            self.bytes,
            section.sh_offset,
            if section.sh_type == SHT_NOBITS { 0 } else { section.sh_size },
            "a section",
        )
    }

    /// The contents of a section as 32-bit words.
    pub fn words(&self, section: &SectionHeader) -> Result<impl Iterator<Item = u32> + use<'a>> {
        let decode = if self.context.is_little_endian() { u32::from_le_bytes } else { u32::from_be_bytes };
        Ok(self.contents(section)?.as_chunks().0.iter().map(move |word| decode(*word)))
    }

    fn linked_contents(&self, index: usize) -> Result<&'a [u8]> {
        match self.sections.get(index) {
            Some(section) => self.contents(section),
            None => fail("cut or damaged file: a string table's index is out of range"),
        }
    }

    /// The contents of the first section called `name`, which must not be compressed.
    pub fn section_named(&self, name: &str) -> Result<Option<&'a [u8]>> {
        match self.sections.iter().find(|section| self.name(section) == name.as_bytes()) {
            Some(section) if section.sh_flags & u64::from(SHF_COMPRESSED) != 0 => {
                fail(format!("section {name} is compressed"))
            }
            found => found.map(|section| self.contents(section)).transpose(),
        }
    }

    /// The symbol table, in order.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let of_type = |kind| self.sections.iter().find(|section| section.sh_type == kind);
        let Some(table) = of_type(SHT_SYMTAB) else { return Ok(Vec::new()) };
        let strings = self.linked_contents(table.sh_link as usize)?;
        let mut extended =
            of_type(SHT_SYMTAB_SHNDX).map(|section| self.words(section)).transpose()?.into_iter().flatten();
        let read = |entry: &[u8]| {
            let (raw, extended): (Sym, _) = (entry.pread_with(0, self.context)?, extended.next());
            let index = match raw.st_shndx as u32 {
                SHN_XINDEX => extended,
                0 | SHN_LORESERVE.. => None,
                index => Some(index),
            };
            let name = match index.and_then(|index| self.sections.get(index as usize)) {
                Some(section) if raw.st_type() == STT_SECTION && raw.st_name == 0 => self.name(section),
                _ => until_nul(strings.get(raw.st_name..).unwrap_or_default()),
            };
            let section = index.filter(|_| !matches!(raw.st_type(), STT_SECTION | STT_FILE)).map(SectionIndex);
            Ok(Symbol { name, section, external: raw.st_bind() != STB_LOCAL, weak: raw.st_bind() == STB_WEAK })
        };
        self.contents(table)?.chunks_exact(Sym::size(self.context.container)).map(read).collect()
    }

    /// A copy of the image in which the section `name`, which is not loaded, holds `contents`. It is added if missing.
    pub fn with_section(&self, name: &str, contents: &[u8]) -> Result<Vec<u8>> {
        self.with_sections(&[(name, contents)])
    }

    fn first_code(&self) -> Result<&SectionHeader> {
        let found = self.sections.iter().find(|section| section.is_executable() && section.sh_size > 0);
        found.map_or_else(|| fail("it has no code"), Ok)
    }

    /// Where [`with_marker`](Self::with_marker) puts its section: at the image's first code.
    pub fn marker_address(&self) -> Result<Address> {
        Ok(Address(self.first_code()?.sh_addr))
    }

    /// A copy of the image with one more section, which is empty and has an address.
    pub fn with_marker(&self, name: &str) -> Result<Vec<u8>> {
        let code = self.first_code()?;
        let mut bytes = self.with_section(name, &[])?;
        let added = Elf::parse(&bytes)?;
        let index = added.sections.len() - 1;
        let at = added.header.e_shoff as usize + index * SectionHeader::size(self.context);
        let marker = SectionHeader {
            sh_flags: SHF_ALLOC.into(),
            sh_addr: code.sh_addr,
            sh_offset: code.sh_offset,
            ..added.sections[index].clone()
        };
        bytes.pwrite_with(marker, at, self.context)?;
        Ok(bytes)
    }

    /// The header before `size` bytes that zlib has compressed, in a section with `SHF_COMPRESSED`.
    pub fn zlib_header(&self, size: u64) -> Vec<u8> {
        const ZLIB: u64 = 1;
        // Each field with its width: the format, padding in a wide file, the size and the alignment.
        let fields: &[(u64, usize)] = if self.context.is_big() {
            &[(ZLIB, 4), (0, 4), (size, 8), (1, 8)]
        } else {
            &[(ZLIB, 4), (size, 4), (1, 4)]
        };
        let mut header = Vec::new();
        for &(value, width) in fields {
            match self.byte_order() {
                ByteOrder::Little => header.extend(&value.to_le_bytes()[..width]),
                ByteOrder::Big => header.extend(&value.to_be_bytes()[8 - width..]),
            }
        }
        header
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
        let mut sections = self.sections.clone();
        let body_of = |section| self.contents(section).map(Cow::Borrowed);
        let mut bodies = self.sections.iter().map(body_of).collect::<Result<Vec<Cow<'r, [u8]>>>>()?;
        let mut names = self.names.to_vec();
        let mut changed = Vec::new();
        for &(name, contents) in replacements {
            if let Some(index) = self.sections.iter().position(|section| self.name(section) == name.as_bytes()) {
                changed.push((index, Cow::Borrowed(contents)));
                continue;
            }
            if sections.is_empty() || sections.len() + 1 >= SHN_LORESERVE as usize {
                return fail("no section can be added");
            }
            changed.push((sections.len(), Cow::Borrowed(contents)));
            let sh_offset = self.bytes.len() as u64;
            sections.push(SectionHeader {
                sh_name: names.len(),
                sh_type: SHT_PROGBITS,
                sh_offset,
                sh_addralign: 1,
                ..Default::default()
            });
            bodies.push(Cow::default());
            names.extend(name.bytes().chain([0]));
        }
        if names.len() > self.names.len() {
            changed.push((self.names_index, Cow::Owned(names)));
        }
        let start =
            changed.iter().map(|&(index, _)| sections[index].sh_offset).min().unwrap_or(self.bytes.len() as u64);
        for (index, body) in changed {
            sections[index].sh_size = body.len() as u64;
            bodies[index] = body;
        }

        // What is not loaded comes last in a linker's output, and is packed again from the first change on.
        let mut moved: Vec<usize> = (1..sections.len()).filter(|&index| sections[index].sh_offset >= start).collect();
        moved.retain(|&index| sections[index].sh_type != SHT_NOBITS);
        moved.sort_by_key(|&index| sections[index].sh_offset);
        let mut writes = vec![(Offset(0), Cow::Borrowed(slice(self.bytes, 0, start, "a section")?))];
        let mut end = start;
        for index in moved {
            let section = &mut sections[index];
            if section.sh_flags & u64::from(SHF_ALLOC) != 0 {
                if section.sh_size == 0 {
                    continue;
                }
                return fail("a section of probes is loaded, or comes before a loaded one, so its size cannot change");
            }
            section.sh_offset = end.next_multiple_of(section.sh_addralign.clamp(1, 1 << 16));
            end = section.sh_offset + bodies[index].len() as u64;
            writes.push((Offset(section.sh_offset), std::mem::take(&mut bodies[index])));
        }

        let e_shoff = end.next_multiple_of(8);
        let e_shnum = if self.header.e_shnum == 0 { 0 } else { sections.len() as u16 };
        let mut header = vec![0; Header::size(self.context)];
        header.pwrite_with(Header { e_shoff, e_shnum, ..self.header }, 0, self.context.le)?;
        let stride = SectionHeader::size(self.context);
        let mut table = vec![0; stride * sections.len()];
        for (index, section) in sections.into_iter().enumerate() {
            table.pwrite_with(section, index * stride, self.context)?;
        }
        let size = e_shoff + table.len() as u64;
        writes.extend([(Offset(0), header.into()), (Offset(e_shoff), table.into())]);
        Ok(Edits { size, writes })
    }
}
