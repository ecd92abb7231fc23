//! ELF objects.
//!
//! A `SHT_GROUP` section lists a flag word and its members, and its signature symbol's name is the key whatever the
//! binding. The first group of a name wins as a whole. `SHF_LINK_ORDER` makes a section the child of its `sh_link`.

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{Endian, Endianness, SymbolIndex, elf};
use probelink_comdat::pseudo::ByteOrder;
use probelink_comdat::{Alignment, Group, Key, Membership, Piece, PieceIndex, Section, Selection};
use probelink_formats::FormatError;

use crate::object::{Binding, Object};
use crate::read::fault::{Budget, Fault, damaged};
use crate::read::section_names::{DESCRIPTORS, RECORDS};

type Narrow = elf::FileHeader32<Endianness>;
type Wide = elf::FileHeader64<Endianness>;

/// `.text.f` lands in `.text`, and so on. A longer name comes before its prefix.
const OUTPUT_PREFIXES: &str = ".text .data.rel.ro .data .rodata .bss.rel.ro .bss .ldata .lrodata .lbss .gcc_except_table \
    .init_array .fini_array .tbss .tdata .ARM.exidx .ARM.extab .ctors .dtors .sbss .sdata .srodata";

fn output_name(name: &[u8]) -> &[u8] {
    let matches =
        |prefix: &&[u8]| name.strip_prefix(*prefix).is_some_and(|rest| matches!(rest.first(), None | Some(b'.')));
    OUTPUT_PREFIXES.split(' ').map(str::as_bytes).find(matches).unwrap_or(name)
}

/// Whether a section only describes the object, and never reaches an image.
fn is_bookkeeping(kind: elf::SectionType, flags: elf::SectionFlags, name: &[u8]) -> bool {
    use elf::{SHT_CREL, SHT_GROUP, SHT_NULL, SHT_REL, SHT_RELA, SHT_STRTAB, SHT_SYMTAB, SHT_SYMTAB_SHNDX};
    let tables = [SHT_NULL, SHT_SYMTAB, SHT_STRTAB, SHT_REL, SHT_RELA, SHT_CREL, SHT_GROUP, SHT_SYMTAB_SHNDX];
    tables.contains(&kind) && !flags.contains(elf::SHF_ALLOC)
        || flags.contains(elf::SHF_EXCLUDE)
        || name == b".note.GNU-stack"
}

fn is_wide(bytes: &[u8]) -> bool {
    matches!(object::FileKind::parse(bytes), Ok(object::FileKind::Elf64))
}

pub(super) fn has_probes(bytes: &[u8]) -> Result<bool, FormatError> {
    if is_wide(bytes) { File::<Wide>::parse(bytes)?.has_probes() } else { File::<Narrow>::parse(bytes)?.has_probes() }
}

pub(super) fn read<'a>(name: &str, bytes: &'a [u8]) -> Result<Object<'a>, Fault> {
    if is_wide(bytes) { File::<Wide>::parse(bytes)?.read(name) } else { File::<Narrow>::parse(bytes)?.read(name) }
}

/// An ELF file of one width.
struct File<'a, Header: FileHeader> {
    bytes: &'a [u8],
    header: &'a Header,
    endian: Header::Endian,
    sections: SectionTable<'a, Header>,
}

/// The piece of each section that has one, by the section's index.
struct Pieces(Vec<Option<PieceIndex>>);

impl Pieces {
    fn of(&self, section: u32) -> Result<Option<PieceIndex>, Fault> {
        self.0.get(section as usize).copied().map_or_else(|| damaged("a section index is out of range"), Ok)
    }
}

impl<'a, Header: FileHeader> File<'a, Header> {
    fn parse(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let header = Header::parse(bytes)?;
        let endian = header.endian()?;
        Ok(Self { bytes, header, endian, sections: header.sections(endian, bytes)? })
    }

    fn is_object(&self) -> bool {
        self.header.e_type(self.endian) == elf::ET_REL
    }

