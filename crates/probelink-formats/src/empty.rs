//! The object of `dtrace -G`: an input that a link accepts, and that adds at most semaphores to it.

use object::write::{Symbol, SymbolSection};
use object::{Object, ObjectSection, SectionKind, SymbolFlags, SymbolKind, SymbolScope};

use crate::error::{FormatError, Result};
use crate::kind::FileKind;
use crate::macho::{MachO, generate_object};
use crate::stapsdt::SEMAPHORES;

const EMPTY_ARCHIVE: &[u8] = b"!<arch>\n";
const SEMAPHORE: [u8; 2] = [0; 2];

/// An object for the target of `sample`. For ELF it defines each of `names` as a weak semaphore, and for Mach-O it is
/// empty. For any other sample it is an empty archive, which suits every target but cannot be put into a library.
pub fn semaphores_like(sample: &[u8], names: &[String]) -> Result<Vec<u8>> {
    match FileKind::of(sample) {
        FileKind::MachO => macho(&MachO::parse(sample)?),
        FileKind::Elf => elf(&object::File::parse(sample)?, names),
        _ => Ok(EMPTY_ARCHIVE.to_vec()),
    }
}

fn macho(sample: &MachO) -> Result<Vec<u8>> {
    Ok(generate_object(sample.cpu(), sample.platform_command().unwrap_or(&[]), &[])?.to_bytes())
}

fn elf(sample: &object::File, semaphores: &[String]) -> Result<Vec<u8>> {
    let mut object = object::write::Object::new(sample.format(), sample.architecture(), sample.endianness());
    object.flags = sample.flags();
    // One object without these would make the whole image's stack executable, and turn its branch protection off.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    if let Some(properties) = sample.section_by_name(".note.gnu.property") {
        let copy = object.add_section(Vec::new(), b".note.gnu.property".into(), SectionKind::Note);
        object.set_section_data(copy, properties.data()?, if sample.is_64() { 8 } else { 4 });
        object.section_mut(copy).flags = properties.flags();
    }

    let mut section = None;
    for name in semaphores {
        let section =
            *section.get_or_insert_with(|| object.add_section(Vec::new(), SEMAPHORES.into(), SectionKind::Data));
        let size = SEMAPHORE.len() as u64;
        let value = object.append_section_data(section, &SEMAPHORE, size);
        object.add_symbol(Symbol {
            name: name.clone().into(),
            value,
            size,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: true,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    }
    object.write().map_err(|error| FormatError::new(error.to_string()))
}
