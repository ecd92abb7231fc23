//! `zig cc` and `zig c++`, or a script around one, which take a compiler's arguments and have their linkers inside.
//!
//! For ELF and PE that is lld, to which zig passes on few flags. For Mach-O it is zig's own, which knows nothing of
//! probes, writes no map and no list of its inputs, and drops the sections of pseudo probes.

use std::ffi::OsString;
use std::path::Path;

use probelink_files::os::os_string_of;
use probelink_files::{At, directory_of, path_of};

use crate::command::arguments::{Arguments, Quoting, ResponseFiles};
use crate::command::compiler::CompilerCommand;
use crate::command::darwin::{self, FlagTable};
use crate::command::elf_or_pe;
use crate::command::gnu::command_line;
use crate::command::gnu_options::Reader;
use crate::error::Error;
use crate::linkers::gnu::joined;
use crate::linkers::interface::{
    AnyLinker, ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MachOHabits, MachOLinker, MachORun, MapSource, Merging,
    Sites, Surroundings,
};
use crate::linkers::ld_lld::{self, LdLld};
use crate::linkers::ld64::Ld64;
use crate::output::scratch::{CACHE, MAP, Scratch};
use crate::run::backend::LinkerCommand;
use crate::run::runner::PreliminaryRun;
use crate::sections::map::Map;

pub(super) struct Zig;

fn has_compiler_subcommand(words: &[OsString]) -> bool {
    words.first().is_some_and(|word| word == "cc" || word == "c++")
}

fn compiler_command(arguments: &Arguments) -> CompilerCommand {
    let words = &arguments.words;
    if let Some(target) = &arguments.target_of_script {
        let mut command = CompilerCommand::parse(words);
        command.target.get_or_insert_with(|| target.clone());
        return command;
    }
    let Some((subcommand, rest)) = words.split_first() else { return CompilerCommand::default() };
    let mut command = CompilerCommand::parse(rest);
    command.links &= has_compiler_subcommand(words);
    command.compiler_words.insert(0, subcommand.clone());
    command
}

impl Zig {
    /// zig is a linker for each format, so for it the target decides. Any other `linker` stays as it is.
    pub fn for_target(linker: AnyLinker, arguments: &Arguments) -> AnyLinker {
        let is_zig = linker.common().name() == Self.name();
        if is_zig && compiler_command(arguments).is_for_apple() { AnyLinker::MachO(&Self) } else { linker }
    }
}

impl Linker for Zig {
    fn name(&self) -> &'static str {
        "zig"
    }

    fn is_chosen_by(&self, _program: &str, arguments: &[OsString]) -> bool {
        has_compiler_subcommand(arguments)
    }

    fn is_named(&self, program: &str) -> bool {
        program == "zig"
    }

    fn response_files(&self, given: &[OsString]) -> ResponseFiles {
        ResponseFiles {
            quoting: Quoting::Windows,
            leading_words: has_compiler_subcommand(given).into(),
            ..ResponseFiles::default()
        }
    }
}

impl ElfOrPeLinker for Zig {
    fn parse(&self, arguments: &Arguments, _surroundings: Surroundings) -> elf_or_pe::CommandLine {
        let compiler = compiler_command(arguments);
        let for_linker = arguments.with_words(compiler.linker_words.clone());
        let options = Reader::new(&ld_lld::OPTIONS).read(&for_linker.words);
        let program = if compiler.is_for_windows() { "mingw" } else { "" };
        let mut line = command_line(&options, &for_linker, program, &[]);
        line.words = arguments.for_linker();
        // zig writes neither of these.
        line.map = None;
        line.dependency_file = None;
        // It does so unasked when it optimises.
        line.collects_garbage = true;
        let has_sources = !compiler.sources.is_empty();
        line.has_sources_with_probes = has_sources && (compiler.makes_pseudo_probes() || !line.is_pe);

        let invocation = &mut line.invocation;
        invocation.users_arguments = arguments.for_linker();
        invocation.makes_image =
            compiler.links && !compiler.is_relocatable() && (invocation.makes_image || has_sources);
        invocation.reads_pipe |= compiler.reads_pipe();
        line
    }

    fn has_signed(&self, image: &object::File) -> bool {
        LdLld.has_signed(image)
    }

    fn habits(&self, line: &elf_or_pe::CommandLine) -> ElfOrPeHabits {
        ElfOrPeHabits { can_keep_unique: false, ..LdLld.habits(line) }
    }

    fn offers(&self, line: &elf_or_pe::CommandLine) -> Evidence {
        Evidence { map: line.is_child, ..Evidence::default() }
    }

    /// zig passes on no flag for a map in a file.
    fn ask(&self, evidence: Evidence, line: &elf_or_pe::CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        if evidence.map && line.is_pe {
            // Its lld-link takes more arguments from the environment.
            let flag = Quoting::Windows.join(&[joined("/lldmap:", scratch.path(MAP))]);
            let users = std::env::var_os("_LINK_").map_or(Vec::new(), OsString::into_encoded_bytes);
            command.environment.push(("_LINK_", os_string_of([flag, users].concat())));
        } else if evidence.map {
            command.arguments.push("-Wl,--print-map".into());
            command.standard_output = Some(scratch.path(MAP));
        }
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        LdLld.read_map(source)
    }

