//! Finds the inputs of an ELF or PE link as its linker does.
//!
//! A file that is not found does no harm here: the records that it gave the image count as untraced, and stay.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use object::{Object, ObjectSection};
use probelink_files::{At, folder_of, path_of, without_mark};
use probelink_formats::bitcode::{self, Module, Spelling};
use probelink_formats::{FileKind, FormatError};
use rayon::prelude::*;

use super::compiled::Compiled;
use super::script::Script;
use super::{Invocation, coff};
use crate::Error;
use crate::arguments::Quoting;
use crate::inputs::{Inputs, Unit, UnitList};

/// An input as arguments, scripts and objects name it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    File(PathBuf),
    /// `-lNAME`, or `-l:FILE`.
    Library {
        name: OsString,
        is_static: bool,
    },
    /// For lld-link, which adds `.lib` to a name without an ending.
    WindowsFile(PathBuf),
}

impl Request {
    /// The file names to try in each folder, in order.
    fn file_names(&self) -> Vec<PathBuf> {
        let named = |prefix: &str, name: &OsStr, ending: &str| {
            OsString::from_iter([prefix.as_ref(), name, ending.as_ref()]).into()
        };
        match self {
            Self::File(path) => vec![path.clone()],
            Self::WindowsFile(path) => vec![path.clone(), path.with_added_extension("lib")],
            Self::Library { name, .. } if let Some(exact) = name.as_bytes().strip_prefix(b":") => {
                vec![path_of(exact).into()]
            }
            Self::Library { name, is_static } => {
                let shared = [named("lib", name, ".so"), named("lib", name, ".dll.a")];
                let archives = [named("lib", name, ".a"), named("", name, ".lib")];
                shared.into_iter().filter(|_| !is_static).chain(archives).collect()
            }
        }
    }

    pub(super) fn resolve(&self, folders: &[PathBuf], invocation: &Invocation) -> Option<PathBuf> {
        // A leading `=` stands for the sysroot.
        let rooted = |path: &Path| match (path.as_os_str().as_bytes().strip_prefix(b"="), &invocation.sysroot) {
            (Some(rest), Some(root)) => PathBuf::from(OsString::from_iter([root.as_os_str(), OsStr::from_bytes(rest)])),
            (Some(rest), None) => path_of(rest).to_owned(),
            (None, _) => path.to_owned(),
        };
        let here = (!matches!(self, Self::Library { .. })).then(PathBuf::new);
        let names = self.file_names();
        let mut paths =
            here.iter().chain(folders).flat_map(|folder| names.iter().map(|name| rooted(folder).join(rooted(name))));
        paths.find(|path| path.is_file())
    }
}

pub(super) struct Search<'s, 'i, 'a> {
    pub invocation: &'s Invocation,
    inputs: &'i Inputs<'a>,
    folders: Vec<PathBuf>,
    pending: Vec<Request>,
    seen: HashSet<Request>,
    /// In link order, apart from what objects ask for.
    pub units: UnitList<'i, 'a>,
    /// How many of them have been asked which libraries they need.
    asked: usize,
}

fn dependent_library(name: &[u8]) -> [Request; 2] {
    [Request::Library { name: path_of(name).into(), is_static: false }, Request::File(path_of(name).into())]
}

fn requests_of_bitcode(bytes: &[u8]) -> Result<Vec<Request>, FormatError> {
    const FOR_ELF: &str = "llvm.dependent-libraries";
    const FOR_COFF: &str = "llvm.linker.options";
    let mut requests = Vec::new();
    if ![FOR_ELF, FOR_COFF].iter().any(|name| bitcode::mentions(bytes, name, Spelling::Packed)) {
        return Ok(requests);
    }
    for module in Module::read_all(bytes)? {
        for name in [FOR_ELF, FOR_COFF] {
            for &list in module.named(name) {
                for &text in module.list(Some(list))? {
                    let text = module.text(text)?;
                    match name {
                        FOR_ELF => requests.extend(dependent_library(text)),
                        _ => requests.extend(coff::default_libraries(&Quoting::Windows.split(text))),
                    }
                }
            }
        }
    }
    Ok(requests)
}

