//! The objects that LTO makes, which hold the sites of bitcode.
//!
//! A map does not list them all, so they are taken from where the linker leaves them. The user's `-object_path_lto`
//! may also hold those of earlier links.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use probelink_files::At;

use super::Session;
use super::universe::Universe;
use crate::Error;
use crate::inputs::Unit;
use crate::scratch::LTO_OBJECTS;
use crate::stamp::Stamp;

pub(super) struct LtoObjects {
    /// A file or a folder, as the linker sees fit.
    pub path: PathBuf,
    /// Whether it is in the scratch folder.
    pub is_temporary: bool,
    before: HashMap<PathBuf, Option<Stamp>>,
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir().at(path)? {
        files.push(entry.at(path)?.path());
    }
    // They are numbered in link order.
    files.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    Ok(files)
}

impl LtoObjects {
    /// None if no bitcode has probes.
    pub fn prepare(session: &Session, universe: &Universe) -> Result<Option<Self>, Error> {
        if !universe.expected.iter().any(Unit::is_bitcode) {
            return Ok(None);
        }
        let Some(path) = session.invocation.value("-object_path_lto").map(PathBuf::from) else {
            let path = session.scratch.path(LTO_OBJECTS);
            return Ok(Some(Self { path, is_temporary: true, before: HashMap::default() }));
        };
        let before = files_at(&path)?.into_iter().map(|file| (file.clone(), Stamp::of(&file))).collect();
        Ok(Some(Self { path, is_temporary: false, before }))
    }

    fn new_files(&self) -> Result<Vec<PathBuf>, Error> {
        let mut files = files_at(&self.path)?;
        files.retain(|file| Stamp::is_new(file, self.before.get(file).copied().flatten()));
        Ok(files)
    }

    /// Comes before another run, which would otherwise write into the files that are mapped.
    pub fn discard(&self) -> Result<(), Error> {
        for file in self.new_files()? {
            std::fs::remove_file(&file).at(&file)?;
        }
        Ok(())
    }

    /// The objects of the run that has just ended.
    pub fn made<'i, 'a>(&self, universe: &Universe<'i, 'a>) -> Result<Vec<&'i Unit<'a>>, Error> {
        let mut objects = Vec::new();
        for unit in universe.inputs.open(&self.new_files()?)?.into_iter().flatten().flatten() {
            unit.probes.clone()?;
            if unit.cpu.is_some() && universe.suits(unit) && !universe.units.contains(unit) {
                objects.push(unit);
            }
        }
        Ok(objects)
    }
}
