//! The arguments that zig gets.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use probelink_files::{At, directory_of};

use crate::arguments::Quoting;
use crate::backend::LinkerCommand;
use crate::compiler_command::{CompilerCommand, Source, with_local_symbols};
use crate::error::Error;
use crate::linker::PreliminaryRun;
use crate::macho::command_line::CommandLine;
use crate::scratch::{CACHE, Scratch};

/// The standard input can be read only once, so it is left to the link.
pub(crate) fn readable_sources(compiler: &CompilerCommand) -> impl Iterator<Item = &Source> {
    compiler.sources.iter().filter(|source| source.path != "-")
}

/// The objects serve only to be read. zig compiles each source again for the link, into its own cache, where the debug
/// map can find it.
pub(crate) fn compilations(compiler: &CompilerCommand, quoting: Quoting, scratch: &Scratch) -> Vec<PreliminaryRun> {
    let mut runs = Vec::new();
    for (index, source) in readable_sources(compiler).enumerate() {
        let object = scratch.path(&format!("{CACHE}{index}.o"));
        let mut arguments = compiler.compiler_words.clone();
        if let Some(language) = &source.language {
            arguments.extend(["-x".into(), language.clone()]);
        }
        arguments.extend(["-c".into(), source.path.clone(), "-o".into(), object.clone().into()]);
        runs.push(PreliminaryRun { command: LinkerCommand::new(arguments, quoting), object: Some(object) });
    }
    runs
}

/// Where the image with all of its symbols is, if the user's is to have fewer.
pub(super) fn image_with_symbols(scratch: &Scratch) -> PathBuf {
    scratch.path("symbols").join(scratch.image().file_name().unwrap_or("image".as_ref()))
}

/// The link. Functions are found through their symbols, so if the user hides some, a link that does not comes first.
pub(crate) fn commands(
    line: &CommandLine,
    generated: Option<PathBuf>,
    scratch: &Scratch,
) -> Result<Vec<LinkerCommand>, Error> {
    let command = |mut arguments: Vec<OsString>, image: &Path| {
        // zig takes a dylib's default install name from the path of the output.
        if (line.has("-shared") || line.has("-dynamiclib")) && !line.has("-install_name") {
            let output = line.invocation.output.clone();
            arguments.extend(["-Xlinker".into(), "-install_name".into(), "-Xlinker".into(), output.into()]);
        }
        // A later `-o` wins, and the generated object must not be taken for a source.
        arguments.extend(["-o".into(), image.into()]);
        if line.zig.as_ref().is_some_and(|compiler| !compiler.sources.is_empty()) {
            arguments.extend(["-x".into(), "none".into()]);
        }
        arguments.extend(generated.clone().map(OsString::from));
        LinkerCommand::new(arguments, line.invocation.quoting)
    };
    let mut commands = Vec::new();
    let with_symbols = with_local_symbols(&line.words);
    if with_symbols != line.words {
        let image = image_with_symbols(scratch);
        std::fs::create_dir(directory_of(&image)).at(&line.invocation.output)?;
        commands.push(command(with_symbols, &image));
    }
    commands.push(command(line.words.clone(), scratch.image()));
    Ok(commands)
}
