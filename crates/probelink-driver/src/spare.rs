//! The object of a `dtrace -G` that was told no target.
//!
//! It is then the host's, though a cross build links it. Its semaphores are spare, since our header defines them too, so
//! a link for another target leaves it out.

use std::path::Path;

use crate::invocation::InputName;
use crate::store::{Access, InputStore};

/// Those of `inputs` that are such an object, for a processor that no other input is for.
pub(crate) fn foreign_objects<'i, 'a>(store: &'a InputStore<'a>, inputs: &'i [InputName]) -> Vec<&'i Path> {
    let mut paths = Vec::new();
    for input in inputs {
        if let InputName::File(path) = input {
            paths.push(path.as_path());
        }
    }
    let mut spares = Vec::new();
    let mut others = Vec::new();
    // A file that cannot be read is reported when the inputs are scanned.
    for (&path, opened) in paths.iter().zip(store.open(&paths, Access::Map)) {
        match opened {
            Some(Ok([object])) if object.summary.is_spare && object.member.name.is_none() => {
                spares.push((path, object))
            }
            Some(Ok(objects)) => others.push(objects),
            _ => {}
        }
    }
    let is_linked = |processor| others.iter().copied().flatten().any(|other| other.summary.elf_processor == processor);
    spares.retain(|(_, object)| !is_linked(object.summary.elf_processor));
    spares.into_iter().map(|(path, _)| path).collect()
}
