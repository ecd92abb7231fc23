//! What the arguments of an ELF or PE linker say, in any syntax.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::command::invocation::Invocation;

/// A compiler's plug-in for LTO.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plugin {
    Llvm,
    Gcc,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct CommandLine {
    pub invocation: Invocation,
    /// The arguments of a run that is asked for evidence. Ours follow them.
    ///
    /// They are the user's. If [the user's own command runs first](Invocation::needs_users_run), they lack the options
    /// for whose sake it does.
    pub words: Vec<OsString>,
    /// Whether the linker is our child process, so that we can set its environment and take its output.
    pub is_child: bool,
    pub is_pe: bool,
    /// Where the user wants a map. A linker writes only one, so the user gets a copy of ours.
    pub map: Option<PathBuf>,
    /// The same for a dependency file.
    pub dependency_file: Option<PathBuf>,
    /// Flags for the files that the linker would name after its output, and that cannot be moved afterwards. The path of
    /// a PDB, for example, goes into the image.
    pub default_names: Vec<OsString>,
    pub plugin: Option<Plugin>,
    /// Whether the user has the linker keep LTO's objects.
    pub keeps_lto_objects: bool,
    /// Whether some of LTO's objects may come from ThinLTO's cache.
    pub caches_lto_objects: bool,
    /// Whether the linker compiles sources that may have probes.
    pub has_sources_with_probes: bool,
    /// Whether the symbol table may lack functions that are in the image.
    pub hides_symbols: bool,
    pub collects_garbage: bool,
    /// Whether identical functions may be folded.
    pub folds: bool,
    /// Whether an option names a linker script. A script can discard code, define symbols and name the output.
    pub has_script: bool,
    /// Whether an option says where sections or segments go, or how large pages are.
    pub chooses_layout: bool,
    /// The operands of `--defsym`.
    pub symbol_definitions: Vec<OsString>,
    /// Whether the linker writes an image even after errors.
    pub ignores_errors: bool,
    /// Whether a strong definition can be overridden.
    pub allows_duplicates: bool,
}

impl CommandLine {
    /// Whether code of an object that is loaded may be missing from the image, other than by folding.
    pub fn may_drop_code(&self) -> bool {
        self.collects_garbage || self.has_script
    }
}