/// The libraries that an object asks for, as by `#pragma comment(lib, ...)`.
fn requests_of(unit: &Unit) -> Result<Vec<Request>, FormatError> {
    let mut requests = Vec::new();
    match unit.kind {
        FileKind::Bitcode => return requests_of_bitcode(unit.member.bytes),
        FileKind::Elf | FileKind::Coff | FileKind::CoffBig => {}
        _ => return Ok(requests),
    }
    for section in object::File::parse(unit.member.bytes)?.sections() {
        match section.name_bytes()? {
            b".deplibs" => {
                let names = section.data()?.split(|&byte| byte == 0).filter(|name| !name.is_empty());
                requests.extend(names.flat_map(dependent_library));
            }
            b".drectve" => {
                requests.extend(coff::default_libraries(&Quoting::Windows.split(without_mark(section.data()?))))
            }
            _ => {}
        }
    }
    Ok(requests)
}

impl<'s, 'i, 'a> Search<'s, 'i, 'a> {
    pub fn new(invocation: &'s Invocation, inputs: &'i Inputs<'a>) -> Self {
        Self {
            invocation,
            inputs,
            folders: invocation.folders.clone(),
            pending: invocation.requests.clone(),
            seen: HashSet::default(),
            units: UnitList::default(),
            asked: 0,
        }
    }

    /// Work for the time in which the linker runs. A link without probes should not have to share the processor, so it
    /// is done only if one of a few objects has probes. An error comes up again if it matters.
    pub fn prepare(&mut self) -> Option<Vec<Compiled<'i, 'a>>> {
        const SAMPLE: usize = 12;
        let is_object = |path: &&PathBuf| path.extension().is_some_and(|ending| ending == "o" || ending == "obj");
        let paths = self.pending.iter().filter_map(|request| match request {
            Request::File(path) | Request::WindowsFile(path) => Some(path),
            Request::Library { .. } => None,
        });
        let sample: Vec<&PathBuf> = paths.filter(is_object).take(SAMPLE).collect();
        let has_probes = self.inputs.open(&sample).ok()?.into_iter().flatten().flatten().any(Unit::has_pseudo_probes);
        has_probes.then(|| self.compiled().ok())?
    }

    /// Opens what the arguments and their scripts name.
    pub fn open_named(&mut self) -> Result<(), Error> {
        while !self.pending.is_empty() {
            let new = self.pending.iter().filter(|request| !self.seen.contains(request));
            let paths: Vec<PathBuf> =
                new.filter_map(|request| request.resolve(&self.folders, self.invocation)).collect();
            let files = self.inputs.open(&paths)?;
            self.seen.extend(self.pending.drain(..));
            for (path, units) in paths.iter().zip(files) {
                for unit in units.into_iter().flatten() {
                    if self.units.add(unit) && !unit.is_lazy && Script::is_one(unit.member.bytes) {
                        let script = Script::parse(unit.member.bytes);
                        self.pending.extend(script.requests);
                        self.folders.extend(script.folders.into_iter().chain([folder_of(path).to_owned()]));
                    }
                }
            }
        }
        Ok(())
    }

    /// Also opens the libraries that objects ask for, and tells whether there were any.
    pub fn open_implied(&mut self) -> Result<bool, Error> {
        self.open_named()?;
        let known = self.units.as_slice().len();
        while let askers @ [_, ..] = &self.units.as_slice()[self.asked..] {
            let asked: Vec<_> = askers.par_iter().map(|unit| requests_of(unit)).collect();
            for (unit, requests) in askers.iter().zip(asked) {
                // A member that the linker could not read was not loaded.
                if requests.is_ok() || !unit.is_lazy {
                    self.pending.extend(requests.at(unit.label().as_ref())?);
                }
            }
            self.asked += askers.len();
            self.open_named()?;
        }
        Ok(self.units.as_slice().len() > known)
    }

    /// The machine code with pseudo probes among what is open: that which is sure to be loaded, and then the members.
    pub fn compiled(&mut self) -> Result<Vec<Compiled<'i, 'a>>, Error> {
        self.open_named()?;
        let _span = tracing::debug_span!("read").entered();
        let mut units: Vec<&Unit> =
            self.units.iter().filter(|unit| unit.has_pseudo_probes() && !unit.is_bitcode()).collect();
        units.sort_by_key(|unit| unit.is_lazy);
        let read: Vec<_> = units.par_iter().map(|unit| Compiled::read(unit, self.inputs.files)).collect();
        // Had the linker loaded a member with a damaged stream, the image's would be damaged too.
        units.iter().zip(read).filter(|(unit, read)| read.is_ok() || !unit.is_lazy).map(|(_, read)| read).collect()
    }
}
