//! The user's map and dependency file, with no trace of the scratch directory.

use probelink_files::{directory_of, path_of};

use crate::command::darwin::CommandLine;
use crate::error::Error;
use crate::format::SideFile;
use crate::inputs::lists::{DependencyRecord, OUTPUT_RECORD, dependency_records};
use crate::macho::reservation::SPARE_SECTION;
use crate::output::scratch::{DEPENDENCY_FILE, MAP, Scratch};
use crate::output::scratch_paths::{IMAGE_DIRECTORY, ScratchPaths};

pub(super) fn of(line: &CommandLine, scratch: &Scratch) -> Result<Vec<SideFile>, Error> {
    let mut files = Vec::new();
    if line.dependency_info.is_some()
        && let Some(records) = scratch.read(DEPENDENCY_FILE)?
    {
        let contents = without_our_files(&records, line, scratch.paths());
        files.push(SideFile { path: line.dependency_info.clone(), contents });
    }
    if line.map.is_some()
        && let Some(map) = scratch.read(MAP)?
    {
        let contents = without_spare_sections(&scratch.paths().remove_from(&map));
        files.push(SideFile { path: line.map.clone(), contents });
    }
    Ok(files)
}

fn without_spare_sections(map: &[u8]) -> Vec<u8> {
    let columns = format!("\t__TEXT\t{SPARE_SECTION}");
    let spare = memchr::memmem::Finder::new(&columns);
    let lines = map.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| spare.find(line).is_none()).collect::<Vec<_>>().concat()
}

/// A file of `-dependency_info` as the user's own command would have made it.
fn without_our_files(records: &[u8], line: &CommandLine, paths: &ScratchPaths) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut outputs = Vec::new();
    for DependencyRecord { kind, path } in dependency_records(records) {
        if kind == OUTPUT_RECORD {
            outputs.extend(real_output(path, line, paths));
        } else if !paths.are_in(path) {
            kept.extend([&[kind], path, &[0]].concat());
        }
    }
    outputs.sort();
    for path in outputs {
        kept.extend([&[OUTPUT_RECORD], &path[..], &[0]].concat());
    }
    kept
}

/// What the linker would have recorded in place of an output of our link.
fn real_output(path: &[u8], line: &CommandLine, paths: &ScratchPaths) -> Option<Vec<u8>> {
    if !paths.are_in(path) || directory_of(path_of(path)).ends_with(IMAGE_DIRECTORY) {
        return Some(paths.remove_from(path));
    }
    let map = line.map.as_ref().filter(|_| path_of(path).ends_with(MAP))?;
    Some(map.canonicalize().as_ref().unwrap_or(map).as_os_str().as_encoded_bytes().to_vec())
}