    fn has_probes(&self) -> Result<bool, FormatError> {
        for section in self.sections.iter().filter(|_| self.is_object()) {
            let name = self.sections.section_name(self.endian, section)?;
            if name == RECORDS.as_bytes() || name == DESCRIPTORS.as_bytes() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read(&self, name: &str) -> Result<Object<'a>, Fault> {
        if !self.is_object() {
            return Err(FormatError::new("a linked image, not an object").into());
        }
        let mut object = Object::new(name, None);
        object.target = Some(format!("ELF machine {}", self.header.e_machine(self.endian).0));
        let budget = &mut Budget(self.bytes.len());
        let mut pieces = Pieces(Vec::new());
        for header in self.sections.iter() {
            pieces.0.push(self.add_section(header, &mut object, budget)?);
        }
        let symbols = self.sections.symbols(self.endian, self.bytes, elf::SHT_SYMTAB)?;
        for (header, &piece) in self.sections.iter().zip(&pieces.0) {
            let link = header.sh_link(self.endian);
            if let Some(piece) = piece
                && link != 0
                && header.sh_flags(self.endian).contains(elf::SHF_LINK_ORDER)
            {
                object[piece].parent = pieces.of(link)?;
            }
            self.add_group(header, &symbols, &pieces, &mut object, budget)?;
        }
        self.define_symbols(&symbols, &pieces, &mut object)?;
        Ok(object)
    }

    /// Gives the section's piece. Descriptors are many pieces, and some sections are none.
    fn add_section(
        &self,
        header: &Header::SectionHeader,
        object: &mut Object<'a>,
        budget: &mut Budget,
    ) -> Result<Option<PieceIndex>, Fault> {
        let name = self.sections.section_name(self.endian, header)?;
        let flags = header.sh_flags(self.endian);
        if is_bookkeeping(header.sh_type(self.endian), flags, name) {
            return Ok(None);
        }
        let mut section = Section::new(name);
        section.output.section = output_name(name);
        section.follows_parent = flags.contains(elf::SHF_LINK_ORDER);
        let index = object.add_section(section);
        let contents = header.data(self.endian, self.bytes)?;
        budget.spend(contents.len())?;
        if name.starts_with(RECORDS.as_bytes()) && flags.contains(elf::SHF_COMPRESSED) {
            return Err(FormatError::new("a pseudo-probe section is compressed").into());
        }
        let order = if self.endian.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
        if name == DESCRIPTORS.as_bytes() {
            object.add_descriptors(index, contents, order).map_err(Fault::Located)?;
            return Ok(None);
        }
        let Some(alignment) = Alignment::from_bytes(header.sh_addralign(self.endian).into().max(1)) else {
            return damaged("a section's alignment is not a power of two");
        };
        let mut piece = Piece::new(index, contents);
        piece.size = header.sh_size(self.endian).into();
        piece.alignment = alignment;
        let piece = object.add_piece(piece);
        if name == RECORDS.as_bytes() {
            object.mark_records(piece, order).map_err(Fault::Located)?;
        }
        Ok(Some(piece))
    }

    fn add_group(
        &self,
        header: &Header::SectionHeader,
        symbols: &SymbolTable<'a, Header>,
        pieces: &Pieces,
        object: &mut Object<'a>,
        budget: &mut Budget,
    ) -> Result<(), Fault> {
        let Some((flags, indexes)) = header.group(self.endian, self.bytes)? else { return Ok(()) };
        budget.spend(size_of_val(indexes))?;
        if !flags.contains(elf::GRP_COMDAT) {
            return Ok(());
        }
        let signature = self.symbol_name(symbols, SymbolIndex(header.sh_info(self.endian) as usize))?;
        let mut members = Vec::new();
        for index in indexes {
            members.extend(pieces.of(index.get(self.endian))?);
        }
        // A descriptor's group has no piece left: its entries have keys of their own.
        let Some(&leader) = members.first() else { return Ok(()) };
        let group = object.add_group(Group::new(Key::Name(signature), Selection::Any, leader));
        for member in members {
            object[member].membership = Membership::Group(group);
        }
        Ok(())
    }

    /// A symbol that stands for a section has the section's name.
    fn symbol_name(&self, symbols: &SymbolTable<'a, Header>, index: SymbolIndex) -> Result<&'a [u8], Fault> {
        let symbol = symbols.symbol(index)?;
        Ok(match symbols.symbol_section(self.endian, symbol, index)? {
            Some(section) if symbol.st_type() == elf::STT_SECTION && symbol.st_name(self.endian) == 0 => {
                self.sections.section_name(self.endian, self.sections.section(section)?)?
            }
            _ => symbols.symbol_name(self.endian, symbol)?,
        })
    }

    fn define_symbols(
        &self,
        symbols: &SymbolTable<'a, Header>,
        pieces: &Pieces,
        object: &mut Object<'a>,
    ) -> Result<(), Fault> {
        for (index, symbol) in symbols.enumerate() {
            let name = symbols.symbol_name(self.endian, symbol)?;
            if name.is_empty() || matches!(symbol.st_type(), elf::STT_SECTION | elf::STT_FILE) {
                continue;
            }
            let Some(section) = symbols.symbol_section(self.endian, symbol, index)? else { continue };
            let binding = match symbol.st_bind() {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Global,
            };
            if let Some(piece) = pieces.of(section.0 as u32)? {
                object.define(name, piece, binding);
            }
        }
        Ok(())
    }
}
