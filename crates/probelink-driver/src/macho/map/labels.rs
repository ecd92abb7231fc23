//! Which object each file of a map stands for.
//!
//! | Label | Written by |
//! |---|---|
//! | `x.o`, `libx.a(x.o)` | ld64, and lld from 17 on |
//! | `libx.a[2](x.o)` | The linker of Xcode 15 and later |
//! | `x.o`, for a member | lld 16 |

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use memchr::memmem;
use probelink::ObjectId;
use probelink_files::path_of;

use super::{FileNumber, Map};
use crate::Error;
use crate::inputs::{Unit, UnitList};
use crate::macho::universe::{Universe, symbols_of};

/// What a file of the map stands for.
pub(super) enum Owner<'i, 'a> {
    /// An object of the ledger.
    Object(ObjectId),
    /// Bitcode, or the linker itself. What it defines is in one of the objects that LTO made.
    Lto {
        has_probes: bool,
    },
    /// One of these objects, which have no probes and one name.
    Plain(Vec<&'i Unit<'a>>),
    /// A library, or something that the linker made.
    Other,
    Unknown,
}

/// What the link has loaded.
pub(super) struct Loaded<'i, 'a> {
    /// By file number.
    pub owners: Vec<Owner<'i, 'a>>,
    /// The objects of the ledger: those with probes, in link order, and then all that LTO made.
    pub units: Vec<&'i Unit<'a>>,
    pub first_of_lto: ObjectId,
    /// Whether something with probes was loaded that the run was not prepared for.
    pub has_unexpected: bool,
}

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

/// Paths and members may hold parentheses themselves, so the file system decides where one ends.
fn split<'m>(label: &'m [u8], archives: &mut HashSet<&'m [u8]>) -> Name<'m> {
    let whole = Name { path: label, member: None };
    let Some(inner) = label.strip_suffix(b")") else { return whole };
    let mut splits = Vec::new();
    for at in memchr::memchr_iter(b'(', inner) {
        let member = inner[at + 1..].rsplit(|&byte| byte == b'/').next();
        let paths = [Some(&inner[..at]), without_member_index(&inner[..at])];
        splits.extend(paths.into_iter().flatten().map(|path| Name { path, member }));
    }
    if let Some(&known) = splits.iter().find(|name| archives.contains(name.path)) {
        return known;
    }
    match splits.into_iter().find(|name| path_of(name.path).is_file()) {
        Some(name) if !path_of(label).is_file() => {
            archives.insert(name.path);
            name
        }
        _ => whole,
    }
}

/// Xcode's linker credits what it makes to labels such as `objc-stubs-file`.
fn is_made_by_linker(label: &[u8]) -> bool {
    label == b"linker synthesized" || label.ends_with(b"-file") && !label.contains(&b'/')
}

/// What lld and ld64 call an LTO object that they do not keep.
fn is_unnamed_lto_object(label: &[u8]) -> bool {
    matches!(label, b"/tmp/lto.tmp" | b"/tmp/lto.o" | b"lto.o")
}

/// For each label, the units that it could mean; `None` if it means nothing that can be found.
///
/// The map has the last word on what was loaded, so a file that the search missed is scanned now.
fn candidates<'i, 'a>(map: &Map, universe: &Universe<'i, 'a>) -> Result<Vec<Option<Vec<&'i Unit<'a>>>>, Error> {
    let mut archives = HashSet::default();
    let names: Vec<Name> = map.labels.iter().map(|label| split(label, &mut archives)).collect();
    let paths: Vec<&[u8]> = names.iter().map(|name| name.path).collect::<BTreeSet<_>>().into_iter().collect();
    let files = universe.inputs.open(&paths.iter().map(|path| path_of(path)).collect::<Vec<_>>())?;
    let mut by_name: HashMap<Name, Vec<&Unit>> = HashMap::default();
    for (&path, units) in paths.iter().zip(files) {
        for unit in units.into_iter().flatten() {
            by_name.entry(Name { path, member: unit.member.name }).or_default().push(unit);
        }
    }
    let mut members: HashMap<&[u8], Vec<&Unit>> = HashMap::default();
    for unit in universe.units.iter().filter(|_| archives.is_empty()) {
        if let Some(name) = unit.member.name {
            members.entry(name).or_default().push(unit);
        }
    }
    let of_name = |name: &Name| match (by_name.get(name), members.get(name.path)) {
        // A file of a member's name may lie in the current folder without being an input.
        (files, Some(members)) => {
            let inputs = files.into_iter().flatten().filter(|unit| universe.units.contains(unit));
            Some(inputs.chain(members).copied().collect())
        }
        (Some(units), None) => Some(units.clone()),
        // A text stub holds several libraries, which lld writes like members.
        (None, None) => {
            by_name.get(&Name { member: None, ..*name }).filter(|file| file[0].cpu.is_none()).map(|_| Vec::new())
        }
    };
    Ok(names.iter().map(of_name).collect())
}

