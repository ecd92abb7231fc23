//! The objects that a link may load, each looked at once.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use foldhash::HashSet;
use probelink::Probes;
use probelink_files::{At, Files, Member};
use probelink_formats::macho::{Cpu, MachO};
use probelink_formats::{FileKind, fat};
use rayon::prelude::*;

use crate::Error;
use crate::macho::Contents;

/// An object file or an archive member.
pub(crate) struct Unit<'a> {
    pub member: Member<'a>,
    pub kind: FileKind,
    /// Whether the linker loads it only on demand.
    pub is_lazy: bool,
    /// An error counts only if the linker loads the unit.
    pub probes: Result<Probes, probelink::Error>,
    /// For a Mach-O object.
    pub cpu: Option<Cpu>,
    /// The words of its `LC_LINKER_OPTION` commands.
    pub linker_options: Vec<&'a [u8]>,
    contents: OnceLock<Result<Box<Contents<'a>>, probelink::Error>>,
}

impl<'a> Unit<'a> {
    fn new(member: Member<'a>) -> Self {
        let kind = FileKind::of(member.bytes);
        let mut unit = Self {
            kind,
            is_lazy: member.name.is_some(),
            probes: Probes::of(&member.label, member.bytes),
            cpu: None,
            linker_options: Vec::new(),
            contents: OnceLock::new(),
            member,
        };
        // If this fails, `probes` has the error.
        if kind == FileKind::MachO
            && let Ok(file) = MachO::parse(unit.member.bytes)
            && file.is_object()
        {
            unit.cpu = Some(file.cpu());
            unit.linker_options.extend(file.linker_options());
        }
        unit
    }

    pub fn label(&self) -> &str {
        &self.member.label
    }

    pub fn is_bitcode(&self) -> bool {
        self.kind == FileKind::Bitcode
    }

    /// Whether it is known to have any probe.
    pub fn has_probes(&self) -> bool {
        matches!(self.probes, Ok(probes) if probes.any())
    }

    pub fn has_dtrace(&self) -> bool {
        matches!(self.probes, Ok(probes) if probes.dtrace)
    }

    pub fn has_pseudo_probes(&self) -> bool {
        matches!(self.probes, Ok(probes) if probes.pseudo)
    }

    /// A Mach-O object's pieces and probes, read when they are first needed.
    pub fn contents(&self) -> Result<&Contents<'a>, probelink::Error> {
        let read = || Contents::read(self.label(), self.member.bytes).map(Box::new);
        self.contents.get_or_init(read).as_deref().map_err(Clone::clone)
    }

    /// Tells units apart, whatever their paths.
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// A file has many spellings. `same_file` would hold each one open, and a link may have more than a process can.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// None unless there is a regular file.
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self { device: file.dev(), inode: file.ino() })
    }
}

/// Owns the units of all files that were opened.
pub(crate) struct Inputs<'a> {
    pub files: &'a Files,
    /// The slice to take of a universal file.
    cpu: Option<Cpu>,
    opened: elsa::sync::FrozenMap<FileIdentity, Vec<Unit<'a>>>,
}

impl<'a> Inputs<'a> {
    pub fn new(files: &'a Files, cpu: Option<Cpu>) -> Self {
        Self { files, cpu, opened: elsa::sync::FrozenMap::new() }
    }

    fn scan(&self, path: &Path) -> Result<Vec<Unit<'a>>, Error> {
        let mut bytes = self.files.map(path)?;
        if FileKind::of(bytes) == FileKind::Fat {
            let slices = fat::slices(bytes).at(path)?;
            let slice = self.cpu.map_or(slices.first().copied(), |cpu| fat::choose(&slices, cpu));
            // Linkers pass over a file that has no slice for them.
            bytes = slice.map_or(&[], |slice| slice.bytes);
        }
        Ok(self.files.members(path, bytes)?.into_par_iter().with_min_len(16).map(Unit::new).collect())
    }

    /// Scans files in parallel, and gives the units of each. Where there is no file, there is `None`.
    pub fn open(&self, paths: &[impl AsRef<Path> + Sync]) -> Result<Vec<Option<&[Unit<'a>]>>, Error> {
        let _span = tracing::debug_span!("scan", files = paths.len()).entered();
        let identities: Vec<_> =
            paths.par_iter().with_min_len(64).map(|path| FileIdentity::of(path.as_ref())).collect();
        let mut seen = HashSet::default();
        let mut new = Vec::new();
        for (path, &identity) in paths.iter().zip(&identities) {
            if let Some(identity) = identity
                && self.opened.get(&identity).is_none()
                && seen.insert(identity)
            {
                new.push((path.as_ref(), identity));
            }
        }
        let scanned: Vec<_> = new.par_iter().map(|&(path, _)| self.scan(path)).collect();
        for ((_, identity), units) in new.into_iter().zip(scanned) {
            self.opened.insert(identity, units?);
        }
        Ok(identities.iter().map(|identity| self.opened.get(identity.as_ref()?)).collect())
    }
}

/// Units in link order, each once.
#[derive(Default)]
pub(crate) struct UnitList<'i, 'a> {
    units: Vec<&'i Unit<'a>>,
    identities: HashSet<usize>,
}

impl<'i, 'a> UnitList<'i, 'a> {
    /// Whether the unit is new.
    pub fn add(&mut self, unit: &'i Unit<'a>) -> bool {
        let is_new = self.identities.insert(unit.identity());
        if is_new {
            self.units.push(unit);
        }
        is_new
    }

    pub fn contains(&self, unit: &Unit) -> bool {
        self.identities.contains(&unit.identity())
    }

    pub fn as_slice(&self) -> &[&'i Unit<'a>] {
        &self.units
    }

    pub fn iter(&self) -> impl Iterator<Item = &'i Unit<'a>> + Clone {
        self.units.iter().copied()
    }
}
