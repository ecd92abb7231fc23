//! The objects that LTO makes, which hold the sites of bitcode.
//!
//! A map does not list them all, so they are taken from where the linker leaves them. The user's `-object_path_lto`
//! may also hold those of earlier links, and other files.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use probelink_files::At;
use probelink_files::os::FileStamp;

use crate::command::darwin::CommandLine;
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{Access, InputObject};
use crate::output::scratch::Scratch;
use crate::output::scratch_paths::LTO_OBJECTS;

#[derive(Clone)]
pub(crate) struct LtoOutput {
    /// A file or a directory, as the linker sees fit.
    pub path: PathBuf,
    /// Whether it is in the scratch directory.
    pub is_temporary: bool,
    /// What was there before the run.
    before: HashMap<PathBuf, FileStamp>,
}

/// Whether a file in a directory for LTO is one of its objects, and not an input that the user keeps there too.
pub(super) fn is_named_like_its_objects(path: &Path) -> bool {
    let name = path.file_name().map_or(&[][..], |name| name.as_encoded_bytes());
    name.ends_with(b"lto.o") || name.starts_with(b"llvmcache-")
}

/// The file at `path`, or the files in it.
fn stamps_at(path: &Path) -> Result<HashMap<PathBuf, FileStamp>, Error> {
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        paths = path.read_dir().at(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>().at(path)?;
    }
    let mut stamps = HashMap::default();
    for path in paths {
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => _ = stamps.insert(path.clone(), file.and_then(|file| FileStamp::of(&path, &file)).at(&path)?),
        }
    }
    Ok(stamps)
}

impl LtoOutput {
    /// For the run that comes next.
    pub fn new(line: &CommandLine, scratch: &Scratch) -> Result<Self, Error> {
        let named = line.value("-object_path_lto").map(PathBuf::from);
        let is_temporary = named.is_none();
        Self { path: named.unwrap_or(scratch.path(LTO_OBJECTS)), is_temporary, before: HashMap::default() }
            .for_next_run()
    }

    pub fn for_next_run(&self) -> Result<Self, Error> {
        let before = if self.is_temporary { HashMap::default() } else { stamps_at(&self.path)? };
        Ok(Self { path: self.path.clone(), is_temporary: self.is_temporary, before })
    }

    /// The objects that the run has made. They are copied into memory, since another run would write over them.
    pub fn new_objects<'a>(&self, inputs: &LinkInputs<'a>) -> Result<Vec<&'a InputObject<'a>>, Error> {
        let changed = stamps_at(&self.path)?.into_iter().filter(|(path, stamp)| self.before.get(path) != Some(stamp));
        let mut paths: Vec<PathBuf> = changed.map(|(path, _)| path).collect();
        // They are numbered in link order.
        paths.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
        let mut objects = Vec::new();
        for opened in inputs.store.open(&paths, Access::Copy).into_iter().flatten() {
            for object in opened? {
                object.require_undamaged()?;
                if object.summary.cpu.is_some() && inputs.suits(object) && !inputs.all.contains(object) {
                    objects.push(object);
                }
            }
        }
        Ok(objects)
    }
}
