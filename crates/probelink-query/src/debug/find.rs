//! Where an image's debug information is. The places and their order are llvm-symbolizer's.

use std::path::Path;

use object::{BinaryFormat, Object};
use probelink_files::{directory_of, path_of};
use probelink_formats::macho::MachO;

use crate::debug::dwarf::{AlternateLink, DebugMap, Module, SplitPlaces};
use crate::debug::paths::{by_build_id, debug_folders, dsym_bundles, files_in_dsym};
use crate::debug::pdb::Pdb;
use crate::debug::search::Search;
use crate::debug::shader::Shader;
use crate::debug::source::{Nothing, Source};
use crate::error::{Cause, Fallible};
use crate::image_file::ImageFile;
use crate::store::slice_for;
use crate::symbols::Symbols;

type Found<'a> = Option<Box<dyn Source<'a> + 'a>>;

fn split_places(image: &ImageFile) -> SplitPlaces {
    let package = image.options.dwp.clone().unwrap_or_else(|| image.path.with_added_extension("dwp"));
    SplitPlaces { package: Some(package), image_directory: directory_of(&image.path).to_owned() }
}

/// The DWARF of `file`, which is at `path`, with that of its alternate file.
fn module_of<'a>(image: &ImageFile<'a>, file: &object::File<'a>, path: &Path) -> Fallible<Option<Module<'a>>> {
    let Some(module) = Module::load(file, image.store, split_places(image))? else { return Ok(None) };
    let Some(link) = AlternateLink::of(file)? else { return Ok(Some(module)) };
    let mut search = Search { image, warnings: Vec::new() };
    let missing = format!("some of its names are in {}, which is not found", link.path.display());
    let alternate = search.first(link.places(path, &image.options.debug_folders), Some(missing), |_, bytes| {
        let alternate = object::File::parse(bytes)?;
        if !link.leads_to(&alternate)? {
            return Err(Cause::new("its build id does not match the link to it"));
        }
        Module::load_any(&alternate, image.store, SplitPlaces::default())
    });
    Ok(Some(module.with_alternate(alternate, search.warnings)))
}

impl<'a> Search<'_, 'a> {
    pub fn run(&mut self) -> Fallible<Box<dyn Source<'a> + 'a>> {
        let _span = tracing::debug_span!("debug_info").entered();
        let Some(file) = &self.image.file else { return Ok(Box::new(Shader::open(self)?)) };
        if let Some(module) = module_of(self.image, file, &self.image.path)? {
            return Ok(Box::new(module));
        }
        let found = match (&self.image.macho, file.format()) {
            (Some(macho), _) => self.dsym_or_debug_map(file, macho),
            (_, BinaryFormat::Pe) if let Some(entry) = file.pdb_info()? => self.pdb(file, &entry)?,
            _ => self.debug_file(file)?,
        };
        Ok(found.unwrap_or(Box::new(Nothing)))
    }

    /// For a PE whose lines are in DWARF and which has no symbol table, as `lld-link /debug` leaves one.
    pub fn symbols_of_pdb(&mut self, file: &object::File<'a>) -> Fallible<Option<Symbols<'a>>> {
        let Some(entry) = file.pdb_info()?.filter(|_| file.section_by_name(".debug_info").is_some()) else {
            return Ok(None);
        };
        Ok(self.pdb(file, &entry)?.and_then(|pdb| pdb.symbols()))
    }

    fn dwarf_of(image: &ImageFile<'a>, file: object::File<'a>, path: &Path) -> Fallible<Box<dyn Source<'a> + 'a>> {
        let module = module_of(image, &file, path)?;
        Ok(Box::new(module.ok_or_else(|| Cause::new("it has no DWARF"))?.with_symbols_of(file)))
    }

    fn dsym_or_debug_map(&mut self, file: &object::File<'a>, macho: &MachO<'a>) -> Found<'a> {
        let image = self.image;
        let bundles = dsym_bundles(&image.path, image.options.dsym.as_deref());
        let missing = image.options.dsym.as_ref().map(|path| format!("{} is no dSYM", path.display()));
        let dsym =
            self.first(bundles.iter().flat_map(|bundle| files_in_dsym(bundle)).collect(), missing, |path, bytes| {
                let dsym = object::File::parse(slice_for(bytes, Some(macho.cpu()))?)?;
                if dsym.mach_uuid()? != file.mach_uuid()? {
                    return Err(Cause::new("its UUID does not match the image's"));
                }
                Self::dwarf_of(image, dsym, path)
            });
        dsym.or_else(|| Some(Box::new(DebugMap::new(macho, &image.path, image.store)?)))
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
        let directories = &image.options.debug_folders;
        if let Some(id) = file.build_id()? {
            let found = self.first(by_build_id(&hex::encode(id), directories), None, |path, bytes| {
                let debug = object::File::parse(bytes)?;
                if debug.build_id()? != Some(id) {
                    return Err(Cause::new("its build id does not match the image's"));
                }
                Self::dwarf_of(image, debug, path)
            });
            if found.is_some() {
                return Ok(found);
            }
        }
        let Some((name, checksum)) = file.gnu_debuglink()? else { return Ok(None) };
        let name = path_of(name);
        let real = image.path.canonicalize().unwrap_or(image.path.clone());
        let mut paths = Vec::new();
        for directory in [directory_of(&image.path), directory_of(&real)] {
            paths.extend([directory.join(name), directory.join(".debug").join(name)]);
        }
        let inner = directory_of(&real).strip_prefix("/").unwrap_or(directory_of(&real));
        paths.extend(debug_folders(directories).iter().map(|root| root.join(inner).join(name)));
        let missing = format!("its debug information is in {}, which is not found", name.display());
        Ok(self.first(paths, Some(missing).filter(|_| !image.options.expect_missing_debug_files), |path, bytes| {
            let mut sum = flate2::Crc::new();
            sum.update(bytes);
            if sum.sum() != checksum {
                return Err(Cause::new("its checksum does not match the image's link to it"));
            }
            Self::dwarf_of(image, object::File::parse(bytes)?, path)
        }))
    }
}
