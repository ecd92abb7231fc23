//! mold.
//!
//! It keeps the SystemTap notes and the pseudo-probe records of code that it has dropped. Such a note has the site's
//! offset in its section for an address.
//!
//! It has lld's `-z separate-loadable-segments`, but its image would still need an edit, since it gives zero-filled sections
//! the offset 0. So it gets no flag for the layout.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::command::arguments::Arguments;
use crate::command::elf_or_pe::{CommandLine, Plugin};
use crate::command::gnu::{command_line, take_dash_for_standard_output};
use crate::command::gnu_options::{OptionTable, Reader};
use crate::error::Error;
use crate::linkers::gnu::{self, can_keep_objects_of_llvm, comments, has_part};
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MapSource, Surroundings};
use crate::output::scratch::Scratch;
use crate::run::backend::{LinkerCommand, MovedFile};
use crate::sections::map::{Columns, Map};

pub(super) static OPTIONS: OptionTable = OptionTable {
    letters_with_operand: "CFILORTefhlmouyz",
    with_operand: "Map Tbss Tdata Ttext auxiliary chroot compress-debug-sections defsym dependency-file directory \
        dynamic-linker dynamic-list entry exclude-libs export-dynamic-symbol export-dynamic-symbol-list filter fini \
        hash-style icf image-base init library-path oformat output package-metadata plugin plugin-opt require-defined \
        retain-symbols-file rpath rpath-link script section-start soname sort-section spare-dynamic-tags sysroot \
        thread-count trace-symbol undefined unique unresolved-symbols version-script wrap",
    may_abbreviate: false,
};

const COLUMNS: Columns = Columns { first_heading: "VMA", has_load_address: false, size_radix: 10 };

pub(super) struct Mold;

impl Linker for Mold {
    fn name(&self) -> &'static str {
        "mold"
    }

    fn is_named(&self, program: &str) -> bool {
        // `ld64.mold` is for Mach-O.
        has_part(program, "mold") && !has_part(program, "ld64")
    }

    fn has_version(&self, printed: &str) -> bool {
        printed.lines().any(|line| line.starts_with("mold "))
    }
}

/// Whether `--defsym` makes one symbol an alias of another, with which mold 1.10 aborts as it writes a map.
fn defines_alias(definition: &OsString) -> bool {
    let value = definition.as_encoded_bytes().splitn(2, |&byte| byte == b'=').nth(1);
    !value.and_then(<[u8]>::first).is_some_and(u8::is_ascii_digit)
}

/// Has GCC's plug-in leave its objects in the scratch directory.
fn keep_objects_of_gcc(scratch: &Scratch, command: &mut LinkerCommand) {
    // GCC writes the paths into a makefile without quoting them.
    let is_plain = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if let Ok(options) = std::env::var("COLLECT_GCC_OPTIONS")
        && !options.contains("'-save-temps")
        && scratch.directory().to_str().is_some_and(is_plain)
    {
        command.arguments.push("-plugin-opt=-save-temps".into());
        command.environment.push(("TMPDIR", scratch.directory().into()));
        // The plug-in then also saves its arguments, in the directory of `-dumpdir` if it finds that option. It does not
        // know the spelling with two dashes, which the compiler does, so the file lands beside the linker's output.
        command.environment.push(("COLLECT_GCC_OPTIONS", options.replace("'-dumpdir'", "'--dumpdir'").into()));
        let from = scratch.linker_output().with_added_extension("lto_wrapper_args");
        command.moved_files.push(MovedFile { from, to: scratch.path("lto_wrapper_args") });
    }
}

impl ElfOrPeLinker for Mold {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let options = Reader::new(&OPTIONS).read(&arguments.words);
        let mut line = command_line(&options, arguments, surroundings.program, &["repro"]);
        take_dash_for_standard_output(&mut line);
        let invocation = &mut line.invocation;
        invocation.makes_image &= !options.has(&["run"]);
        if let Some(root) = options.value(&["chroot"]) {
            if let Ok(relative) = invocation.output.strip_prefix("/") {
                invocation.output = Path::new(root).join(relative);
            }
            invocation.needs_real_output = true;
        }
        if let Some(directory) = options.value(&["C", "directory"]).map(PathBuf::from) {
            invocation.output = directory.join(&invocation.output);
            line.map = line.map.map(|path| directory.join(path));
            line.dependency_file = line.dependency_file.map(|path| directory.join(path));
            invocation.working_directory = Some(directory);
            invocation.needs_real_output = true;
        }
        line
    }

    fn has_signed(&self, image: &object::File) -> bool {
        comments(image).any(|comment| comment.starts_with(b"mold "))
    }

    fn habits(&self, _line: &CommandLine) -> ElfOrPeHabits {
        ElfOrPeHabits { can_turn_off_folding: true, map_lists_locals: true, ..ElfOrPeHabits::default() }
    }

    fn offers(&self, line: &CommandLine) -> Evidence {
        // GCC's objects matter only for their notes, and those only if code is collected.
        let can_keep_objects_of_gcc = line.plugin == Some(Plugin::Gcc) && line.collects_garbage && line.is_child;
        Evidence {
            dead_note_marks: false,
            map: !line.symbol_definitions.iter().any(defines_alias),
            lto_objects: can_keep_objects_of_llvm(line) || can_keep_objects_of_gcc,
            input_list: true,
        }
    }

    fn ask(&self, mut evidence: Evidence, line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        if evidence.lto_objects && line.plugin == Some(Plugin::Gcc) {
            keep_objects_of_gcc(scratch, command);
            evidence.lto_objects = false;
        }
        gnu::ask(evidence, scratch, command);
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        Ok(Map::of_columns(source.bytes, COLUMNS, source.image_base))
    }
}
