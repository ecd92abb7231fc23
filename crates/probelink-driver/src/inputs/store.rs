//! The objects that a link has opened, each looked at once.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

use foldhash::HashSet;
use object::{Object, ObjectKind, ObjectSection};
use probelink::Probes;
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink_files::os::FileIdentity;
use probelink_files::{At, Files, Member};
use probelink_formats::bitcode::{self, Spelling};
use probelink_formats::macho::{Cpu, MachO};
use probelink_formats::stapsdt::{self, NOTES};
use probelink_formats::{FileKind, FormatError, fat};
use rayon::prelude::*;

use crate::error::Error;
use crate::macho::object::IndexedObject;
use crate::sections::object::ProbeObject;

/// What an object's headers and names tell.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Summary {
    pub has_dtrace: bool,
    pub has_pseudo_probes: bool,
    pub has_notes: bool,
    /// Whether it has [joined notes](crate::elf::joined).
    pub has_joined_notes: bool,
    /// Whether it is an ELF or COFF object, and not an image.
    pub is_relocatable: bool,
    /// GCC's form for LTO is compressed, so its probes show only once it is compiled.
    pub is_gcc_lto: bool,
    /// Whether it may ask the linker for libraries.
    pub has_directives: bool,
    /// For a Mach-O object.
    pub cpu: Option<Cpu>,
}

impl Summary {
    fn of(member: &Member, kind: FileKind) -> Result<Self, probelink::Error> {
        let located =
            |cause: FormatError| probelink::Error::Format { object: member.label.clone(), cause: cause.to_string() };
        if matches!(kind, FileKind::Elf | FileKind::Coff | FileKind::CoffBig) {
            return Self::of_sections(member.bytes).map_err(located);
        }
        let probes = Probes::of(&member.label, member.bytes)?;
        let mut summary = Self { has_dtrace: probes.dtrace, has_pseudo_probes: probes.pseudo, ..Self::default() };
        if kind == FileKind::Bitcode {
            summary.has_directives = true;
        } else if kind == FileKind::MachO {
            let file = MachO::parse(member.bytes).map_err(located)?;
            summary.cpu = file.is_object().then(|| file.cpu());
            summary.has_directives = file.is_object() && file.linker_options().next().is_some();
        }
        Ok(summary)
    }

    fn of_sections(bytes: &[u8]) -> Result<Self, FormatError> {
        let file = object::File::parse(bytes)?;
        let is_relocatable = file.kind() == ObjectKind::Relocatable;
        let mut summary = Self { is_relocatable, ..Self::default() };
        for section in file.sections().filter(|_| is_relocatable) {
            let name = section.name_bytes()?;
            summary.has_pseudo_probes |= name == RECORDS.as_bytes() || name == DESCRIPTORS.as_bytes();
            summary.has_notes |= name == NOTES.as_bytes();
            summary.has_joined_notes |= name == NOTES.as_bytes() && stapsdt::are_joined(&file, &section)?;
            summary.is_gcc_lto |= name.starts_with(b".gnu.lto_");
            summary.has_directives |= name == b".drectve";
        }
        Ok(summary)
    }
}

/// An object file or an archive member.
pub(crate) struct InputObject<'a> {
    pub member: Member<'a>,
    pub kind: FileKind,
    /// Empty if the object is damaged.
    pub summary: Summary,
    /// Why it cannot be read. That matters only if the linker loads it.
    pub damage: Option<probelink::Error>,
    macho: OnceLock<Result<Box<IndexedObject<'a>>, probelink::Error>>,
    elf_or_coff: OnceLock<Result<Box<ProbeObject<'a>>, probelink::Error>>,
}

impl<'a> InputObject<'a> {
    fn new(member: Member<'a>) -> Self {
        let kind = FileKind::of(member.bytes);
        let (summary, damage) = match Summary::of(&member, kind) {
            Ok(summary) => (summary, None),
            Err(error) => (Summary::default(), Some(error)),
        };
        Self { member, kind, summary, damage, macho: OnceLock::new(), elf_or_coff: OnceLock::new() }
    }

    pub fn label(&self) -> &str {
        &self.member.label
    }

    pub fn is_bitcode(&self) -> bool {
        self.kind == FileKind::Bitcode
    }

    /// Whether it gives a link code, as a shared library or a script does not.
    pub fn is_object(&self) -> bool {
        self.summary.is_relocatable || self.summary.cpu.is_some() || self.is_bitcode() || self.damage.is_some()
    }

    /// Whether it is known to have any probe.
    pub fn has_probes(&self) -> bool {
        self.summary.has_dtrace || self.summary.has_pseudo_probes || self.summary.has_notes
    }

    pub fn has_records_in_machine_code(&self) -> bool {
        self.summary.has_pseudo_probes && !self.is_bitcode()
    }

    /// Whether it is bitcode whose assembly text makes notes. Finding out takes a search of the whole file.
    pub fn is_bitcode_with_notes(&self) -> bool {
        self.is_bitcode() && bitcode::mentions(self.member.bytes, NOTES, Spelling::Assembly)
    }

