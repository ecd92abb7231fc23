//! Tries the files that may hold an image's debug information.

use std::path::{Path, PathBuf};

use probelink_files::{directory_of, path_of};

use crate::debug::msf;
use crate::error::{Cause, Fallible};
use crate::image_file::ImageFile;

/// A search, and what it has had to pass over.
pub(crate) struct Search<'s, 'a> {
    pub image: &'s ImageFile<'a>,
    pub warnings: Vec<String>,
}

impl<'a> Search<'_, 'a> {
    /// The first of the existing `paths` that opens. If none does, the reasons become warnings, and else `missing` does.
    pub fn first<T>(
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

    /// The places of a PDB that the image calls `recorded`, on whatever system it was made.
    fn pdb_paths(&self, recorded: Option<&[u8]>) -> Vec<PathBuf> {
        let image = self.image;
        let name = recorded.and_then(|path| path.rsplit(|&byte| byte == b'/' || byte == b'\\').next()).map(path_of);
        if let Some(named) = &image.options.pdb {
            return [named.clone()].into_iter().chain(name.map(|name| named.join(name))).collect();
        }
        let mut paths = Vec::from_iter(name.map(|name| directory_of(&image.path).join(name)));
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
}
