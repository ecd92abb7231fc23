//! ld.lld, for ELF and for MinGW.
//!
//! It drops a pseudo-probe record together with its code. It keeps the SystemTap note of code that it has dropped, with
//! the site's offset in its section for an address, unless it is asked to mark such notes.
//!
//! For MinGW it translates its arguments, and is [lld-link](crate::linkers::lld_link) from there on.

use std::ffi::OsString;
use std::path::PathBuf;

use memchr::memmem;
use probelink_files::os;

use crate::command::arguments::{Arguments, Quoting, ResponseFiles};
use crate::command::elf_or_pe::CommandLine;
use crate::command::gnu::{command_line, take_dash_for_standard_output};
use crate::command::gnu_options::{OptionTable, Reader};
use crate::error::Error;
use crate::inputs::lists::InputList;
use crate::linkers::gnu::{self, comments};
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MapSource, Surroundings};
use crate::linkers::{lld, lld_link};
use crate::output::scratch::{DEPENDENCY_FILE, Scratch};
use crate::output::scratch_paths::LTO_OBJECTS;
use crate::run::backend::LinkerCommand;
use crate::sections::map::{Columns, Map};

pub(super) static OPTIONS: OptionTable = OptionTable {
    letters_with_operand: "FGLORTbefhlmouyz",
    with_operand: "Map Tbss Tdata Ttext Ttext-segment Xlink android-memtag-mode auxiliary call-graph-ordering-file chroot \
        compress-debug-sections compress-sections dT default-script defsym delayload dependency-file \
        dependent-load-flag dll-search-prefix dynamic-linker dynamic-list entry error-handling-script error-limit \
        exclude-libs exclude-symbols export-dynamic-symbol export-dynamic-symbol-list file-alignment filter fini flavor \
        format hash-style heap icf image-base in-implib init irpgo-profile just-symbols keep-unique library \
        library-path load-pass-plugin lto-known-safe-vtables major-image-version major-os-version \
        major-subsystem-version minor-image-version minor-os-version minor-subsystem-version mllvm oformat \
        opt-remarks-filename opt-remarks-format opt-remarks-hotness-threshold opt-remarks-passes orphan-handling \
        out-implib output output-def pack-dyn-relocs pdb plugin plugin-opt print-symbol-order remap-inputs reproduce \
        require-defined retain-symbols-file rpath rpath-link rsp-quoting script section-alignment section-start \
        shuffle-sections soname sort-section split-stack-adjust-size stack subsystem symbol-ordering-file sysroot \
        target2 thinlto-cache-policy thinlto-distributor-arg thinlto-remote-compiler-arg \
        thinlto-remote-compiler-prepend-arg threads time-trace-granularity trace-symbol undefined undefined-glob \
        unresolved-symbols version-script warn-backrefs-exclude why-live wrap",
    may_abbreviate: false,
};

const COLUMNS: Columns = Columns { first_heading: "VMA", has_load_address: true, size_radix: 16 };

/// Has lld write all ones where a note refers to code that it has dropped or folded.
const MARK_DEAD_NOTES: &str = "dead-reloc-in-nonalloc=.note.stapsdt=0xffffffffffffffff";

pub(super) struct LdLld;

impl Linker for LdLld {
    fn name(&self) -> &'static str {
        "ld.lld"
    }

    fn is_chosen_by(&self, program: &str, arguments: &[OsString]) -> bool {
        // Other linkers take this flavor too.
        lld::flavor(arguments) == Some("gnu") && (program.is_empty() || program.contains("lld"))
    }

    fn is_named(&self, program: &str) -> bool {
        program.contains("ld.lld")
    }

    fn has_version(&self, printed: &str) -> bool {
        printed.contains("LLD ") && printed.contains("GNU")
    }

    fn response_files(&self, given: &[OsString]) -> ResponseFiles {
        lld::response_files(given, if os::HAS_WINDOWS_QUOTING { Quoting::Windows } else { Quoting::Gnu }, true)
    }
}

