//! The files that a link makes beside its image, with no trace of the scratch folder.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use probelink_files::{At, folder_of, path_of, put_in_place, write_whole};

use super::Session;
use super::top_up::SPARE_ROOM;
use crate::scratch::{IMAGE_FOLDER, Traces, remove};
use crate::{Error, LinkerCommand};

pub(super) const MAP: &str = "map";
pub(super) const DEPENDENCY_INFO: &str = "dependency_info";
const OUTPUT_RECORD: u8 = 0x40;

/// The map, if the user has not asked for one too.
pub(super) fn own_map(session: &Session) -> Option<PathBuf> {
    session.invocation.map.is_none().then(|| session.scratch.path(MAP))
}

/// lld's `--reproduce` must pack the user's link and not ours, so it gets a run of its own.
pub(super) fn write_reproducer(session: &Session) -> Result<(), Error> {
    if session.invocation.reproducer.is_empty() {
        return Ok(());
    }
    let mut arguments = session.job.arguments.words.clone();
    match arguments.iter().rposition(|word| word == "-o").and_then(|at| arguments.get_mut(at + 1)) {
        Some(output) => *output = session.scratch.image().into(),
        None => arguments.extend(["-o".into(), session.scratch.image().into()]),
    }
    match session.job.host.run(LinkerCommand { is_quiet: true, ..session.job.command(arguments) }) {
        // The real link will say why.
        Ok(()) | Err(Error::LinkerFailed(_)) => remove(session.scratch.image()),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Moves them to where the linker would have put them. A link that failed may lack any.
pub(super) fn publish(session: &Session) -> Result<(), Error> {
    let Session { invocation, scratch, traces, .. } = session;
    // Before the map, as in ld64, which resolves the path of an output only if the file is there already.
    if let Some(path) = invocation.dependency_info.as_ref().filter(|_| scratch.path(DEPENDENCY_INFO).exists()) {
        let records = fs::read(scratch.path(DEPENDENCY_INFO)).at(path)?;
        write_whole(path, &dependency_records(&records, session))?;
    }
    if let Some(path) = invocation.map.as_ref().filter(|_| scratch.path(MAP).exists()) {
        let map = traces.remove_from(&fs::read(scratch.path(MAP)).at(path)?);
        write_whole(path, &without_spare_rooms(&map))?;
    }
    let folder = folder_of(scratch.image());
    for entry in folder.read_dir().at(folder)? {
        let entry = entry.at(folder)?;
        if entry.path() != scratch.image() {
            move_out(&entry.path(), &invocation.output.with_file_name(entry.file_name()), traces)?;
        }
    }
    Ok(())
}

fn without_spare_rooms(map: &[u8]) -> Vec<u8> {
    let columns = format!("\t__TEXT\t{SPARE_ROOM}");
    let spare = memchr::memmem::Finder::new(&columns);
    let lines = map.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| spare.find(line).is_none()).collect::<Vec<_>>().concat()
}

fn move_out(from: &Path, to: &Path, traces: &Traces) -> Result<(), Error> {
    if from.is_dir() {
        fs::create_dir_all(to).at(to)?;
        for entry in from.read_dir().at(from)? {
            let entry = entry.at(from)?;
            move_out(&entry.path(), &to.join(entry.file_name()), traces)?;
        }
        return Ok(());
    }
    let bytes = fs::read(from).at(from)?;
    let is_text = !bytes.contains(&0);
    if is_text && traces.are_in(&bytes) {
        return Ok(write_whole(to, &traces.remove_from(&bytes))?);
    }
    Ok(put_in_place(from, to).at(to)?)
}

/// Each record is a byte for its kind, and a path that ends in NUL. The first, of kind 0, is a version.
fn dependency_records(mut records: &[u8], session: &Session) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut outputs = Vec::new();
    while let [kind, rest @ ..] = records
        && let Some(end) = memchr::memchr(0, rest)
    {
        let path = &rest[..end];
        records = &rest[end + 1..];
        if *kind == OUTPUT_RECORD {
            outputs.extend(real_output(path, session));
        } else if !session.traces.are_in(path) {
            kept.extend([&[*kind], path, &[0]].concat());
        }
    }
    outputs.sort();
    for path in outputs {
        kept.extend([&[OUTPUT_RECORD], &path[..], &[0]].concat());
    }
    kept
}

/// What the linker would have recorded in place of an output of our link.
fn real_output(path: &[u8], session: &Session) -> Option<Vec<u8>> {
    if !session.traces.are_in(path) || folder_of(path_of(path)).ends_with(IMAGE_FOLDER) {
        return Some(session.traces.remove_from(path));
    }
    let map = session.invocation.map.as_ref().filter(|_| path_of(path).ends_with(MAP))?;
    Some(map.canonicalize().as_ref().unwrap_or(map).as_os_str().as_bytes().to_vec())
}
