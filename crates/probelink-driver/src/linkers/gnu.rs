//! What the linkers that follow GNU ld have in common.

use std::ffi::{OsStr, OsString};

use object::{Object, ObjectSection};

use crate::command::elf_or_pe::{CommandLine, Plugin};
use crate::linkers::interface::Evidence;
use crate::output::scratch::{DEPENDENCY_FILE, MAP, Scratch};
use crate::output::scratch_paths::LTO_OBJECTS;
use crate::run::backend::LinkerCommand;

/// A flag with its operand in one word.
pub(super) fn joined(flag: &str, operand: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([flag.as_ref(), operand.as_ref()])
}

/// Whether `word` is a whole part of a program's name, as `gold` is of `x86_64-linux-gnu-ld.gold`.
pub(super) fn has_part(program: &str, word: &str) -> bool {
    program.split(['.', '-']).any(|part| part == word)
}

/// The strings of an image's `.comment`, where compilers and most linkers put their versions.
pub(super) fn comments<'i>(image: &object::File<'i>) -> impl Iterator<Item = &'i [u8]> {
    // A section that cannot be read has no signature, which leaves the linker what its name says.
    let text = image.section_by_name(".comment").and_then(|section| section.data().ok());
    text.into_iter().flat_map(|text| text.split(|&byte| byte == 0))
}

/// Whether LLVM's plug-in makes objects that we could have it keep.
pub(super) fn can_keep_objects_of_llvm(line: &CommandLine) -> bool {
    line.plugin == Some(Plugin::Llvm) && !line.keeps_lto_objects
}

/// Asks with the usual flags. Of two flags of one name, linkers take the last.
pub(super) fn ask(evidence: Evidence, scratch: &Scratch, command: &mut LinkerCommand) {
    if evidence.map {
        command.arguments.push(joined("-Map=", scratch.path(MAP)));
    }
    if evidence.lto_objects {
        command.arguments.push(joined("-plugin-opt=obj-path=", scratch.path(LTO_OBJECTS)));
    }
    if evidence.input_list {
        command.arguments.push(joined("--dependency-file=", scratch.path(DEPENDENCY_FILE)));
    }
}
