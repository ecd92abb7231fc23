//! Finds libraries and frameworks as ld64 and lld do.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use probelink_files::path_of;
use probelink_formats::FormatError;
use probelink_formats::bitcode::{self, Module, Spelling};
use rayon::prelude::*;

use super::invocation::{Invocation, Request};
use super::universe::Universe;
use crate::Error;
use crate::inputs::Unit;

const DYNAMIC: [&str; 3] = [".tbd", ".dylib", ".so"];

struct Search<'i> {
    invocation: &'i Invocation,
    roots: &'i [PathBuf],
    libraries: Vec<PathBuf>,
    frameworks: Vec<PathBuf>,
}

fn under(root: &Path, path: &Path) -> Option<PathBuf> {
    Some(root.join(path.strip_prefix("/").ok()?))
}

fn concat(parts: &[&OsStr]) -> OsString {
    parts.iter().copied().collect()
}

impl<'i> Search<'i> {
    fn new(invocation: &'i Invocation) -> Self {
        // A last root of `/` cancels the others.
        let roots = if invocation.roots.last().is_some_and(|root| root == Path::new("/")) {
            &[]
        } else {
            &invocation.roots[..]
        };
        let rooted = |folder: &Path| {
            roots.iter().filter_map(|root| under(root, folder)).filter(|path| path.is_dir()).collect::<Vec<_>>()
        };
        let folders = |given: &[PathBuf], standard: [&str; 2]| {
            let mut all = Vec::new();
            for folder in given {
                match rooted(folder) {
                    found if found.is_empty() => all.push(folder.clone()),
                    found => all.extend(found),
                }
            }
            for folder in standard.map(Path::new).into_iter().filter(|_| !invocation.has("-Z")) {
                all.extend(if roots.is_empty() { vec![folder.to_owned()] } else { rooted(folder) });
            }
            all
        };
        let libraries = folders(&invocation.library_folders, ["/usr/lib", "/usr/local/lib"]);
        let frameworks = folders(&invocation.framework_folders, ["/Library/Frameworks", "/System/Library/Frameworks"]);
        Self { invocation, roots, libraries, frameworks }
    }

    fn library(&self, name: &OsStr) -> Option<PathBuf> {
        let first = |names: &[OsString]| {
            self.libraries
                .iter()
                .flat_map(|folder| names.iter().map(|name| folder.join(name)))
                .find(|path| path.exists())
        };
        let named = |ending: &str| concat(&["lib".as_ref(), name, ending.as_ref()]);
        let (dynamic, archive) = (DYNAMIC.map(named), [named(".a")]);
        if name.as_bytes().ends_with(b".o") {
            first(&[name.to_owned()])
        } else if self.invocation.has("-static") {
            first(&archive)
        } else if self.invocation.has("-search_dylibs_first") {
            first(&dynamic).or_else(|| first(&archive))
        } else {
            first(&[&dynamic[..], &archive].concat())
        }
    }

    /// `NAME` or `NAME,SUFFIX`.
    fn framework(&self, operand: &OsStr) -> Option<PathBuf> {
        let mut parts = operand.as_bytes().splitn(2, |&byte| byte == b',').map(OsStr::from_bytes);
        let (name, suffix) = (parts.next()?, parts.next());
        self.frameworks.iter().find_map(|folder| {
            let plain = folder.join(concat(&[name, ".framework".as_ref()])).join(name);
            let variant = suffix.and_then(|suffix| Some(concat(&[plain.canonicalize().ok()?.as_os_str(), suffix])));
            let stub = concat(&[plain.as_os_str(), ".tbd".as_ref()]);
            variant.into_iter().chain([stub, plain.into()]).map(PathBuf::from).find(|path| path.exists())
        })
    }

    fn resolve(&self, request: &Request) -> Option<PathBuf> {
        match request {
            Request::LazyFile(path) => Some(path.clone()),
            Request::File(path) if path.extension().is_some_and(|ending| ending == "o") => Some(path.clone()),
            Request::File(path) => {
                self.roots.iter().filter_map(|root| under(root, path)).find(|path| path.exists()).or(Some(path.clone()))
            }
            Request::Library(name) => self.library(name),
            Request::Framework(name) => self.framework(name),
        }
    }
}

/// The flags that bitcode has for the linker, from `#pragma comment` or modules.
fn linker_options_of_bitcode(bytes: &[u8]) -> Result<Vec<OsString>, FormatError> {
    const LIST: &str = "llvm.linker.options";
    let mut words = Vec::new();
    if !bitcode::mentions(bytes, LIST, Spelling::Packed) {
        return Ok(words);
    }
    for module in Module::read_all(bytes)? {
        for &option in module.named(LIST) {
            for &word in module.list(Some(option))? {
                words.push(path_of(module.text(word)?).into());
            }
        }
    }
    Ok(words)
}

/// The libraries that a unit asks for, or `None` if only the linker can tell.
fn requests_of(unit: &Unit) -> Option<Vec<Request>> {
    let words = match unit.is_bitcode() {
        true if bitcode::mentions(unit.member.bytes, ".linker_option", Spelling::Assembly) => return None,
        true => linker_options_of_bitcode(unit.member.bytes).ok()?,
        false => unit.linker_options.iter().map(|word| path_of(word).into()).collect(),
    };
    Some(Invocation::requests_in(&words))
}

/// Opens every input that the link may load, with the libraries that objects ask for, and theirs in turn.
///
/// What is not found is left for the linker to report.
pub(super) fn open_all(invocation: &Invocation, universe: &mut Universe) -> Result<(), Error> {
    let search = Search::new(invocation);
    let mut seen = HashSet::default();
    let follows_objects = !invocation.has("-ignore_auto_link");
    let mut requests = invocation.requests.clone();
    while !requests.is_empty() {
        let new = requests.drain(..).filter(|request| seen.insert(request.clone()));
        let (found, paths): (Vec<Request>, Vec<PathBuf>) =
            new.filter_map(|own| search.resolve(&own).map(|path| (own, path))).unzip();
        let mut askers = Vec::new();
        for ((request, path), units) in found.iter().zip(&paths).zip(universe.inputs.open(&paths)?) {
            // A pipe can be read only once.
            universe.has_blind_spot |= units.is_none() && path.exists() && !path.is_dir();
            for unit in units.into_iter().flatten() {
                let is_new = universe.add(unit, unit.is_lazy || matches!(request, Request::LazyFile(_)))?;
                if is_new && (unit.is_bitcode() || !unit.linker_options.is_empty()) && follows_objects {
                    askers.push(unit);
                }
            }
        }
        for asked in askers.into_par_iter().map(requests_of).collect::<Vec<_>>() {
            match asked {
                Some(asked) => requests.extend(asked),
                None => universe.has_blind_spot = true,
            }
        }
    }
    Ok(())
}
