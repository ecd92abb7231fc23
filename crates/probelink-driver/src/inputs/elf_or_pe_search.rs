//! Predicts where an ELF or PE linker finds its inputs, in the common cases.
//!
//! Linker scripts, built-in directories and the like are left out. The image shows any probes that came that way.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::path_of;

use crate::command::arguments::Quoting;
use crate::command::elf_or_pe::CommandLine;
use crate::command::invocation::InputName;
use crate::command::windows;
use crate::inputs::directives::directives;
use crate::inputs::scan::Search;
use crate::inputs::store::InputObject;

pub(crate) struct LibrarySearch<'s>(pub &'s CommandLine);

impl LibrarySearch<'_> {
    /// The file names to try in each directory, in order.
    fn file_names(&self, input: &InputName) -> Vec<PathBuf> {
        let named = |prefix: &str, name: &OsStr, ending: &str| {
            PathBuf::from(OsString::from_iter([prefix.as_ref(), name, ending.as_ref()]))
        };
        match input {
            InputName::File(path) if self.0.is_pe => vec![path.clone(), path.with_added_extension("lib")],
            InputName::File(path) | InputName::LazyFile(path) => vec![path.clone()],
            InputName::Library { name, .. } if let Some(exact) = name.as_encoded_bytes().strip_prefix(b":") => {
                vec![path_of(exact).into()]
            }
            InputName::Library { name, is_static } => {
                let shared = named("lib", name, if self.0.is_pe { ".dll.a" } else { ".so" });
                let archives = [named("lib", name, ".a"), named("", name, ".lib")];
                Some(shared).filter(|_| !is_static).into_iter().chain(archives).collect()
            }
            InputName::Framework(_) => Vec::new(),
        }
    }
}

impl Search for LibrarySearch<'_> {
    fn find(&self, input: &InputName) -> Option<PathBuf> {
        let invocation = &self.0.invocation;
        let start = invocation.working_directory.as_deref().unwrap_or(Path::new(""));
        let here = (!matches!(input, InputName::Library { .. })).then(PathBuf::new);
        let names = &self.file_names(input);
        let directories = here.iter().chain(&invocation.library_directories);
        let mut paths =
            directories.flat_map(|directory| names.iter().map(move |name| start.join(directory).join(name)));
        paths.find(|path| path.metadata().is_ok_and(|file| !file.is_dir()))
    }

    /// A map of a PE may name a member without its archive, so it pays to find the libraries of `#pragma comment(lib)`.
    fn libraries_of(&self, object: &InputObject) -> Vec<InputName> {
        if !self.0.is_pe {
            return Vec::new();
        }
        let mut libraries = Vec::new();
        for text in directives(object) {
            libraries.extend(windows::Read::new(&Quoting::Windows.split(&text)).default_libraries());
        }
        libraries
    }
}
