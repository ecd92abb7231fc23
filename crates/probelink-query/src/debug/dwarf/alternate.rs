//! The alternate file, into which dwz moves what several images share.

use std::path::{Path, PathBuf};

use gimli::Reader as _;
use object::{Object, ObjectSection};
use probelink_files::{directory_of, path_of};

use crate::debug::dwarf::reader::{Reader, endian_of};
use crate::debug::paths::{SYSTEM_DIRECTORY, by_build_id, debug_folders};
use crate::error::Fallible;

/// How a file of DWARF names its alternate one, or how that one names itself.
pub(crate) struct AlternateLink<'a> {
    pub path: &'a Path,
    pub id: &'a [u8],
}

/// DWARF 5's form: a version, whether this is the alternate file, a path, and a checksum.
fn standard_link<'a>(file: &object::File<'a>) -> Fallible<Option<AlternateLink<'a>>> {
    let Some(section) = file.section_by_name(".debug_sup") else { return Ok(None) };
    let mut reader = Reader::new(section.data()?, endian_of(file));
    reader.skip(3)?;
    let path = path_of(reader.read_null_terminated_slice()?.slice());
    let size = reader.read_uleb128()?;
    Ok(Some(AlternateLink { path, id: reader.split(size as usize)?.slice() }))
}

impl<'a> AlternateLink<'a> {
    pub fn of(file: &object::File<'a>) -> Fallible<Option<Self>> {
        match file.gnu_debugaltlink()? {
            Some((path, id)) => Ok(Some(Self { path: path_of(path), id })),
            None => Ok(standard_link(file)?.filter(|link| !link.path.as_os_str().is_empty())),
        }
    }

    pub fn leads_to(&self, file: &object::File) -> Fallible<bool> {
        // The files that share an alternate one have its checksum too, but with a path.
        let names_itself = |own: AlternateLink| own.id == self.id && own.path.as_os_str().is_empty();
        Ok(file.build_id()? == Some(self.id) || standard_link(file)?.is_some_and(names_itself))
    }

    /// Where it may be. `from` has the link, and `folders` stand for the system's folder of debug files.
    pub fn places(&self, from: &Path, folders: &[PathBuf]) -> Vec<PathBuf> {
        let mut places = Vec::new();
        if let Ok(inner) = self.path.strip_prefix(SYSTEM_DIRECTORY) {
            places.extend(debug_folders(folders).iter().map(|folder| folder.join(inner)));
        }
        places.push(directory_of(from).join(self.path));
        places.extend(from.canonicalize().map(|real| directory_of(&real).join(self.path)));
        places.extend(by_build_id(&hex::encode(self.id), folders));
        places
    }
}
