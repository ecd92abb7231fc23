//! Finds the inputs of an ELF or PE link as its linker does.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::os::os_string_of;
use probelink_files::{directory_of, path_of};

use crate::arguments::Quoting;
use crate::directives::{DEPENDENT_LIBRARIES, LINKER_OPTIONS, directives};
use crate::elf_pe::command_line::{CommandLine, LinkerKind, Syntax};
use crate::elf_pe::lld_link;
use crate::elf_pe::script::Script;
use crate::inputs::Search;
use crate::invocation::InputName;
use crate::store::InputObject;

pub(super) struct LibrarySearch<'s> {
    line: &'s CommandLine,
}

impl<'s> LibrarySearch<'s> {
    pub fn new(line: &'s CommandLine) -> Self {
        Self { line }
    }

    /// The file names to try in each directory, in order.
    fn file_names(&self, input: &InputName) -> Vec<PathBuf> {
        let named = |prefix: &str, name: &OsStr, ending: &str| {
            OsString::from_iter([prefix.as_ref(), name, ending.as_ref()]).into()
        };
        match input {
            InputName::File(path) if self.line.is_pe => vec![path.clone(), path.with_added_extension("lib")],
            InputName::File(path) | InputName::LazyFile(path) => vec![path.clone()],
            InputName::Library { name, .. } if let Some(exact) = name.as_encoded_bytes().strip_prefix(b":") => {
                vec![path_of(exact).into()]
            }
            InputName::Library { name, is_static } => {
                let shared = named("lib", name, if self.line.is_pe { ".dll.a" } else { ".so" });
                let archives = [named("lib", name, ".a"), named("", name, ".lib")];
                Some(shared).filter(|_| !is_static).into_iter().chain(archives).collect()
            }
            InputName::Framework(_) => Vec::new(),
        }
    }

    /// A leading `=` stands for the sysroot.
    fn rooted(&self, path: &Path) -> PathBuf {
        match (path.as_os_str().as_encoded_bytes().strip_prefix(b"="), &self.line.sysroot) {
            (Some(rest), Some(root)) => OsString::from_iter([root.as_os_str(), path_of(rest).as_os_str()]).into(),
            (Some(rest), None) => path_of(rest).to_owned(),
            (None, _) => path.to_owned(),
        }
    }

    /// `more` are the directories to try after those of the command line.
    fn find_in(&self, input: &InputName, more: &[PathBuf]) -> Option<PathBuf> {
        let here = (!matches!(input, InputName::Library { .. })).then(PathBuf::new);
        let names = self.file_names(input);
        let directories = here.iter().chain(&self.line.invocation.library_directories).chain(more);
        let mut paths =
            directories.flat_map(|directory| names.iter().map(|name| self.rooted(directory).join(self.rooted(name))));
        paths.find(|path| path.exists() && !path.is_dir())
    }

    fn names_in_script(&self, text: &[u8], path: &Path) -> Vec<InputName> {
        let mut script = Script::parse(text);
        script.directories.push(directory_of(path).to_owned());
        // An absolute path in a script that is under the sysroot is under it too.
        let root = self.line.sysroot.as_ref().filter(|root| path.starts_with(root));
        let resolve = |input: InputName| match (&input, root) {
            (InputName::File(file), Some(root)) if let Ok(relative) = file.strip_prefix("/") => {
                InputName::File(root.join(relative))
            }
            _ => self.find_in(&input, &script.directories).map_or(input, InputName::File),
        };
        script.inputs.into_iter().map(resolve).collect()
    }
}

impl Search for LibrarySearch<'_> {
    fn find(&self, input: &InputName) -> Option<PathBuf> {
        self.find_in(input, &[])
    }

    /// GNU ld and gold have directories built in. What lld-link and zig find by themselves is the system's.
    fn is_exhaustive(&self) -> bool {
        self.line.linker == Some(LinkerKind::Lld)
    }

    fn names_in(&self, object: &InputObject, path: &Path) -> Option<Vec<InputName>> {
        if self.line.syntax != Syntax::LldLink && object.member.name.is_none() && Script::is_one(object.member.bytes) {
            return Some(self.names_in_script(object.member.bytes, path));
        }
        let mut names = Vec::new();
        for text in directives(object, if self.line.is_pe { LINKER_OPTIONS } else { DEPENDENT_LIBRARIES }).ok()? {
            if self.line.is_pe {
                names.extend(lld_link::default_libraries(&Quoting::Windows.split(&text)));
                continue;
            }
            let library = InputName::Library { name: os_string_of(&text[..]), is_static: false };
            names.push(if self.find(&library).is_some() { library } else { InputName::File(path_of(&text).into()) });
        }
        Some(names)
    }
}
