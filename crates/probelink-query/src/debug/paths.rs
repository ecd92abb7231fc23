//! Where debug information is kept by convention.

use std::path::{Path, PathBuf};

pub(crate) const DWARF_DIRECTORY: &str = "Contents/Resources/DWARF";

pub(crate) const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// The files of DWARF in a dSYM bundle, or `path` itself if it is a file.
pub(crate) fn files_in_dsym(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        path.join(DWARF_DIRECTORY).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.extend(path.is_file().then(|| path.to_owned()));
    files.sort();
    files
}

/// Where the dSYM of the Mach-O file `image` may be, unless it is `named`.
pub(crate) fn dsym_bundles(image: &Path, named: Option<&Path>) -> Vec<PathBuf> {
    let path = named.unwrap_or(image);
    if let Some(bundle) = path.ancestors().nth(4).filter(|bundle| path.starts_with(bundle.join(DWARF_DIRECTORY))) {
        return vec![bundle.to_owned()];
    }
    if named.is_some() {
        return vec![path.to_owned()];
    }
    // Beside the image, or beside the .app or .framework that holds it.
    let holders = image.ancestors().skip(1).take(3).filter(|path| path.extension().is_some());
    [image].into_iter().chain(holders).map(|path| path.with_added_extension("dSYM")).collect()
}

pub(crate) fn debug_folders(named: &[PathBuf]) -> Vec<PathBuf> {
    if named.is_empty() { vec![SYSTEM_DIRECTORY.into()] } else { named.to_vec() }
}

/// Where the file of this build id, in hex, would be.
pub(crate) fn by_build_id(id: &str, directories: &[PathBuf]) -> Vec<PathBuf> {
    let Some((first, rest)) = id.split_at_checked(2) else { return Vec::new() };
    debug_folders(directories)
        .iter()
        .map(|directory| directory.join(format!(".build-id/{first}/{rest}.debug")))
        .collect()
}