/// A path of a dependency file, in which lld escapes what is special to make.
fn unescape(mut escaped: &[u8]) -> Vec<u8> {
    let mut path = Vec::new();
    loop {
        match escaped {
            [b'\\', byte @ (b' ' | b'#'), rest @ ..] | [b'$', byte @ b'$', rest @ ..] | [byte, rest @ ..] => {
                path.push(*byte);
                escaped = rest;
            }
            [] => return path,
        }
    }
}

impl ElfOrPeLinker for LdLld {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let options = Reader::new(&OPTIONS).read(&arguments.words);
        let mut line = command_line(&options, arguments, surroundings.program, &["reproduce"]);
        take_dash_for_standard_output(&mut line);
        if line.is_pe && !line.invocation.names_output && options.has(&["shared", "dll"]) {
            line.invocation.output = "a.dll".into();
        }
        line.keeps_lto_objects |= options.has(&["lto-obj-path"]);
        line.caches_lto_objects |= options.has(&["thinlto-cache-dir"]);
        line
    }

    fn has_signed(&self, image: &object::File) -> bool {
        comments(image).any(|comment| comment.starts_with(b"Linker: ") && memmem::find(comment, b"LLD ").is_some())
    }

    fn habits(&self, line: &CommandLine) -> ElfOrPeHabits {
        if line.is_pe {
            return lld::PE_HABITS;
        }
        ElfOrPeHabits {
            drops_records_with_code: true,
            can_keep_unique: true,
            can_turn_off_folding: true,
            always_lists_inputs: true,
            map_lists_locals: true,
            ..ElfOrPeHabits::default()
        }
    }

    fn offers(&self, line: &CommandLine) -> Evidence {
        if line.is_pe {
            return Evidence { map: true, input_list: line.is_child, ..Evidence::default() };
        }
        // lld does not keep an object that comes from the cache.
        let lto_objects = !line.keeps_lto_objects && !line.caches_lto_objects;
        Evidence { dead_note_marks: true, map: true, lto_objects, input_list: true }
    }

    /// By default its segments share pages of the file, and are each at another distance from their offset.
    fn layout_for_tracers(&self, line: &CommandLine) -> &'static [&'static str] {
        // A map that the user's own command has written would not fit the image.
        let must_keep_addresses = line.is_pe || line.chooses_layout || line.invocation.needs_users_run;
        if must_keep_addresses { &[] } else { &["-z", "separate-loadable-segments"] }
    }

    fn ask(&self, mut evidence: Evidence, line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        if line.is_pe && evidence.input_list {
            command.arguments.push("-Xlink=-verbose".into());
            command.standard_error = Some(scratch.path(DEPENDENCY_FILE));
            evidence.input_list = false;
        }
        gnu::ask(evidence, scratch, command);
        if evidence.dead_note_marks {
            command.arguments.extend(["-z".into(), MARK_DEAD_NOTES.into()]);
        }
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        let read = |columns| Map::of_columns(source.bytes, columns, source.image_base);
        Ok(read(COLUMNS).or_else(|| read(lld_link::COLUMNS)))
    }

    fn read_input_list(&self, text: &[u8], line: &CommandLine) -> InputList {
        if line.is_pe { lld::files_in_log(text) } else { InputList::of_make_rule(text, unescape) }
    }

    fn is_lto_label(&self, label: &[u8]) -> bool {
        memmem::find(label, b".lto.").is_some() || label.ends_with(b"lto.tmp")
    }

    /// They are at the operand of `obj-path`, and at that path with each number from 1 after it.
    fn lto_objects(&self, scratch: &Scratch) -> Vec<PathBuf> {
        let numbered = (1..).map(|number| scratch.path(&format!("{LTO_OBJECTS}{number}")));
        [scratch.path(LTO_OBJECTS)].into_iter().chain(numbered).take_while(|path| path.exists()).collect()
    }
}

#[cfg(test)]
mod tests {
    /// As ld.lld 22 spells `b #$c\d.o`.
    #[test]
    fn reads_an_escaped_path() {
        assert_eq!(super::unescape(br"b\ \#$$c\d.o"), br"b #$c\d.o");
    }
}
