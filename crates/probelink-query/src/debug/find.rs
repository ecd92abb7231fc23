//! Where an image's debug information is. The places and their order are llvm-symbolizer's.

use std::path::{Path, PathBuf};

use object::{BinaryFormat, Object};
use probelink_files::{folder_of, path_of};
use probelink_formats::macho::MachO;

use super::dwarf::{DebugMap, Module};
use super::pdb::Pdb;
use super::shader::Shader;
use super::{Nothing, Source, msf};
use crate::error::{Cause, Fallible};
use crate::load::{Loaded, slice_for};

const DWARF_FOLDER: &str = "Contents/Resources/DWARF";
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

type Found<'a> = Option<Box<dyn Source<'a> + 'a>>;

/// The files of DWARF in a dSYM bundle, or `path` itself if it is a file.
pub(crate) fn files_in_dsym(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        path.join(DWARF_FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.extend(path.is_file().then(|| path.to_owned()));
    files.sort();
    files
}

fn debug_folders(named: &[PathBuf]) -> Vec<PathBuf> {
    if named.is_empty() { vec![SYSTEM_FOLDER.into()] } else { named.to_vec() }
}

/// Where the file of this build id, in hex, would be.
pub(crate) fn by_build_id(id: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let Some((first, rest)) = id.split_at_checked(2) else { return Vec::new() };
    debug_folders(folders).iter().map(|folder| folder.join(format!(".build-id/{first}/{rest}.debug"))).collect()
}

/// A search, and what it has had to pass over.
pub(crate) struct Search<'s, 'a> {
    pub image: &'s Loaded<'a>,
    pub warnings: Vec<String>,
}

impl<'a> Search<'_, 'a> {
    pub fn run(&mut self) -> Fallible<Box<dyn Source<'a> + 'a>> {
        let _span = tracing::debug_span!("debug_info").entered();
        let Some(file) = &self.image.file else { return Ok(Box::new(Shader::open(self)?)) };
        if let Some(module) = Module::load(file, self.image.store, self.image.split_places())? {
            return Ok(Box::new(module));
        }
        let found = match (&self.image.macho, file.format()) {
            (Some(macho), _) => self.dsym_or_debug_map(file, macho),
            (_, BinaryFormat::Pe) if let Some(entry) = file.pdb_info()? => self.pdb(file, &entry)?,
            _ => self.debug_file(file)?,
        };
        Ok(found.unwrap_or(Box::new(Nothing)))
    }

    /// The first of the existing `paths` that opens. If none does, the reasons become warnings, and else `missing` does.
    fn first<T>(
        &mut self,
        paths: Vec<PathBuf>,
        missing: Option<String>,
        open: impl Fn(&Path, &'a [u8]) -> Fallible<T>,
    ) -> Option<T> {
        let mut rejected = Vec::new();
        let mut seen = foldhash::HashSet::default();
        for path in paths.iter().filter(|path| path.is_file() && seen.insert(path.canonicalize().ok())) {
            match self.image.store.files.map(path).map_err(Cause::from).and_then(|bytes| open(path, bytes)) {
                Ok(found) => return Some(found),
                Err(cause) => rejected.push(format!("{} is not used: {}", path.display(), cause.0)),
            }
        }
        if rejected.is_empty() {
            rejected.extend(missing);
        }
        self.warnings.append(&mut rejected);
        None
    }

    fn dwarf_of(image: &Loaded<'a>, file: object::File<'a>) -> Fallible<Box<dyn Source<'a> + 'a>> {
        let module = Module::load(&file, image.store, image.split_places())?;
        Ok(Box::new(module.ok_or_else(|| Cause::new("it has no DWARF"))?.with_symbols_of(file)))
    }

    fn dsym_or_debug_map(&mut self, file: &object::File<'a>, macho: &MachO<'a>) -> Found<'a> {
        let image = self.image;
        let mut bundles = Vec::from_iter(image.options.dsym.clone());
        if bundles.is_empty() {
            // Beside the image, or beside the .app or .framework that holds it.
            let holders = image.path.ancestors().skip(1).take(3).filter(|path| path.extension().is_some());
            bundles.extend([&*image.path].into_iter().chain(holders).map(|path| path.with_added_extension("dSYM")));
        }
        let missing = image.options.dsym.as_ref().map(|path| format!("{} is no dSYM", path.display()));
        let dsym =
            self.first(bundles.iter().flat_map(|bundle| files_in_dsym(bundle)).collect(), missing, |_, bytes| {
                let dsym = object::File::parse(slice_for(bytes, Some(macho.cpu()))?)?;
                if dsym.mach_uuid()? != file.mach_uuid()? {
                    return Err(Cause::new("its UUID does not match the image's"));
                }
                Self::dwarf_of(image, dsym)
            });
        dsym.or_else(|| Some(Box::new(DebugMap::new(macho, &image.path, image.store)?)))
    }

    /// The places of a PDB that the image calls `recorded`, on whatever system it was made.
    fn pdb_paths(&self, recorded: Option<&[u8]>) -> Vec<PathBuf> {
        let image = self.image;
        let name = recorded.and_then(|path| path.rsplit(|&byte| byte == b'/' || byte == b'\\').next()).map(path_of);
        if let Some(named) = &image.options.pdb {
            return [named.clone()].into_iter().chain(name.map(|name| named.join(name))).collect();
        }
        let mut paths = Vec::from_iter(name.map(|name| folder_of(&image.path).join(name)));
        paths.extend(recorded.map(|path| path_of(path).to_owned()));
        paths.push(image.path.with_extension("pdb"));
        paths
    }

    /// Reads the first PDB against which `mismatch` has no reason. One that is damaged is an error.
    pub fn read_pdb<T>(
        &mut self,
        recorded: Option<&[u8]>,
        mismatch: impl Fn(&'a [u8]) -> Fallible<Option<&'static str>>,
        read: impl Fn(&'a [u8]) -> Fallible<T>,
    ) -> Fallible<Option<T>> {
        let missing = match (&self.image.options.pdb, recorded) {
            (Some(named), _) => Some(format!("there is no PDB at {}", named.display())),
            (None, Some(name)) => Some(format!("its PDB {} is not found; name it with --pdb", path_of(name).display())),
            (None, None) => None,
        };
        let found = self.first(self.pdb_paths(recorded), missing, |path, bytes| {
            let result = match msf::guarded(|| mismatch(bytes)) {
                Ok(Some(reason)) => return Err(Cause::new(reason)),
                checked => checked.and_then(|_| msf::guarded(|| read(bytes))),
            };
            Ok(result.map_err(|cause| Cause(format!("{}: {}", path.display(), cause.0))))
        });
        found.transpose()
    }

    fn pdb(&mut self, file: &object::File<'a>, entry: &object::CodeView) -> Fallible<Found<'a>> {
        let store = self.image.store;
        let read = |bytes| Pdb::read(bytes, file.relative_address_base(), store);
        let pdb = self.read_pdb(Some(entry.path()), |bytes| Pdb::mismatch(bytes, entry), read)?;
        Ok(pdb.map(|pdb| Box::new(pdb) as _))
    }

    /// The file that `objcopy --only-keep-debug` made, by the image's build id or its `.gnu_debuglink`.
    fn debug_file(&mut self, file: &object::File<'a>) -> Fallible<Found<'a>> {
        let image = self.image;
        let folders = &image.options.debug_folders;
        if let Some(id) = file.build_id()? {
            let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
            let found = self.first(by_build_id(&hex, folders), None, |_, bytes| {
                let debug = object::File::parse(bytes)?;
                if debug.build_id()? != Some(id) {
                    return Err(Cause::new("its build id does not match the image's"));
                }
                Self::dwarf_of(image, debug)
            });
            if found.is_some() {
                return Ok(found);
            }
        }
        let Some((name, checksum)) = file.gnu_debuglink()? else { return Ok(None) };
        let name = path_of(name);
        let real = image.path.canonicalize().unwrap_or(image.path.clone());
        let mut paths = Vec::new();
        for folder in [folder_of(&image.path), folder_of(&real)] {
            paths.extend([folder.join(name), folder.join(".debug").join(name)]);
        }
        let inner = folder_of(&real).strip_prefix("/").unwrap_or(folder_of(&real));
        paths.extend(debug_folders(folders).iter().map(|root| root.join(inner).join(name)));
        let missing = format!("its debug information is in {}, which is not found", name.display());
        Ok(self.first(paths, Some(missing).filter(|_| !image.options.expect_missing_debug_files), |_, bytes| {
            let mut sum = flate2::Crc::new();
            sum.update(bytes);
            if sum.sum() != checksum {
                return Err(Cause::new("its checksum does not match the image's link to it"));
            }
            Self::dwarf_of(image, object::File::parse(bytes)?)
        }))
    }
}
