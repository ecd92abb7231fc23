//! GNU ld, for ELF and for MinGW.
//!
//! In ELF it keeps the code of every SystemTap note, even under `--gc-sections`, so notes need no evidence. In a PE it
//! drops the pseudo-probe records of live code, or cuts the name of their section short.

use crate::command::arguments::Arguments;
use crate::command::elf_or_pe::CommandLine;
use crate::command::gnu::command_line;
use crate::command::gnu_options::{OptionTable, Reader};
use crate::error::Error;
use crate::linkers::gnu::{self, can_keep_objects_of_llvm, has_part, joined};
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MapSource, Surroundings};
use crate::output::scratch::{MAP, Scratch};
use crate::run::backend::{LinkerCommand, MovedFile};
use crate::sections::map::Map;

pub(super) static OPTIONS: OptionTable = OptionTable {
    letters_with_operand: "AFILOPRTYabcefhlmouyz",
    with_operand: "Map Tbss Tdata Tldata-segment Trodata-segment Ttext Ttext-segment architecture assert audit auxiliary \
        base-file compress-debug-sections ctf-share-types dT default-script defsym depaudit dependency-file \
        dll-search-prefix dynamic-linker dynamic-list entry error-handling-script exclude-libs \
        exclude-modules-for-implib exclude-symbols export-dynamic-symbol export-dynamic-symbol-list file-alignment \
        filter fini flto-partition format fuse-ld gpsize hash-size hash-style heap ignore-unresolved-symbol image-base \
        init just-symbols library library-path major-image-version major-os-version major-subsystem-version \
        max-cache-size minor-image-version minor-os-version minor-subsystem-version mri-script oformat orphan-handling \
        out-implib output output-def pdb plugin plugin-opt require-defined retain-symbols-file rpath rpath-link script \
        section-alignment section-start soname sort-section spare-dynamic-tags stack subsystem sysroot task-link \
        trace-symbol undefined unresolved-symbols version-exports-section version-script wrap",
    may_abbreviate: true,
};

pub(super) struct GnuLd;

impl Linker for GnuLd {
    fn name(&self) -> &'static str {
        "GNU ld"
    }

    fn is_named(&self, program: &str) -> bool {
        has_part(program, "bfd")
    }

    fn has_version(&self, printed: &str) -> bool {
        printed.lines().any(|line| line.starts_with("GNU ld "))
    }
}

/// Since version 2.36, a `%` in the path of the map stands for the path of the output, and cannot be escaped. So the
/// map is named after the output, and moved afterwards.
fn ask_for_map_by_percent(scratch: &Scratch, command: &mut LinkerCommand) {
    let ending = format!("probelink-{}", std::process::id());
    let operand = format!("%.{ending}");
    command.arguments.push(joined("-Map=", &operand));
    // An older version takes the operand for the name of the file.
    for from in [scratch.linker_output().with_added_extension(ending), operand.into()] {
        command.moved_files.push(MovedFile { from, to: scratch.path(MAP) });
    }
}

impl ElfOrPeLinker for GnuLd {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let options = Reader::new(&OPTIONS).read(&arguments.words);
        let mut line = command_line(&options, arguments, surroundings.program, &[]);
        // The address of a DLL comes from a hash of its path, under a flag that some targets have on by default.
        line.invocation.needs_real_output = line.is_pe && options.has(&["shared", "dll", "Bshareable"]);
        line
    }

    fn habits(&self, line: &CommandLine) -> ElfOrPeHabits {
        ElfOrPeHabits {
            keeps_code_of_notes: true,
            drops_records_with_code: !line.is_pe,
            loses_live_records: line.is_pe,
            ..ElfOrPeHabits::default()
        }
    }

    fn offers(&self, line: &CommandLine) -> Evidence {
        Evidence { dead_note_marks: false, map: true, lto_objects: can_keep_objects_of_llvm(line), input_list: true }
    }

    fn ask(&self, mut evidence: Evidence, _line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        if evidence.map && scratch.directory().as_os_str().as_encoded_bytes().contains(&b'%') {
            ask_for_map_by_percent(scratch, command);
            evidence.map = false;
        }
        gnu::ask(evidence, scratch, command);
        // `--dependency-file` is new in version 2.35.
        command.may_be_refused |= evidence.input_list;
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        Ok(Map::of_indented_lines(source.bytes))
    }
}
