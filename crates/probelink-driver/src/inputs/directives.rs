//! What objects ask of the linker, as by `#pragma comment(lib, ...)` or an import of a module.

use object::{Object, ObjectSection};
use probelink_files::without_mark;
use probelink_formats::bitcode::{self, Module, Spelling};
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError};

use crate::inputs::store::InputObject;

/// The metadata in which bitcode has flags for a Mach-O or COFF linker.
const LINKER_OPTIONS: &str = "llvm.linker.options";

fn read(object: &InputObject) -> Result<Vec<Vec<u8>>, FormatError> {
    let bytes = object.member.bytes;
    let mut strings = Vec::new();
    match object.kind {
        FileKind::Bitcode if !bitcode::mentions(bytes, LINKER_OPTIONS, Spelling::Packed) => {}
        FileKind::Bitcode => {
            for module in Module::read_all(bytes)? {
                for &option in module.named(LINKER_OPTIONS) {
                    for &word in module.list(Some(option))? {
                        strings.push(module.text(word)?.to_vec());
                    }
                }
            }
        }
        FileKind::MachO => strings.extend(MachO::parse(bytes)?.linker_options().map(<[u8]>::to_vec)),
        _ => {
            for section in object::File::parse(bytes)?.sections() {
                if section.name_bytes()? == b".drectve" {
                    let parts = without_mark(section.data()?).split(|&byte| byte == 0);
                    strings.extend(parts.filter(|part| !part.is_empty()).map(<[u8]>::to_vec));
                }
            }
        }
    }
    Ok(strings)
}

/// The strings of an object's directives. Each is one argument in Mach-O, and a command line in COFF.
///
/// They serve only to predict the inputs. If they cannot be read, the linker's own account shows what they named.
pub(crate) fn directives(object: &InputObject) -> Vec<Vec<u8>> {
    read(object).unwrap_or_else(|error| {
        tracing::debug!(object = object.label(), %error, "its directives cannot be read");
        Vec::new()
    })
}
