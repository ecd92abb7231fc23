//! Which objects a file of a linker's map can stand for.
//!
//! | Label | Written by |
//! |---|---|
//! | `x.o`, `libx.a(x.o)` | Most linkers |
//! | `libx.a[2](x.o)` | The linker of Xcode 15 and later |
//! | `x.o`, for a member | lld-link, and ld64.lld 16 |

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use probelink_files::{has_directory, last_component, path_of};

use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{Access, InputObject};

/// A file's number in a map.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileNumber(pub usize);

/// The objects of one label, which are several if members share a name. Equal labels share one list.
pub(crate) type Candidates<'a> = Arc<[&'a InputObject<'a>]>;

/// A label, taken apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Name<'m> {
    path: &'m [u8],
    member: Option<&'m [u8]>,
}

/// `path` without the `[2]` at its end.
fn without_member_index(path: &[u8]) -> Option<&[u8]> {
    let inner = path.strip_suffix(b"]")?;
    let digits = inner.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    inner[..inner.len() - digits].strip_suffix(b"[")
}

/// Paths and members may hold parentheses themselves, so the file system decides where the path ends.
fn split<'m>(label: &'m [u8], archives: &mut HashSet<&'m [u8]>, inputs: &LinkInputs) -> Name<'m> {
    let whole = Name { path: label, member: None };
    let Some(inner) = label.strip_suffix(b")") else { return whole };
    let mut splits = Vec::new();
    for at in memchr::memchr_iter(b'(', inner) {
        let member = Some(last_component(&inner[at + 1..]));
        let paths = [Some(&inner[..at]), without_member_index(&inner[..at])];
        splits.extend(paths.into_iter().flatten().map(|path| Name { path, member }));
    }
    if let Some(&known) = splits.iter().find(|name| archives.contains(name.path)) {
        return known;
    }
    let is_file = |path: &[u8]| inputs.as_the_linker_finds(path_of(path)).is_file();
    match splits.into_iter().find(|name| is_file(name.path)) {
        Some(name) if !is_file(label) => {
            archives.insert(name.path);
            name
        }
        _ => whole,
    }
}

/// The candidates of each label; `None` if it means nothing that can be found.
///
/// The map has the last word on what was loaded, so a file that the search missed is scanned now.
pub(crate) fn candidates<'a>(labels: &[&[u8]], inputs: &LinkInputs<'a>) -> Result<Vec<Option<Candidates<'a>>>, Error> {
    let mut archives = HashSet::default();
    let names: Vec<Name> = labels.iter().map(|label| split(label, &mut archives, inputs)).collect();
    let paths = Vec::from_iter(names.iter().map(|name| name.path).collect::<BTreeSet<_>>());
    let ours: Vec<_> = paths.iter().map(|path| inputs.as_the_linker_finds(path_of(path))).collect();
    let files = inputs.store.open(&ours, Access::Copy);
    let mut by_name: HashMap<Name, Vec<&InputObject>> = HashMap::default();
    for (&path, objects) in paths.iter().zip(files) {
        for object in objects.transpose()?.into_iter().flatten() {
            by_name.entry(Name { path, member: object.member.name }).or_default().push(object);
        }
    }
    // A map that names no archive may give members by their names alone.
    let mut members: HashMap<&[u8], Vec<&InputObject>> = HashMap::default();
    for object in inputs.all.iter().filter(|_| archives.is_empty()) {
        if let Some(name) = object.member.name {
            members.entry(name).or_default().push(object);
        }
    }
    let of_name = |name: &Name| match (by_name.get(name), members.get(last_component(name.path))) {
        // A file of a member's name may lie in the current directory without being an input.
        (files, Some(members)) => {
            let files = files
                .into_iter()
                .flatten()
                .filter(|object| inputs.all.contains(object) || has_directory(path_of(name.path)));
            Some(files.chain(members).copied().collect())
        }
        (Some(objects), None) => Some(objects[..].into()),
        // A text stub holds several libraries, which lld writes like members.
        (None, None) => {
            let file = by_name.get(&Name { member: None, ..*name })?;
            file[0].summary.cpu.is_none().then(|| [].into())
        }
    };
    let mut shared: HashMap<Name, Option<Candidates>> = HashMap::default();
    Ok(names.iter().map(|name| shared.entry(*name).or_insert_with(|| of_name(name)).clone()).collect())
}
