//! ELF objects.
//!
//! A `SHT_GROUP` section lists a flag word and its members, and its signature symbol's name is the key whatever the
//! binding. The first group of a name wins as a whole. `SHF_LINK_ORDER` makes a section the child of its `sh_link`.

use probelink_comdat::{Alignment, Group, Key, Membership, Piece, PieceIndex, Section, Selection};
use probelink_formats::FormatError;
use probelink_formats::elf::constants::{SHF_ALLOC, SHF_COMPRESSED, SHF_EXCLUDE, SHF_LINK_ORDER};
use probelink_formats::elf::constants::{
    SHT_GROUP, SHT_NULL, SHT_REL, SHT_RELA, SHT_STRTAB, SHT_SYMTAB, SHT_SYMTAB_SHNDX,
};
use probelink_formats::elf::{Elf, SectionHeader};

use super::section_names::{DESCRIPTORS, RECORDS};
use super::{Budget, Fault, damaged};
use crate::{Binding, Object};

const GRP_COMDAT: u32 = 1;
const SHT_CREL: u32 = 0x4000_0014;

/// `.text.f` lands in `.text`, and so on. A longer name comes before its prefix.
const OUTPUT_PREFIXES: &str = ".text .data.rel.ro .data .rodata .bss.rel.ro .bss .ldata .lrodata .lbss .gcc_except_table \
    .init_array .fini_array .tbss .tdata .ARM.exidx .ARM.extab .ctors .dtors .sbss .sdata .srodata";

fn output_name(name: &[u8]) -> &[u8] {
    let matches =
        |prefix: &&[u8]| name.strip_prefix(*prefix).is_some_and(|rest| matches!(rest.first(), None | Some(b'.')));
    OUTPUT_PREFIXES.split(' ').map(str::as_bytes).find(matches).unwrap_or(name)
}

fn has_flag(header: &SectionHeader, flag: u32) -> bool {
    header.sh_flags & u64::from(flag) != 0
}

/// Whether a section only describes the object, and never reaches an image.
fn is_bookkeeping(header: &SectionHeader, name: &[u8]) -> bool {
    let tables = [SHT_NULL, SHT_SYMTAB, SHT_STRTAB, SHT_REL, SHT_RELA, SHT_CREL, SHT_GROUP, SHT_SYMTAB_SHNDX];
    tables.contains(&header.sh_type) && !has_flag(header, SHF_ALLOC)
        || has_flag(header, SHF_EXCLUDE)
        || name == b".note.GNU-stack"
}

pub(super) fn has_probes(file: &Elf) -> bool {
    file.is_object()
        && file.sections().iter().any(|header| [RECORDS, DESCRIPTORS].map(str::as_bytes).contains(&file.name(header)))
}

pub(super) fn read<'a>(name: &str, bytes: &'a [u8]) -> Result<Object<'a>, Fault> {
    let file = Elf::parse(bytes)?;
    if !file.is_object() {
        return Err(FormatError::new("a linked image, not an object").into());
    }
    let (mut object, mut budget) = (Object::new(name, None), Budget(bytes.len()));
    object.target = Some(format!("ELF machine {}", file.machine()));

    let mut pieces: Vec<Option<PieceIndex>> = vec![None; file.sections().len()];
    for (header, slot) in file.sections().iter().zip(&mut pieces) {
        let name = file.name(header);
        if is_bookkeeping(header, name) {
            continue;
        }
        let mut section = Section::new(name);
        (section.output.section, section.follows_parent) = (output_name(name), has_flag(header, SHF_LINK_ORDER));
        let (index, contents) = (object.add_section(section), file.contents(header)?);
        budget.spend(contents.len())?;
        if name.starts_with(RECORDS.as_bytes()) && has_flag(header, SHF_COMPRESSED) {
            return Err(FormatError::new("a pseudo-probe section is compressed").into());
        }
        if name == DESCRIPTORS.as_bytes() {
            object.add_descriptors(index, contents, file.byte_order()).map_err(Fault::Located)?;
            continue;
        }
        let Some(alignment) = Alignment::from_bytes(header.sh_addralign.max(1)) else {
            return damaged("a section's alignment is not a power of two");
        };
        let mut piece = Piece::new(index, contents);
        (piece.size, piece.alignment) = (header.sh_size, alignment);
        let piece = *slot.insert(object.add_piece(piece));
        if name == RECORDS.as_bytes() {
            object.mark_records(piece, file.byte_order()).map_err(Fault::Located)?;
        }
    }
    let piece_of =
        |index: u32| pieces.get(index as usize).copied().map_or_else(|| damaged("a section index is out of range"), Ok);

    let symbols = file.symbols()?;
    for (header, piece) in file.sections().iter().zip(&pieces) {
        if let (Some(piece), true) = (*piece, has_flag(header, SHF_LINK_ORDER) && header.sh_link != 0) {
            object[piece].parent = piece_of(header.sh_link)?;
        }
        if header.sh_type != SHT_GROUP {
            continue;
        }
        budget.spend(file.contents(header)?.len())?;
        let mut words = file.words(header)?;
        if words.next().is_none_or(|flags| flags & GRP_COMDAT == 0) {
            continue;
        }
        let Some(signature) = symbols.get(header.sh_info as usize) else {
            return damaged("a group has no signature symbol");
        };
        let members = words.filter_map(|index| piece_of(index).transpose()).collect::<Result<Vec<_>, _>>()?;
        // A descriptor's group has no piece left: its entries have keys of their own.
        let Some(&leader) = members.first() else { continue };
        let group = object.add_group(Group::new(Key::Name(signature.name), Selection::Any, leader));
        members.into_iter().for_each(|member| object[member].membership = Membership::Group(group));
    }
    for symbol in symbols.iter().filter(|symbol| !symbol.name.is_empty()) {
        if let Some(piece) = symbol.section.map(|index| piece_of(index.0)).transpose()?.flatten() {
            let binding = if symbol.weak {
                Binding::Weak
            } else if symbol.external {
                Binding::Global
            } else {
                Binding::Local
            };
            object.define(symbol.name, piece, binding);
        }
    }
    Ok(object)
}
