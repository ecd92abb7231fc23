//! GNU gold.
//!
//! It fails a link in which it has collected the code of a SystemTap note, so a note is dead only under
//! `--noinhibit-exec`. It keeps the pseudo-probe records of code that it has dropped.
//! Its map is that of GNU ld.

use object::Object;

use crate::command::arguments::Arguments;
use crate::command::elf_or_pe::CommandLine;
use crate::command::gnu::{command_line, take_dash_for_standard_output};
use crate::command::gnu_options::{OptionTable, Reader};
use crate::error::Error;
use crate::linkers::gnu::{self, can_keep_objects_of_llvm, has_part};
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MapSource, Surroundings};
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;
use crate::sections::map::Map;

pub(super) static OPTIONS: OptionTable = OptionTable {
    letters_with_operand: "FILORTYbefhlmouyz",
    with_operand: "Map Tbss Tdata Trodata-segment Ttext Ttext-segment assert auxiliary build-id-chunk-size-for-treehash \
        build-id-min-file-size-for-treehash compress-debug-sections debug defsym dependency-file dynamic-linker \
        dynamic-list entry exclude-libs export-dynamic-symbol filter fini format fuse-ld hash-bucket-empty-fraction \
        hash-style icf icf-iterations incremental-base incremental-patch init just-symbols keep-unique library \
        library-path oformat optimize orphan-handling output plugin plugin-opt print-symbol-counts retain-symbols-file \
        rosegment-gap rpath rpath-link script section-ordering-file section-start soname sort-section \
        spare-dynamic-tags split-stack-adjust-size stub-group-size sysroot target2 thread-count thread-count-final \
        thread-count-initial thread-count-middle trace-symbol undefined unresolved-symbols version-script wrap",
    may_abbreviate: false,
};

pub(super) struct Gold;

impl Linker for Gold {
    fn name(&self) -> &'static str {
        "gold"
    }

    fn is_named(&self, program: &str) -> bool {
        has_part(program, "gold")
    }

    fn has_version(&self, printed: &str) -> bool {
        printed.contains("GNU gold")
    }
}

impl ElfOrPeLinker for Gold {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let options = Reader::new(&OPTIONS).read(&arguments.words);
        // Its log would show the work for a map.
        let mut line = command_line(&options, arguments, surroundings.program, &["verbose", "debug"]);
        take_dash_for_standard_output(&mut line);
        // An incremental link reads the old output, and records its command in the new one.
        line.invocation.needs_real_output = options.has(&["incremental", "incremental-full", "incremental-update"]);
        line
    }

    fn has_signed(&self, image: &object::File) -> bool {
        image.section_by_name(".note.gnu.gold-version").is_some()
    }

    fn habits(&self, line: &CommandLine) -> ElfOrPeHabits {
        ElfOrPeHabits {
            keeps_code_of_notes: !line.ignores_errors,
            can_keep_unique: true,
            folds_into_unique: true,
            can_turn_off_folding: true,
            ..ElfOrPeHabits::default()
        }
    }

    fn offers(&self, line: &CommandLine) -> Evidence {
        Evidence { dead_note_marks: false, map: true, lto_objects: can_keep_objects_of_llvm(line), input_list: true }
    }

    fn ask(&self, evidence: Evidence, _line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        gnu::ask(evidence, scratch, command);
        // `--dependency-file` is new in binutils 2.35.
        command.may_be_refused |= evidence.input_list;
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        Ok(Map::of_indented_lines(source.bytes))
    }
}
