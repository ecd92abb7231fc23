//! What objects ask of the linker, as by `#pragma comment(lib, ...)` or an import of a module.

use object::{Object, ObjectSection};
use probelink_files::without_mark;
use probelink_formats::bitcode::{self, Module, Spelling};
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError};

use crate::store::InputObject;

/// The metadata in which bitcode has flags for a Mach-O or COFF linker.
pub(crate) const LINKER_OPTIONS: &str = "llvm.linker.options";
/// That in which it has the names of libraries for an ELF linker.
pub(crate) const DEPENDENT_LIBRARIES: &str = "llvm.dependent-libraries";

/// The strings of an object's directives. In bitcode they are those of the metadata `list`.
///
/// Each is one argument in Mach-O, a library's name in ELF, and a command line in COFF.
pub(crate) fn directives(object: &InputObject, list: &str) -> Result<Vec<Vec<u8>>, FormatError> {
    let bytes = object.member.bytes;
    let mut strings = Vec::new();
    match object.kind {
        _ if !object.summary.has_directives => {}
        FileKind::Bitcode if !bitcode::mentions(bytes, list, Spelling::Packed) => {}
        FileKind::Bitcode => {
            for module in Module::read_all(bytes)? {
                for &option in module.named(list) {
                    for &word in module.list(Some(option))? {
                        strings.push(module.text(word)?.to_vec());
                    }
                }
            }
        }
        FileKind::MachO => strings.extend(MachO::parse(bytes)?.linker_options().map(<[u8]>::to_vec)),
        _ => {
            for section in object::File::parse(bytes)?.sections() {
                if matches!(section.name_bytes()?, b".deplibs" | b".drectve") {
                    let parts = without_mark(section.data()?).split(|&byte| byte == 0);
                    strings.extend(parts.filter(|part| !part.is_empty()).map(<[u8]>::to_vec));
                }
            }
        }
    }
    Ok(strings)
}
