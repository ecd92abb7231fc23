//! The map and the dependency file that the user asked for, with no trace of the scratch folder.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use probelink_files::{At, path_of, write_whole};

use super::Session;
use crate::Error;
use crate::scratch::remove;

pub(super) const MAP: &str = "map";
pub(super) const DEPENDENCY_INFO: &str = "dependency_info";
const OUTPUT_RECORD: u8 = 0x40;

/// Freeing a large file takes time, which is best not left for the end.
pub(super) fn discard_own_map(session: &Session) {
    if session.invocation.map.is_none() {
        remove(&session.scratch.path(MAP));
    }
}

pub(super) fn publish(session: &Session) -> Result<(), Error> {
    let (invocation, scratch) = (&session.invocation, &session.scratch);
    let output = invocation.output.as_os_str().as_bytes();
    if let Some(path) = &invocation.map {
        let map = fs::read(scratch.path(MAP)).at(path)?;
        let first_line = [b"# Path: ", scratch.image().as_os_str().as_bytes()].concat();
        write_whole(
            path,
            &map.strip_prefix(&first_line[..]).map_or(map.clone(), |rest| [b"# Path: ", output, rest].concat()),
        )?;
    }
    if let Some(path) = &invocation.dependency_info {
        // Each record is a byte for its kind, and a path that ends in NUL. The first, of kind 0, is a version.
        let (records, mut kept) = (fs::read(scratch.path(DEPENDENCY_INFO)).at(path)?, Vec::new());
        let (folder, mut rest) = (scratch.path(""), &records[..]);
        while let [kind, tail @ ..] = rest
            && let Some(end) = memchr::memchr(0, tail)
        {
            let file = path_of(&tail[..end]);
            match file.components().any(|part| Some(part.as_os_str()) == folder.file_name()) {
                false => kept.extend_from_slice(&rest[..end + 2]),
                true if *kind == OUTPUT_RECORD
                    && file.ends_with(scratch.image().strip_prefix(&folder).unwrap_or(&folder)) =>
                {
                    kept.extend([&[OUTPUT_RECORD], output, &[0]].concat());
                }
                true => {}
            }
            rest = &tail[end + 1..];
        }
        write_whole(path, &kept)?;
    }
    Ok(())
}
