//! Questions about paths.

use std::path::Path;

/// The directory that holds `path`.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is the running program, under any of its names.
pub fn is_self(path: &Path) -> bool {
    std::env::current_exe().and_then(|own| same_file::is_same_file(own, path)).is_ok_and(|same| same)
}
