//! lld-link.
//!
//! It drops a pseudo-probe record together with its code, and `/opt:ref` deletes every descriptor. It folds equal
//! sections of records, whether or not their functions are equal.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use probelink_files::path_of;

use crate::command::arguments::{Arguments, Quoting, ResponseFiles};
use crate::command::elf_or_pe::CommandLine;
use crate::command::invocation::can_be_a_file;
use crate::command::windows::{Argument, Environment, Read, command_line};
use crate::error::Error;
use crate::inputs::lists::InputList;
use crate::linkers::gnu::joined;
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MapSource, Surroundings};
use crate::linkers::lld;
use crate::output::scratch::{DEPENDENCY_FILE, MAP, Scratch};
use crate::run::backend::LinkerCommand;
use crate::sections::map::{Columns, Map};

pub(super) const COLUMNS: Columns = Columns { first_heading: "Address", has_load_address: false, size_radix: 16 };

/// The options that record the whole command, which must be the user's and not ours.
const RECORDERS: [&str; 3] = ["reproduce", "linkrepro", "linkreprofullpathrsp"];

pub(super) struct LldLink;

impl Linker for LldLink {
    fn name(&self) -> &'static str {
        "lld-link"
    }

    fn is_chosen_by(&self, _program: &str, arguments: &[OsString]) -> bool {
        lld::flavor(arguments) == Some("link")
    }

    fn is_named(&self, program: &str) -> bool {
        program.contains("lld-link")
    }

    fn has_version(&self, printed: &str) -> bool {
        lld::is_plain_version(printed)
    }

    fn response_files(&self, given: &[OsString]) -> ResponseFiles {
        lld::response_files(given, Quoting::Windows, true)
    }
}

/// Our arguments must come last. So those of the environment are spelled out, and the linker is told not to read it.
fn with_environment_spelled_out(arguments: &Arguments, environment: &Environment) -> Vec<OsString> {
    let (flavor, rest) = arguments.words.split_at(arguments.style.leading_words);
    let mut words = [flavor, &environment.before, rest, &environment.after].concat();
    words.push("/lldignoreenv".into());
    words.extend(environment.library_directories.iter().map(|directory| joined("/libpath:", directory)));
    words
}

/// The linker cuts the output's path at its last dot, even if that is in the name of a directory.
fn default_map(output: &Path) -> PathBuf {
    let bytes = output.as_os_str().as_encoded_bytes();
    let stem = &bytes[..memchr::memrchr(b'.', bytes).unwrap_or(bytes.len())];
    path_of(&[stem, b".map"].concat()).into()
}

/// Names the files that the linker would name after its output.
fn add_default_names(options: &Read, line: &mut CommandLine) {
    let output = &line.invocation.output;
    line.map = options.value("lldmap").map(|path| if path == "" { default_map(output) } else { path.into() });
    if options.value("map").is_some_and(|path| path == "") {
        line.default_names.push(joined("/map:", default_map(output)));
    }
    if options.has("debug") && !options.has("pdb") {
        line.default_names.push(joined("/pdb:", output.with_extension("pdb")));
    }
}

impl ElfOrPeLinker for LldLink {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let mut environment = Environment::default();
        if !Read::new(&arguments.words).has("lldignoreenv") {
            environment = Environment::read(arguments.style.quoting, surroundings.variable);
        }
        let options = environment.around(arguments);
        let mut line = command_line(&options, arguments, &environment);
        add_default_names(&options, &mut line);

        let has_recorder = RECORDERS.iter().any(|name| options.has(name));
        if has_recorder || !environment.after.is_empty() {
            line.words = with_environment_spelled_out(arguments, &environment);
            line.words.retain(|word| !RECORDERS.contains(&&*Argument::of(word).name));
        }
        let can_write_map = line.map.as_deref().is_none_or(can_be_a_file);
        line.invocation.needs_users_run = has_recorder || !can_write_map;
        line
    }

    fn habits(&self, _line: &CommandLine) -> ElfOrPeHabits {
        lld::PE_HABITS
    }

    fn offers(&self, line: &CommandLine) -> Evidence {
        Evidence { map: true, input_list: line.is_child, ..Evidence::default() }
    }

    fn output_flags(&self, path: &Path) -> Vec<OsString> {
        vec![joined("/out:", path)]
    }

    fn ask(&self, evidence: Evidence, _line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        if evidence.map {
            command.arguments.push(joined("/lldmap:", scratch.path(MAP)));
        }
        if evidence.input_list {
            command.arguments.push("/verbose".into());
            command.standard_error = Some(scratch.path(DEPENDENCY_FILE));
        }
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        Ok(Map::of_columns(source.bytes, COLUMNS, source.image_base))
    }

    fn read_input_list(&self, text: &[u8], _line: &CommandLine) -> InputList {
        lld::files_in_log(text)
    }
}
