//! The user's map and dependency file, with no trace of the scratch directory.

use crate::command::elf_or_pe::{CommandLine, Syntax, UserMap};
use crate::sections::map;
use crate::error::Error;
use crate::format::SideFile;
use crate::output::scratch::{DEPENDENCY_FILE, MAP, Scratch};

pub(crate) fn of(line: &CommandLine, scratch: &Scratch) -> Result<Vec<SideFile>, Error> {
    let mut files = Vec::new();
    let mut add = |path, text: &[u8]| files.push(SideFile { path, contents: scratch.paths().remove_from(text) });
    if line.dependency_file.is_some()
        && let Some(text) = scratch.read(DEPENDENCY_FILE)?
    {
        add(line.dependency_file.clone(), &text);
    }
    // zig's map comes on its standard output, after whatever else it prints there.
    let has_taken_output = line.syntax == Syntax::Zig && !line.is_pe;
    if (line.map.is_some() || has_taken_output)
        && let Some(text) = scratch.read(MAP)?
    {
        match &line.map {
            Some(UserMap::File(path)) => add(Some(path.clone()), &text),
            Some(UserMap::Printed) => add(None, &text),
            Some(UserMap::CrossReferences) => add(None, map::cross_references(&text)),
            None => add(None, map::before_columns(&text)),
        }
    }
    Ok(files)
}
