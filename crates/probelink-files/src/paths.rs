//! Questions about paths.

use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::os::is_same_program;

/// The directory that holds `path`.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is the running program, under any of its names.
pub fn is_self(path: &Path) -> bool {
    std::env::current_exe().is_ok_and(|own| is_same_program(&own, path))
}

/// Whether a program is named by a path, and not left for the PATH to find.
pub fn has_directory(program: &Path) -> bool {
    program.components().nth(1).is_some()
}

/// What follows the last separator of a path that a tool has written.
pub fn last_component(path: &[u8]) -> &[u8] {
    let is_separator = |&byte: &u8| std::path::is_separator(byte.into());
    &path[path.iter().rposition(is_separator).map_or(0, |at| at + 1)..]
}

/// The name of the file of the program `name`, which on Windows ends in `.exe`.
pub fn program_file(name: impl AsRef<OsStr>) -> OsString {
    let name = name.as_ref();
    let has_ending = name.to_ascii_lowercase().as_encoded_bytes().ends_with(EXE_SUFFIX.as_bytes());
    OsString::from_iter([name, if has_ending { "" } else { EXE_SUFFIX }.as_ref()])
}