/// How many of `names` a unit defines.
fn count_defined(unit: &Unit, names: &HashSet<&[u8]>) -> usize {
    /// Each one means a search of the whole file.
    const TRIED_IN_BITCODE: usize = 64;
    if unit.is_bitcode() {
        let mut sorted: Vec<_> = names.iter().collect();
        sorted.sort_unstable();
        let is_named = |name: &&&&[u8]| memmem::find(unit.member.bytes, name).is_some();
        return sorted.iter().take(TRIED_IN_BITCODE).filter(is_named).count();
    }
    symbols_of(unit).filter(|symbol| symbol.section().is_some() && names.contains(symbol.name())).count()
}

/// Cuts each list of several, of which one may have probes, down to the one that defines what the map credits to it.
fn choose_members(map: &Map, candidates: &mut [Option<Vec<&Unit>>]) {
    let matters =
        |units: &Vec<&Unit>| units.len() > 1 && units.iter().any(|unit| unit.has_probes() || unit.probes.is_err());
    let is_doubtful: Vec<bool> = candidates.iter().map(|units| units.as_ref().is_some_and(matters)).collect();
    if !is_doubtful.contains(&true) {
        return;
    }
    let mut credited: HashMap<FileNumber, HashSet<&[u8]>> = HashMap::default();
    for entry in map.collect(map.all(), |entry| (is_doubtful.get(entry.file.0) == Some(&true)).then_some(entry)) {
        credited.entry(entry.file).or_default().insert(entry.name);
    }
    let mut chosen = UnitList::default();
    for (number, units) in candidates.iter_mut().enumerate().filter(|&(number, _)| is_doubtful[number]) {
        let Some(units) = units else { continue };
        let names = credited.entry(FileNumber(number)).or_default();
        // Of equals, this takes the first.
        let best = units.iter().copied().rev().max_by_key(|unit| (count_defined(unit, names), !chosen.contains(unit)));
        *units = Vec::from_iter(best);
        if let Some(unit) = best {
            chosen.add(unit);
        }
    }
}

/// Fixes the objects of the ledger: those on the command line, the loaded members, and `of_lto`.
pub(super) fn resolve<'i, 'a>(
    map: &Map,
    universe: &mut Universe<'i, 'a>,
    of_lto: &[&'i Unit<'a>],
) -> Result<Loaded<'i, 'a>, Error> {
    let mut candidates = candidates(map, universe)?;
    choose_members(map, &mut candidates);
    let lto_positions: HashMap<usize, u32> = of_lto.iter().map(|unit| unit.identity()).zip(0..).collect();

    let mut loaded = Loaded { owners: Vec::new(), units: Vec::new(), first_of_lto: ObjectId(0), has_unexpected: false };
    let mut listed = UnitList::default();
    let mut listed_of_lto = Vec::new();
    for (number, (label, units)) in map.labels.iter().zip(candidates).enumerate() {
        let owner = match units.as_deref() {
            _ if number == 0 => Owner::Lto { has_probes: false },
            Some([unit]) if let Some(&position) = lto_positions.get(&unit.identity()) => {
                listed_of_lto.push((number, position));
                Owner::Other
            }
            _ if is_unnamed_lto_object(label) && of_lto.is_empty() => Owner::Lto { has_probes: false },
            Some(&[unit]) if unit.probes.clone()?.any() => {
                listed.add(unit);
                loaded.has_unexpected |= universe.expected.add(unit) && (unit.has_dtrace() || unit.is_bitcode());
                if unit.is_bitcode() {
                    Owner::Lto { has_probes: true }
                } else {
                    loaded.units.push(unit);
                    Owner::Object(ObjectId(loaded.units.len() as u32 - 1))
                }
            }
            Some(units) if units.iter().any(|unit| unit.is_bitcode()) => Owner::Lto { has_probes: false },
            Some(units) if units.iter().any(|unit| unit.cpu.is_some()) => Owner::Plain(units.to_vec()),
            Some(_) => Owner::Other,
            None if is_made_by_linker(label) => Owner::Other,
            None => Owner::Unknown,
        };
        loaded.owners.push(owner);
    }

    // lld leaves out an object whose symbols have all lost.
    let is_left_out = |unit: &&Unit| unit.has_probes() && !unit.is_bitcode() && !listed.contains(unit);
    loaded.units.extend(universe.direct.iter().filter(is_left_out));
    loaded.first_of_lto = ObjectId(loaded.units.len() as u32);
    loaded.units.extend(of_lto);
    for (number, position) in listed_of_lto {
        loaded.owners[number] = Owner::Object(ObjectId(loaded.first_of_lto.0 + position));
    }
    Ok(loaded)
}
