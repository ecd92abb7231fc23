//! Opening an image, and finding its debug information.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::{BinaryFormat, Object, ObjectSegment};
use probelink::Address;
use probelink_files::Files;
use probelink_formats::macho::{Cpu, MachO};
use probelink_formats::{FileKind, fat};

use crate::debug::{DebugInfo, DebugMap, Module};
use crate::error::{Cause, Fallible};
use crate::symbols::Symbols;

const DWARF_FOLDER: &str = "Contents/Resources/DWARF";

/// Owns the bytes that an open image borrows.
#[derive(Default)]
pub(crate) struct Store {
    pub files: Files,
    /// Sections that had to be decompressed or relocated.
    pub buffers: elsa::sync::FrozenVec<Vec<u8>>,
}

pub(crate) struct Loaded<'a> {
    store: &'a Store,
    path: PathBuf,
    dsym: Option<PathBuf>,
    /// The slice, in a universal file.
    pub bytes: &'a [u8],
    pub file: object::File<'a>,
    pub macho: Option<MachO<'a>>,
    symbols: OnceLock<Symbols<'a>>,
    /// With it, the reasons why some was not used.
    debug: OnceLock<Fallible<(DebugInfo<'a>, Vec<String>)>>,
}

/// `bytes` if they are thin, or else the slice for `cpu`, which may be left out if there is only one.
pub(crate) fn slice_for(bytes: &[u8], cpu: Option<Cpu>) -> Fallible<&[u8]> {
    if FileKind::of(bytes) != FileKind::Fat {
        return Ok(bytes);
    }
    let slices = fat::slices(bytes)?;
    let chosen = cpu.map_or(slices.first().copied().filter(|_| slices.len() == 1), |cpu| fat::choose(&slices, cpu));
    let names = || slices.iter().map(|slice| slice.cpu.to_string()).collect::<Vec<_>>().join(", ");
    chosen
        .map(|slice| slice.bytes)
        .ok_or_else(|| Cause(format!("a universal file of {}; choose one of them with --arch", names())))
}

/// The files of DWARF in a dSYM bundle, or `path` itself if it is a file.
fn files_in_dsym(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        path.join(DWARF_FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.extend(path.is_file().then(|| path.to_owned()));
    files.sort();
    files
}

impl<'a> Loaded<'a> {
    pub fn open(store: &'a Store, path: &Path, cpu: Option<Cpu>, dsym: Option<PathBuf>) -> Result<Self, crate::Error> {
        let path = files_in_dsym(path).into_iter().next().unwrap_or_else(|| path.to_owned());
        let whole = store.files.map(&path)?;
        let parse = || {
            let bytes = slice_for(whole, cpu)?;
            if matches!(FileKind::of(bytes), FileKind::Archive | FileKind::Bitcode | FileKind::Other) {
                return Err(Cause::new("not a Mach-O, ELF, PE or XCOFF image"));
            }
            let macho = (FileKind::of(bytes) == FileKind::MachO).then(|| MachO::parse(bytes)).transpose()?;
            match macho.as_ref().map(MachO::cpu).zip(cpu) {
                Some((found, wanted)) if !found.same_family(wanted) => {
                    Err(Cause(format!("the image is for {found}, not {wanted}")))
                }
                _ => Ok((bytes, object::File::parse(bytes)?, macho)),
            }
        };
        let (bytes, file, macho) = parse().map_err(|cause| cause.of(&path))?;
        Ok(Self { store, path, dsym, bytes, file, macho, symbols: OnceLock::new(), debug: OnceLock::new() })
    }

    pub fn symbols(&self) -> &Symbols<'a> {
        self.symbols.get_or_init(|| Symbols::new(&self.file))
    }

    /// The address of the image's first byte.
    pub fn base(&self) -> Address {
        let header = self.file.segments().find(|segment| matches!(segment.file_range(), (0, 1..)));
        Address(
            header
                .filter(|_| self.macho.is_some())
                .map_or(self.file.relative_address_base(), |segment| segment.address()),
        )
    }

    pub fn debug(&self) -> Fallible<&DebugInfo<'a>> {
        let find = || {
            let mut warnings = Vec::new();
            Ok((self.find_debug_info(&mut warnings)?, warnings))
        };
        self.debug.get_or_init(find).as_ref().map(|found| &found.0).map_err(Clone::clone)
    }

    pub fn warnings(&self) -> Vec<String> {
        match self.debug.get() {
            Some(Ok((DebugInfo::Map(map), warnings))) => warnings.iter().cloned().chain(map.warnings()).collect(),
            Some(Ok((_, warnings))) => warnings.clone(),
            _ => Vec::new(),
        }
    }

    fn find_debug_info(&self, warnings: &mut Vec<String>) -> Fallible<DebugInfo<'a>> {
        let _span = tracing::debug_span!("debug_info").entered();
        if let Some(module) = Module::load(&self.file, self.store)? {
            return Ok(DebugInfo::Whole(module));
        }
        if self.file.format() == BinaryFormat::Pe && self.file.pdb_info().is_ok_and(|info| info.is_some()) {
            warnings.push(
                "its debug information is in a PDB, which probelink does not read; link with /debug:dwarf".to_owned(),
            );
        }
        let Some(macho) = &self.macho else { return Ok(DebugInfo::None) };

        // Beside the image, or beside the .app or .framework that holds it.
        let bundles = self
            .path
            .ancestors()
            .enumerate()
            .filter(|(depth, path)| *depth == 0 || *depth < 4 && path.extension().is_some());
        let bundles = self
            .dsym
            .clone()
            .map_or_else(|| bundles.map(|(_, path)| path.with_added_extension("dSYM")).collect(), |named| vec![named]);
        let candidates: Vec<PathBuf> = bundles.iter().flat_map(|bundle| files_in_dsym(bundle)).collect();
        let mut rejected = Vec::from_iter(
            self.dsym.iter().filter(|_| candidates.is_empty()).map(|path| format!("{} is no dSYM", path.display())),
        );
        for path in candidates {
            let open = || {
                let file = object::File::parse(slice_for(self.store.files.map(&path)?, Some(macho.cpu()))?)?;
                if file.mach_uuid()? != self.file.mach_uuid()? {
                    return Err(Cause::new("its UUID does not match the image's"));
                }
                Module::load(&file, self.store)?.ok_or_else(|| Cause::new("it has no DWARF"))
            };
            match open() {
                Ok(module) => return Ok(DebugInfo::Whole(module)),
                Err(cause) => rejected.push(format!("{} is not used: {}", path.display(), cause.0)),
            }
        }
        warnings.append(&mut rejected);
        Ok(DebugMap::new(macho, &self.path, self.store).map_or(DebugInfo::None, DebugInfo::Map))
    }
}