    pub fn require_undamaged(&self) -> Result<(), probelink::Error> {
        self.damage.clone().map_or(Ok(()), Err)
    }

    /// A Mach-O object's pieces and probes, read when they are first needed.
    pub fn macho(&self) -> Result<&IndexedObject<'a>, probelink::Error> {
        let read = || IndexedObject::read(self.label(), self.member.bytes).map(Box::new);
        self.macho.get_or_init(read).as_deref().map_err(Clone::clone)
    }

    /// The same for ELF and COFF.
    pub fn elf_or_coff(&self, files: &'a Files) -> Result<&ProbeObject<'a>, probelink::Error> {
        let read = || ProbeObject::read(self.label(), self.member.bytes, files).map(Box::new);
        self.elf_or_coff.get_or_init(read).as_deref().map_err(Clone::clone)
    }

    /// Tells objects apart, whatever their paths.
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// A file has many paths, and a later run of the linker may write new contents into one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileVersion {
    identity: FileIdentity,
    modified: SystemTime,
}

impl FileVersion {
    /// None unless there is a regular file.
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self { identity: FileIdentity::of(path, &file).ok()?, modified: file.modified().ok()? })
    }
}

/// How a file gets into memory.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Map,
    /// For a file that the linker may write again.
    Copy,
}

/// The objects of one file.
pub(crate) type Opened<'a> = Result<&'a [InputObject<'a>], Error>;

/// Owns the objects of all files that were opened.
pub(crate) struct InputStore<'a> {
    pub files: Files,
    /// The slice to take of a universal file.
    pub cpu: Option<Cpu>,
    opened: elsa::sync::FrozenMap<FileVersion, Vec<InputObject<'a>>>,
}

impl<'a> InputStore<'a> {
    pub fn new(cpu: Option<Cpu>) -> Self {
        Self { files: Files::default(), cpu, opened: elsa::sync::FrozenMap::new() }
    }

    fn scan(&'a self, path: &Path, version: FileVersion, access: Access) -> Opened<'a> {
        if let Some(objects) = self.opened.get(&version) {
            return Ok(objects);
        }
        let mut bytes = match access {
            Access::Map => self.files.map(path)?,
            Access::Copy => self.files.keep(Cow::Owned(std::fs::read(path).at(path)?)),
        };
        if FileKind::of(bytes) == FileKind::Fat {
            let slices = fat::slices(bytes).at(path)?;
            let slice = self.cpu.map_or(slices.first().copied(), |cpu| fat::choose(&slices, cpu));
            // Linkers pass over a file that has no slice for them.
            bytes = slice.map_or(&[], |slice| slice.bytes);
        }
        let objects = self.files.members(path, bytes)?.into_par_iter().with_min_len(16).map(InputObject::new).collect();
        Ok(self.opened.insert(version, objects))
    }

    /// Scans files in parallel. Where there is no regular file, there is `None`.
    pub fn open(&'a self, paths: &[impl AsRef<Path> + Sync], access: Access) -> Vec<Option<Opened<'a>>> {
        let _span = tracing::debug_span!("scan", files = paths.len()).entered();
        let versions: Vec<_> = paths.par_iter().with_min_len(64).map(|path| FileVersion::of(path.as_ref())).collect();
        // A file's label is the first path that names it, however the threads run.
        let mut seen = HashSet::default();
        let is_first: Vec<bool> = versions.iter().map(|&version| seen.insert(version)).collect();
        let scan = |index: usize| Some(self.scan(paths[index].as_ref(), versions[index]?, access));
        let firsts: Vec<_> =
            (0..paths.len()).into_par_iter().map(|index| is_first[index].then(|| scan(index))).collect();
        firsts.into_iter().enumerate().map(|(index, first)| first.unwrap_or_else(|| scan(index))).collect()
    }
}

/// Objects in link order, each once.
#[derive(Default, Clone)]
pub(crate) struct ObjectList<'a> {
    objects: Vec<&'a InputObject<'a>>,
    identities: HashSet<usize>,
}

impl<'a> ObjectList<'a> {
    /// Whether the object is new.
    pub fn add(&mut self, object: &'a InputObject<'a>) -> bool {
        let is_new = self.identities.insert(object.identity());
        if is_new {
            self.objects.push(object);
        }
        is_new
    }

    pub fn contains(&self, object: &InputObject) -> bool {
        self.identities.contains(&object.identity())
    }

    pub fn as_slice(&self) -> &[&'a InputObject<'a>] {
        &self.objects
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a InputObject<'a>> + Clone {
        self.objects.iter().copied()
    }
}

impl<'a> FromIterator<&'a InputObject<'a>> for ObjectList<'a> {
    fn from_iter<I: IntoIterator<Item = &'a InputObject<'a>>>(objects: I) -> Self {
        let mut list = Self::default();
        for object in objects {
            list.add(object);
        }
        list
    }
}
