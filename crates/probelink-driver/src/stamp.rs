//! Tells the files that a linker has written from those that were lying there.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What any write, replacement or new hard link changes of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl Stamp {
    /// None unless there is a regular file.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self {
            inode: file.ino(),
            size: file.size(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        })
    }

    /// Whether there is a file at `path` that is not the one of `before`.
    pub fn is_new(path: &Path, before: Option<Self>) -> bool {
        Self::of(path).is_some_and(|now| Some(now) != before)
    }
}
