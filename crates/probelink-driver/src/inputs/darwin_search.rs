//! Predicts where a Mach-O linker finds its libraries and frameworks, in the common cases.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::os::os_string_of;

use crate::command::darwin::{CommandLine, FlagTable};
use crate::command::invocation::InputName;
use crate::inputs::directives::directives;
use crate::inputs::scan::Search;
use crate::inputs::store::InputObject;

/// In the order in which they are tried in each directory.
const LIBRARY_ENDINGS: [&str; 3] = [".tbd", ".dylib", ".a"];

pub(crate) struct LibrarySearch {
    flags: FlagTable,
    libraries: Vec<PathBuf>,
    frameworks: Vec<PathBuf>,
}

fn concat(parts: &[&OsStr]) -> OsString {
    parts.iter().copied().collect()
}

/// Each directory under the roots that have it, or else as it is.
fn under_roots<'d>(directories: impl Iterator<Item = &'d Path>, roots: &[PathBuf]) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for directory in directories {
        let rooted = roots.iter().filter_map(|root| Some(root.join(directory.strip_prefix("/").ok()?)));
        let found: Vec<PathBuf> = rooted.filter(|path| path.is_dir()).collect();
        all.extend(if found.is_empty() { vec![directory.to_owned()] } else { found });
    }
    all
}

impl LibrarySearch {
    pub fn new(line: &CommandLine, flags: FlagTable) -> Self {
        let directories = |given: &[PathBuf], standard: [&str; 2]| {
            under_roots(given.iter().map(PathBuf::as_path).chain(standard.map(Path::new)), &line.roots)
        };
        Self {
            flags,
            libraries: directories(&line.invocation.library_directories, ["/usr/lib", "/usr/local/lib"]),
            frameworks: directories(&line.framework_directories, ["/Library/Frameworks", "/System/Library/Frameworks"]),
        }
    }
}

fn first_in(directories: &[PathBuf], names: &[OsString]) -> Option<PathBuf> {
    directories.iter().flat_map(|directory| names.iter().map(|name| directory.join(name))).find(|path| path.exists())
}

impl Search for LibrarySearch {
    fn find(&self, name: &InputName) -> Option<PathBuf> {
        match name {
            InputName::File(path) | InputName::LazyFile(path) => Some(path.clone()),
            InputName::Library { name, .. } => first_in(
                &self.libraries,
                &LIBRARY_ENDINGS.map(|ending| concat(&["lib".as_ref(), name, ending.as_ref()])),
            ),
            InputName::Framework(name) => {
                let file = |ending: &str| concat(&[name, ".framework/".as_ref(), name, ending.as_ref()]);
                first_in(&self.frameworks, &[".tbd", ""].map(file))
            }
        }
    }

    fn libraries_of(&self, object: &InputObject) -> Vec<InputName> {
        self.flags.inputs_in(&Vec::from_iter(directives(object).into_iter().map(os_string_of)))
    }
}
