//! Files that hold an image's debug information and none of its code.

use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, SectionKind};
use probelink_formats::FileKind;
use probelink_formats::macho::MachO;

use crate::debug::msf::is_pdb;
use crate::debug::paths::files_in_dsym;
use crate::object_layout::holds_code;

/// Whether `bytes` are a PDB, a thin dSYM, or a file from `objcopy --only-keep-debug`. A damaged file is none of them.
pub fn is_debug_file(bytes: &[u8]) -> bool {
    match FileKind::of(bytes) {
        FileKind::MachO => MachO::parse(bytes).is_ok_and(|macho| macho.is_dsym()),
        FileKind::Elf | FileKind::Pe => object::File::parse(bytes).is_ok_and(|file| has_lost_its_code(&file)),
        _ => is_pdb(bytes),
    }
}

fn has_lost_its_code(file: &object::File) -> bool {
    let is_hollow = |section: object::Section| {
        section.kind() == SectionKind::UninitializedData || section.file_range().is_none_or(|(_, size)| size == 0)
    };
    let mut code = file.sections().filter(|section| holds_code(section) && section.size() > 0).peekable();
    code.peek().is_some() && code.all(is_hollow)
}

/// The file of DWARF in the dSYM bundle `path`. Any other path comes back as it is.
pub fn file_of_bundle(path: &Path) -> PathBuf {
    files_in_dsym(path).into_iter().next().unwrap_or_else(|| path.to_owned())
}
