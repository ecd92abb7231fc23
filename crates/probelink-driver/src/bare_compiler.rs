//! [Screening](crate::screen) for a compiler's command, so that a link without probes costs `probelink wrap` almost nothing.
//!
//! To get before a compiler's linker, the launcher must first ask the compiler which linker that is. If nothing hints
//! at probes, the compiler runs bare instead, and its image shows whether that was right. Only an ELF image can.

use std::ffi::OsString;

use probelink::Options;
use probelink_files::{Files, os, read_text};
use probelink_formats::FileKind;

use crate::command::arguments::{Arguments, ResponseFiles};
use crate::command::compiler::{CompilerCommand, Source};
use crate::error::Error;
use crate::format::{Format, ListNeeded};
use crate::inputs::store::InputStore;
use crate::linkers::identify;
use crate::output::watch::OutputWatch;
use crate::sections::ElfOrPe;

/// How the flags start that bring in more arguments or sources, or that choose a target in a way of their own.
const OPAQUE_FLAGS: [&str; 7] = ["@", "--config", "-include", "-imacros", "-arch", "--driver-mode", "-specs"];

/// A compiler that is about to run without the pass. It serves probelink's own programs, and is not released API.
pub struct BareCompiler {
    format: ElfOrPe,
    watch: OutputWatch,
}

/// Probes come from the header of a provider file, which is the project's own, or from `sys/sdt.h`.
fn may_have_probes(source: &Source) -> bool {
    let hints = |line: &[u8]| {
        let has = |text: &str| memchr::memmem::find(line, text.as_bytes()).is_some();
        has("sdt") || has("include") && has("\"")
    };
    // A source that cannot be read is left to the compiler, with the pass.
    source.is_pipe()
        || read_text(source.path.as_ref()).map_or(true, |text| text.split(|&byte| byte == b'\n').any(hints))
}

impl BareCompiler {
    /// None if the link is likely to have probes, or if its image could not tell. `arguments` lack the compiler's name.
    pub fn if_no_probes_are_likely(arguments: &[OsString]) -> Result<Option<Self>, Error> {
        let is_opaque =
            |word: &OsString| OPAQUE_FLAGS.iter().any(|start| word.as_encoded_bytes().starts_with(start.as_bytes()));
        let command = CompilerCommand::parse(arguments);
        let is_for_linux = command.target.as_ref().is_none_or(|target| target.contains("linux"));
        let has_response_file = command.linker_words.iter().any(|word| word.as_encoded_bytes().starts_with(b"@"));
        if !is_for_linux || has_response_file || arguments.iter().any(is_opaque) || command.makes_pseudo_probes() {
            return Ok(None);
        }
        if command.sources.iter().any(may_have_probes) {
            return Ok(None);
        }

        let linker = identify::of_compiler(arguments);
        let for_linker = Arguments::expand(&command.linker_words, ResponseFiles::default())?;
        let format = ElfOrPe::parse(linker, &for_linker, "", &mut |_| None, Options::default());
        let invocation = format.invocation();
        let has_inputs = !command.sources.is_empty() || !invocation.inputs.is_empty();
        if !has_inputs || command.is_relocatable() || invocation.reads_pipe || os::is_special(&invocation.output) {
            return Ok(None);
        }
        let store = InputStore::new(None);
        let inputs = format.scan(&store)?;
        if inputs.may_have_probes() || !inputs.pipes.is_empty() || format.list_needed(&inputs) != ListNeeded::No {
            return Ok(None);
        }
        let watch = OutputWatch::new(&invocation.output);
        Ok(Some(Self { format, watch }))
    }

    /// Whether the compiler has written an image, and that shows that its link had no probes.
    pub fn has_made_image_without_probes(&self) -> Result<bool, Error> {
        let Some(path) = self.watch.new_image() else { return Ok(false) };
        let files = Files::default();
        let image = files.map(path)?;
        Ok(FileKind::of(image) == FileKind::Elf && matches!(self.format.shows_probes(image), Ok(false)))
    }

    /// Leaves the compiler's output where it is. Without this call, it is removed.
    pub fn keep_output(self) {
        self.watch.keep();
    }
}
