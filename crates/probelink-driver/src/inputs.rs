//! The objects that a link may load, each looked at once and read only if it has probes.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use probelink::{Object, Probes, Reader};
use probelink_files::{At, Files, Member};
use probelink_formats::macho::{Cpu, MachO};
use probelink_formats::{FileKind, fat};
use rayon::prelude::*;

use crate::Error;
use crate::names::Names;

/// An object file or an archive member.
pub(crate) struct Unit<'a> {
    pub member: Member<'a>,
    pub kind: FileKind,
    /// An error counts only if the linker loads the unit.
    pub probes: Result<Probes, probelink::Error>,
    /// For a Mach-O object.
    pub cpu: Option<Cpu>,
    /// The words of its `LC_LINKER_OPTION` commands.
    pub linker_options: Vec<&'a [u8]>,
    object: OnceLock<Result<Arc<Object<'a>>, probelink::Error>>,
    names: OnceLock<Names<'a, usize>>,
}

impl<'a> Unit<'a> {
    fn new(member: Member<'a>) -> Self {
        let kind = FileKind::of(member.bytes);
        let file =
            (kind == FileKind::MachO).then(|| MachO::parse(member.bytes).ok()).flatten().filter(MachO::is_object);
        Self {
            kind,
            probes: Probes::of(&member.label, member.bytes),
            cpu: file.as_ref().map(MachO::cpu),
            linker_options: file.iter().flat_map(MachO::linker_options).collect(),
            object: OnceLock::new(),
            names: OnceLock::new(),
            member,
        }
    }

    /// Whether it is loaded only on demand.
    pub fn is_lazy(&self) -> bool {
        self.member.name.is_some()
    }

    pub fn probes(&self) -> Probes {
        self.probes.clone().unwrap_or_default()
    }

    /// Whether it is machine code with probes.
    pub fn has_native_probes(&self) -> bool {
        self.kind != FileKind::Bitcode && self.probes().any()
    }

    pub fn read(&self) -> Result<Object<'a>, probelink::Error> {
        Reader::new().read(&self.member.label, self.member.bytes)
    }

    /// Like `read`, and keeps the result.
    fn kept(&self) -> &Result<Arc<Object<'a>>, probelink::Error> {
        self.object.get_or_init(|| self.read().map(Arc::new))
    }

    pub fn object(&self) -> Result<&Object<'a>, probelink::Error> {
        self.kept().as_deref().map_err(Clone::clone)
    }

    pub fn shared(&self) -> Option<Arc<Object<'a>>> {
        self.kept().as_ref().ok().cloned()
    }

    /// The positions of its definitions, if it can be read.
    pub fn names(&self) -> &Names<'a, usize> {
        let definitions = || self.object().map_or(&[][..], Object::definitions);
        self.names.get_or_init(|| definitions().iter().map(|own| own.name).zip(0..).collect())
    }
}

pub(crate) struct Inputs<'a> {
    files: &'a Files,
    /// The slice to take of a universal file.
    pub cpu: Option<Cpu>,
    pub units: Vec<Unit<'a>>,
    /// By device and inode, since a file has many spellings.
    opened: HashMap<(u64, u64), Range<usize>>,
}

impl<'a> Inputs<'a> {
    pub fn new(files: &'a Files, cpu: Option<Cpu>) -> Self {
        Self { files, cpu, units: Vec::new(), opened: HashMap::default() }
    }

    fn members(&self, path: &Path) -> Result<Vec<Member<'a>>, Error> {
        let mut bytes = self.files.map(path)?;
        if FileKind::of(bytes) == FileKind::Fat {
            let slices = fat::slices(bytes).at(path)?;
            bytes = self
                .cpu
                .map_or(slices.first().copied(), |cpu| fat::choose(&slices, cpu))
                .map_or(&[], |slice| slice.bytes);
        }
        Ok(self.files.members(path, bytes)?)
    }

    /// Scans files in parallel, and gives the units of each. What is not a file is left for the linker to report.
    pub fn open(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Range<usize>>, Error> {
        let _span = tracing::debug_span!("scan", files = paths.len()).entered();
        let identify =
            |path: &Path| path.metadata().ok().filter(|found| found.is_file()).map(|found| (found.dev(), found.ino()));
        let identities: Vec<_> = paths.iter().map(|path| identify(path.as_ref())).collect();
        let mut new = Vec::new();
        for (path, identity) in paths.iter().zip(&identities) {
            if let Some(identity) = identity.filter(|identity| !self.opened.contains_key(identity)) {
                self.opened.insert(identity, 0..0);
                new.push((path.as_ref(), identity));
            }
        }
        let scan = |path| Ok(self.members(path)?.into_par_iter().with_min_len(16).map(Unit::new).collect());
        let scanned: Vec<Result<Vec<Unit>, Error>> = new.par_iter().map(|&(path, _)| scan(path)).collect();
        for ((_, identity), units) in new.into_iter().zip(scanned) {
            let start = self.units.len();
            self.units.extend(units?);
            self.opened.insert(identity, start..self.units.len());
        }
        Ok(identities.iter().map(|identity| identity.map_or(0..0, |identity| self.opened[&identity].clone())).collect())
    }

    /// Reads, in parallel, the machine code whose probes are `wanted`.
    pub fn read(&self, wanted: impl Fn(Probes) -> bool + Sync) {
        let _span = tracing::debug_span!("read").entered();
        self.units
            .par_iter()
            .filter(|unit| unit.has_native_probes() && wanted(unit.probes()))
            .for_each(|unit| _ = unit.object());
    }

    /// Work that can wait until the linker runs.
    pub fn index_names(&self) {
        // With so few threads, a second would be the linker's.
        if rayon::current_num_threads() > 2 {
            self.read(|_| true);
        }
        let _span = tracing::debug_span!("index").entered();
        self.units.iter().filter(|unit| unit.has_native_probes()).for_each(|unit| _ = unit.names());
    }
}
