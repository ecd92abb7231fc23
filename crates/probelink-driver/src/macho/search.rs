//! Finds libraries and frameworks as ld64 and lld do.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::os::os_string_of;
use probelink_files::path_of;
use probelink_formats::bitcode::{self, Spelling};

use crate::directives::{LINKER_OPTIONS, directives};
use crate::inputs::Search;
use crate::invocation::InputName;
use crate::macho::command_line::CommandLine;
use crate::store::InputObject;

const DYNAMIC: [&str; 3] = [".tbd", ".dylib", ".so"];

pub(super) struct LibrarySearch<'i> {
    line: &'i CommandLine,
    roots: &'i [PathBuf],
    libraries: Vec<PathBuf>,
    frameworks: Vec<PathBuf>,
    ignores_directives: bool,
}

fn under(root: &Path, path: &Path) -> Option<PathBuf> {
    Some(root.join(path.strip_prefix("/").ok()?))
}

fn concat(parts: &[&OsStr]) -> OsString {
    parts.iter().copied().collect()
}

impl<'i> LibrarySearch<'i> {
    pub fn new(line: &'i CommandLine) -> Self {
        // A last root of `/` cancels the others.
        let roots = if line.roots.last().is_some_and(|root| root == Path::new("/")) { &[] } else { &line.roots[..] };
        let rooted = |directory: &Path| {
            roots.iter().filter_map(|root| under(root, directory)).filter(|path| path.is_dir()).collect::<Vec<_>>()
        };
        let directories = |given: &[PathBuf], standard: [&str; 2]| {
            let mut all = Vec::new();
            for directory in given {
                match rooted(directory) {
                    found if found.is_empty() => all.push(directory.clone()),
                    found => all.extend(found),
                }
            }
            for directory in standard.map(Path::new).into_iter().filter(|_| !line.has("-Z")) {
                all.extend(if roots.is_empty() { vec![directory.to_owned()] } else { rooted(directory) });
            }
            all
        };
        let libraries = directories(&line.invocation.library_directories, ["/usr/lib", "/usr/local/lib"]);
        let frameworks =
            directories(&line.framework_directories, ["/Library/Frameworks", "/System/Library/Frameworks"]);
        Self { line, roots, libraries, frameworks, ignores_directives: line.has("-ignore_auto_link") }
    }

    fn library(&self, name: &OsStr) -> Option<PathBuf> {
        let first = |names: &[OsString]| {
            self.libraries
                .iter()
                .flat_map(|directory| names.iter().map(|name| directory.join(name)))
                .find(|path| path.exists())
        };
        let named = |ending: &str| concat(&["lib".as_ref(), name, ending.as_ref()]);
        let (dynamic, archive) = (DYNAMIC.map(named), [named(".a")]);
        if name.as_encoded_bytes().ends_with(b".o") {
            first(&[name.to_owned()])
        } else if self.line.has("-static") {
            first(&archive)
        } else if self.line.has("-search_dylibs_first") {
            first(&dynamic).or_else(|| first(&archive))
        } else {
            first(&[&dynamic[..], &archive].concat())
        }
    }

    /// `NAME` or `NAME,SUFFIX`.
    fn framework(&self, operand: &OsStr) -> Option<PathBuf> {
        let mut parts =
            operand.as_encoded_bytes().splitn(2, |&byte| byte == b',').map(|part| path_of(part).as_os_str());
        let (name, suffix) = (parts.next()?, parts.next());
        self.frameworks.iter().find_map(|directory| {
            let plain = directory.join(concat(&[name, ".framework".as_ref()])).join(name);
            let variant = suffix.and_then(|suffix| Some(concat(&[plain.canonicalize().ok()?.as_os_str(), suffix])));
            let stub = concat(&[plain.as_os_str(), ".tbd".as_ref()]);
            variant.into_iter().chain([stub, plain.into()]).map(PathBuf::from).find(|path| path.exists())
        })
    }
}

impl Search for LibrarySearch<'_> {
    fn find(&self, name: &InputName) -> Option<PathBuf> {
        match name {
            InputName::LazyFile(path) => Some(path.clone()),
            InputName::File(path) if path.extension().is_some_and(|ending| ending == "o") => Some(path.clone()),
            InputName::File(path) => {
                self.roots.iter().filter_map(|root| under(root, path)).find(|path| path.exists()).or(Some(path.clone()))
            }
            InputName::Library { name, .. } => self.library(name),
            InputName::Framework(name) => self.framework(name),
        }
    }

    fn is_exhaustive(&self) -> bool {
        true
    }

    fn names_in(&self, object: &InputObject, _path: &Path) -> Option<Vec<InputName>> {
        if !object.summary.has_directives || self.ignores_directives {
            return Some(Vec::new());
        }
        if object.is_bitcode() && bitcode::mentions(object.member.bytes, ".linker_option", Spelling::Assembly) {
            return None;
        }
        let words: Vec<OsString> = directives(object, LINKER_OPTIONS).ok()?.into_iter().map(os_string_of).collect();
        Some(CommandLine::inputs_in(&words))
    }
}
