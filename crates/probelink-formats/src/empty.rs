//! An input that any link accepts, and that changes nothing in it.

use object::{Object, ObjectSection, SectionKind};

use crate::error::{FormatError, Result};
use crate::kind::FileKind;
use crate::macho::{MachO, generate_object};

const EMPTY_ARCHIVE: &[u8] = b"!<arch>\n";

/// An object with no code or data, for the target of `sample`. If that is no Mach-O or ELF object, it is an empty
/// archive, which suits every target but cannot be put into a library.
pub fn empty_input_like(sample: &[u8]) -> Result<Vec<u8>> {
    match FileKind::of(sample) {
        FileKind::MachO => macho(&MachO::parse(sample)?),
        FileKind::Elf => elf(&object::File::parse(sample)?),
        _ => Ok(EMPTY_ARCHIVE.to_vec()),
    }
}

fn macho(sample: &MachO) -> Result<Vec<u8>> {
    Ok(generate_object(sample.cpu(), sample.platform_command().unwrap_or(&[]), &[])?.to_bytes())
}

fn elf(sample: &object::File) -> Result<Vec<u8>> {
    let mut object = object::write::Object::new(sample.format(), sample.architecture(), sample.endianness());
    object.flags = sample.flags();
    // One object without these would make the whole image's stack executable, and turn its branch protection off.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    if let Some(properties) = sample.section_by_name(".note.gnu.property") {
        let copy = object.add_section(Vec::new(), b".note.gnu.property".into(), SectionKind::Note);
        object.set_section_data(copy, properties.data()?, if sample.is_64() { 8 } else { 4 });
        object.section_mut(copy).flags = properties.flags();
    }
    object.write().map_err(|error| FormatError::new(error.to_string()))
}
