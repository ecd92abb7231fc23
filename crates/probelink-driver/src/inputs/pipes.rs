//! Inputs that come through pipes. A pipe can be read only once, so the scan and the linker get a copy of each.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use probelink_files::{At, FileError};
use tempfile::TempDir;

/// The copies last as long as this does.
pub(crate) struct SavedPipes {
    _directory: TempDir,
    copies: HashMap<PathBuf, PathBuf>,
}

impl SavedPipes {
    /// Copies each of `pipes` into a new directory under `parent`.
    pub fn save(pipes: Vec<PathBuf>, parent: &Path) -> Result<Self, FileError> {
        let directory = tempfile::Builder::new().prefix(".probelink-pipes-").tempdir_in(parent).at(parent)?;
        let mut copies = HashMap::default();
        for (number, pipe) in pipes.into_iter().enumerate() {
            let mut copy = directory.path().join(number.to_string());
            copy.add_extension(pipe.extension().unwrap_or("".as_ref()));
            let mut file = File::create_new(&copy).at(&copy)?;
            io::copy(&mut File::open(&pipe).at(&pipe)?, &mut file).at(&pipe)?;
            copies.insert(pipe, copy);
        }
        Ok(Self { _directory: directory, copies })
    }

    /// `words` with the copies in the place of the pipes.
    pub fn substitute(&self, words: &[OsString]) -> Vec<OsString> {
        let substitute = |word: &OsString| self.copies.get(Path::new(word)).map_or(word.clone(), OsString::from);
        words.iter().map(substitute).collect()
    }
}
