//! Split DWARF. The image keeps a skeleton of each unit, with its line table. The entries are in a `.dwo` file that the
//! skeleton names, or in the `.dwp` package beside the image.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gimli::{DwarfPackage, EndianSlice, SectionId};
use object::{Object, ObjectSection};
use probelink_files::path_of;

use crate::debug::dwarf::reader::{Reader, UnitRef, endian_of};
use crate::error::{Cause, Fallible};
use crate::store::Store;

/// Where to look.
#[derive(Default)]
pub(crate) struct SplitPlaces {
    pub package: Option<PathBuf>,
    pub image_directory: PathBuf,
}

/// The entries of one unit.
pub(super) struct SplitUnit<'a> {
    pub dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    pub unit: gimli::Unit<Reader<'a>>,
}

pub(super) struct SplitFiles<'a> {
    store: &'a Store,
    places: SplitPlaces,
    package: OnceLock<Fallible<Option<DwarfPackage<Reader<'a>>>>>,
}

impl<'a> SplitFiles<'a> {
    pub fn new(store: &'a Store, places: SplitPlaces) -> Self {
        Self { store, places, package: OnceLock::new() }
    }

    fn section(&self, file: &object::File<'a>, id: SectionId) -> Fallible<Reader<'a>> {
        let bytes = match id.dwo_name().and_then(|name| file.section_by_name(name)) {
            Some(section) => self.store.keep(section.uncompressed_data()?),
            None => &[],
        };
        Ok(EndianSlice::new(bytes, endian_of(file)))
    }

    fn package(&self) -> Fallible<Option<&DwarfPackage<Reader<'a>>>> {
        let open = || {
            let Some(path) = self.places.package.as_ref().filter(|path| path.exists()) else { return Ok(None) };
            let file = object::File::parse(self.store.files.map(path)?)?;
            DwarfPackage::load(|id| self.section(&file, id), EndianSlice::new(&[], endian_of(&file))).map(Some)
        };
        self.package.get_or_init(open).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn open_dwo(&self, skeleton: UnitRef<'_, 'a>) -> Fallible<gimli::Dwarf<Reader<'a>>> {
        let name = skeleton.dwo_name()?.ok_or_else(|| Cause::new("a skeleton unit names no file"))?;
        let name = path_of(skeleton.attr_string(name)?.slice());
        let as_compiled = skeleton.comp_dir.map_or(name.to_owned(), |directory| path_of(directory.slice()).join(name));
        let beside = &self.places.image_directory;
        let moved = [Some(beside.join(name)), name.file_name().map(|name| beside.join(name))];
        let path = moved.into_iter().flatten().find(|path| !as_compiled.exists() && path.exists());
        let file = object::File::parse(self.store.files.map(&path.unwrap_or(as_compiled))?)?;
        let mut dwarf = gimli::Dwarf::load(|id| self.section(&file, id))?;
        dwarf.make_dwo(skeleton.dwarf);
        Ok(dwarf)
    }

    pub fn load(&self, skeleton: UnitRef<'_, 'a>, id: gimli::DwoId) -> Fallible<SplitUnit<'a>> {
        let packaged = self.package()?.map(|package| package.find_cu(id, skeleton.dwarf)).transpose()?.flatten();
        let dwarf = packaged.map_or_else(|| self.open_dwo(skeleton), Ok)?;
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let mut unit = dwarf.unit(header)?;
            if unit.dwo_id == Some(id) {
                unit.copy_relocated_attributes(&skeleton);
                return Ok(SplitUnit { dwarf: Arc::new(dwarf), unit });
            }
        }
        let name = skeleton.dwo_name()?.map(|name| skeleton.attr_string(name)).transpose()?;
        Err(Cause(format!("{} is of another build", name.map_or("a file".into(), |name| name.to_string_lossy()))))
    }
}
