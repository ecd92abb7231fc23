//! What the arguments of an ELF or PE linker say, in any syntax.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::invocation::Invocation;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Syntax {
    #[default]
    Gnu,
    LldLink,
    /// That of `zig cc`, which runs an lld of its own and passes few flags on.
    Zig,
}

/// The linkers differ in what they do with the probes of code that they drop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkerKind {
    /// Drops a record with its code. The note of dead code gets the site's offset in its section for an address.
    Lld,
    /// Keeps all records, and treats notes as lld does.
    Mold,
    /// Keeps all records, and refuses a note of dead code.
    Gold,
    /// Keeps the code of every note. In ELF it drops a record with its code; in PE it drops those of live code too.
    GnuLd,
}

/// A compiler's plug-in for LTO.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plugin {
    Llvm,
    Gcc,
}

/// Where the user wants a map, which is also the file that the driver needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum UserMap {
    File(PathBuf),
    Printed,
    /// `--cref` alone prints a table that goes into the map if there is one.
    CrossReferences,
}

#[derive(Debug, Default)]
pub(crate) struct CommandLine {
    pub syntax: Syntax,
    pub invocation: Invocation,
    /// The arguments to pass on, after which ours come.
    pub words: Vec<OsString>,
    /// All arguments, if one asks lld for a reproducer.
    pub words_with_reproducer: Option<Vec<OsString>>,
    /// As far as names tell.
    pub linker: Option<LinkerKind>,
    /// Whether the linker is our child, so that we can set its environment and take its output.
    pub is_child: bool,
    pub is_pe: bool,
    pub sysroot: Option<PathBuf>,
    pub map: Option<UserMap>,
    pub dependency_file: Option<PathBuf>,
    /// Flags for the files that the linker would name after its output, and that cannot be moved afterwards. The path of
    /// a PDB, for one, goes into the image.
    pub default_names: Vec<OsString>,
    pub plugin: Option<Plugin>,
    /// Whether the user has the plug-in keep LTO's objects.
    pub keeps_lto_objects: bool,
    /// Whether some of them may come from ThinLTO's cache. lld does not keep those.
    pub caches_lto_objects: bool,
    /// Whether zig has sources to compile that may have probes.
    pub has_sources_with_probes: bool,
    /// Whether the symbol table may lack functions that are in the image.
    pub hides_symbols: bool,
    pub collects_garbage: bool,
    /// Whether identical functions may be folded.
    pub folds: bool,
    /// Whether `--defsym` or a script may define a symbol.
    pub may_define_symbols: bool,
    /// Whether a strong definition can be overridden.
    pub allows_duplicates: bool,
}
