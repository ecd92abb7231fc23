//! Which archive members with probes the linker is likely to load.
//!
//! No space is reserved for the others. This is a guess: if the linker loads one after all, it runs again.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::command::darwin::CommandLine;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{InputObject, ObjectList};
use crate::macho::symbols::{Locals, defined_names, source_name, undefined_names};

/// The objects with probes, without the members with sites that nothing asks for, even through other such members.
pub(super) fn expected_objects<'a>(inputs: &LinkInputs<'a>, line: &CommandLine) -> ObjectList<'a> {
    let is_doubtful = |object: &InputObject| object.summary.has_dtrace && !inputs.direct.contains(object);
    let doubtful: Vec<&InputObject> = inputs.all.iter().filter(|object| is_doubtful(object)).collect();
    let mut unwanted = HashSet::default();
    if !doubtful.is_empty() && !line.forces_members() {
        let others: Vec<&InputObject> = inputs.all.iter().filter(|object| !is_doubtful(object)).collect();
        unwanted = unwanted_members(&doubtful, &others, line);
    }
    inputs.all.iter().filter(|object| object.has_probes() && !unwanted.contains(&object.identity())).collect()
}

/// The identities of those of `doubtful` that neither `others` nor the command line lead to.
fn unwanted_members(doubtful: &[&InputObject], others: &[&InputObject], line: &CommandLine) -> HashSet<usize> {
    let mut pending = Vec::new();
    let mut definers: HashMap<&[u8], usize> = HashMap::default();
    for (index, object) in doubtful.iter().enumerate() {
        match defined_names(object, Locals::Without) {
            Ok(names) => {
                for name in names {
                    definers.entry(name).or_insert(index);
                }
            }
            // Bitcode that cannot be read may define anything.
            Err(_) => pending.push(index),
        }
    }
    let asked_by = |object: &InputObject| -> Vec<usize> {
        match undefined_names(object) {
            Ok(names) => names.into_iter().filter_map(|name| definers.get(name).copied()).collect(),
            Err(_) => (0..doubtful.len()).collect(),
        }
    };
    pending.extend(others.par_iter().flat_map_iter(|object| asked_by(object)).collect::<HashSet<usize>>());
    pending.extend(line.root_symbols().filter_map(|name| definers.get(source_name(name))));
    let mut unwanted: HashSet<usize> = doubtful.iter().map(|object| object.identity()).collect();
    while let Some(index) = pending.pop() {
        if unwanted.remove(&doubtful[index].identity()) {
            pending.extend(asked_by(doubtful[index]));
        }
    }
    unwanted
}