    fn prints_map(&self, line: &elf_or_pe::CommandLine) -> bool {
        !line.is_pe
    }
}

/// The arguments without those that hide the symbols of static and hidden functions.
fn with_local_symbols(words: &[OsString]) -> Vec<OsString> {
    let hides = |flag: &[u8]| matches!(flag, b"-x" | b"--discard-all");
    let mut kept: Vec<OsString> = Vec::new();
    for word in words {
        if let Some(list) = word.as_encoded_bytes().strip_prefix(b"-Wl,") {
            let parts: Vec<&[u8]> = list.split(|&byte| byte == b',').filter(|part| !hides(part)).collect();
            if !parts.is_empty() {
                kept.push(path_of(&[b"-Wl,", &parts.join(&b',')[..]].concat()).into());
            }
        } else if hides(word.as_encoded_bytes()) && kept.last().is_some_and(|last| last == "-Xlinker") {
            kept.pop();
        } else {
            kept.push(word.clone());
        }
    }
    kept
}

impl MachOLinker for Zig {
    fn flags(&self) -> FlagTable {
        Ld64.flags()
    }

    fn parse(&self, arguments: Arguments) -> Result<darwin::CommandLine, Error> {
        let compiler = compiler_command(&arguments);
        let reads_pipe = compiler.reads_pipe();
        let mut line = darwin::CommandLine::of_compiler(compiler, &arguments, &self.flags());
        line.invocation.reads_pipe |= reads_pipe;
        // zig writes neither of these.
        line.map = None;
        line.dependency_info = None;
        // This flag is meant for the pass, and zig would refuse it.
        line.words = arguments.words.into_iter().filter(|word| word != "-Wl,-no_dtrace_dof").collect();
        Ok(line)
    }

    fn habits(&self) -> MachOHabits {
        MachOHabits {
            sites: Sites::Calls,
            lists_inputs: false,
            merging: Merging::Never,
            reads_sections_after_lto: false,
            sorts_symbols: false,
            lists_replaced_as_dead: false,
        }
    }

    /// These objects serve only to be scanned. For the link zig compiles each source again, into its own cache, where
    /// the debug map can find it.
    fn compilations(&self, line: &darwin::CommandLine, scratch: &Scratch) -> Vec<PreliminaryRun> {
        let Some(compiler) = &line.compiler else { return Vec::new() };
        let mut runs = Vec::new();
        for (index, source) in compiler.sources.iter().filter(|source| !source.is_pipe()).enumerate() {
            let object = scratch.path(&format!("{CACHE}{index}.o"));
            let mut arguments = compiler.compiler_words.clone();
            if let Some(language) = &source.language {
                arguments.extend(["-x".into(), language.clone()]);
            }
            arguments.extend(["-c".into(), source.path.clone(), "-o".into(), object.clone().into()]);
            runs.push(PreliminaryRun {
                command: LinkerCommand::new(arguments, line.invocation.response_files),
                object,
            });
        }
        runs
    }

    /// Functions are found through their symbols. So if the user hides some, a link that hides none comes first.
    fn commands(
        &self,
        line: &darwin::CommandLine,
        run: MachORun,
        scratch: &Scratch,
    ) -> Result<Vec<LinkerCommand>, Error> {
        let command = |mut arguments: Vec<OsString>, image: &Path| {
            // zig takes a dylib's default install name from the path of the output.
            if (line.has("-shared") || line.has("-dynamiclib")) && !line.has("-install_name") {
                let output = line.invocation.output.clone();
                arguments.extend(["-Xlinker".into(), "-install_name".into(), "-Xlinker".into(), output.into()]);
            }
            // A later `-o` wins.
            arguments.extend(["-o".into(), image.into()]);
            // The generated object must not be taken for a source.
            if line.compiler.as_ref().is_some_and(|compiler| !compiler.sources.is_empty()) {
                arguments.extend(["-x".into(), "none".into()]);
            }
            arguments.extend(run.generated_object.clone().map(OsString::from));
            LinkerCommand::new(arguments, line.invocation.response_files)
        };
        let mut commands = Vec::new();
        let with_symbols = with_local_symbols(&line.words);
        if with_symbols != line.words {
            let image = scratch.image_with_symbols();
            std::fs::create_dir(directory_of(&image)).at(&line.invocation.output)?;
            commands.push(command(with_symbols, &image));
        }
        commands.push(command(line.words.clone(), scratch.linker_output()));
        Ok(commands)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_only_the_flags_that_hide_symbols() {
        let words = |text: &str| Vec::from_iter(text.split(' ').map(OsString::from));
        assert_eq!(with_local_symbols(&words("-Wl,-S,-x -Xlinker -x -x c -Wl,-x")), words("-Wl,-S -x c"));
    }
}
