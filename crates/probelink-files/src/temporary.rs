//! Temporary files.

use std::io;
use std::path::Path;

use crate::error::{At, FileError};
use crate::os::temporary_directory;

/// Calls `create` with the directory for temporary files, and if that fails, with the system's default one.
///
/// A compiler or linker that needs no temporary file works with a `TMPDIR` that is unusable, and so must we.
pub fn in_temporary_directory<T>(create: impl Fn(&Path) -> io::Result<T>) -> Result<T, FileError> {
    let named = std::env::temp_dir();
    create(&named).or_else(|error| create(&temporary_directory()).map_err(|_| error)).at(&named)
}
