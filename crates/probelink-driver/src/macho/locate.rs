//! From a map to the address of each live function that has probes.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use probelink::{Address, Binding, Object, ObjectId, PieceId, PieceIndex, Site};
use probelink_files::{At, path_of};
use probelink_formats::FileKind;
use probelink_formats::macho::MachO;

use super::map::{Entry, Map};
use super::matcher::{Matcher, Scope};
use crate::Error;
use crate::inputs::Inputs;

const S_SYMBOL_STUBS: u32 = 8;

/// A piece of a loaded object, in the image.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Found {
    pub piece: PieceId,
    pub address: Address,
    /// What the linker says that it takes there.
    pub size: u64,
}

#[derive(Default)]
pub(crate) struct Located {
    /// The unit of each loaded object with probes, in link order.
    pub units: Vec<usize>,
    /// By address. A piece comes once for each of its names.
    pub found: Vec<Found>,
    pub warnings: Vec<String>,
    /// Where the section of `Linker::extend` landed.
    pub extra_section: Address,
}

/// Of the pieces at one address, the linker kept the one to which it gives a size, and folded the others into it.
pub(super) fn kept_pieces<'f>(objects: &[&Object], found: &'f [Found]) -> impl Iterator<Item = (PieceId, &'f [Found])> {
    found.chunk_by(|a, b| a.address == b.address).filter_map(|same_address| {
        let Found { piece, size, .. } = *same_address.iter().rev().max_by_key(|found| found.size)?;
        let own = objects[piece.object.0 as usize].pieces().get(piece.piece.0 as usize);
        // `--icf=safe_thunks` leaves one branch where a folded function's address matters.
        let is_thunk = size == 4 && own.is_some_and(|own| own.size > 4);
        (!is_thunk).then_some((piece, same_address))
    })
}

/// Whether the linker left its no-op at `site`, in a function at `function`. It writes that over the branch's last bytes.
pub(super) fn holds_no_op(image: &MachO, object: &Object, site: &Site, function: Address) -> bool {
    let code = image.code_at(function + site.branch.start).and_then(|(_, code)| code.get(..site.branch.code.len()));
    code.zip(object.handler())
        .is_some_and(|(code, handler)| code.ends_with(&handler.no_op(site.branch.mode, site.symbol.kind())))
}

/// What a file of the map stands for.
#[derive(Clone, PartialEq, Eq)]
enum Source {
    /// It has no probes.
    Other,
    /// Its code is in the objects that LTO made.
    Bitcode,
    /// One of these units, which have one name.
    Units(Vec<usize>),
}

/// The archive and the member in `path(member)`. Both may hold parentheses themselves.
fn split_member<'m>(label: &'m [u8], archives: &mut HashSet<&'m [u8]>) -> (&'m [u8], Option<&'m [u8]>) {
    let splits = || {
        let inner = label.strip_suffix(b")").unwrap_or_default();
        memchr::memchr_iter(b'(', inner)
            .map(move |at| (&inner[..at], inner[at + 1..].rsplit(|&byte| byte == b'/').next()))
    };
    let known = splits().find(|split| archives.contains(split.0));
    let split = known.or_else(|| splits().find(|split| !path_of(label).is_file() && path_of(split.0).is_file()));
    split.inspect(|split| _ = archives.insert(split.0)).unwrap_or((label, None))
}

/// The map has the last word on what was loaded, so a file that the search missed is scanned now.
fn sources(map: &Map, inputs: &mut Inputs) -> Result<Vec<Source>, Error> {
    let mut archives = HashSet::default();
    let names: Vec<_> = map.files.iter().map(|label| split_member(label, &mut archives)).collect();
    let paths: Vec<&[u8]> =
        names.iter().map(|name| name.0).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let ranges = inputs.open(&paths.iter().map(|path| path_of(path)).collect::<Vec<_>>())?;
    let mut by_name: HashMap<_, Vec<usize>> = HashMap::default();
    for (path, range) in paths.into_iter().zip(ranges) {
        range.for_each(|unit| by_name.entry((path, inputs.units[unit].member.name)).or_default().push(unit));
    }
    let source = |name| {
        let units = by_name.get(&name).map_or(&[][..], Vec::as_slice);
        let all = || units.iter().map(|&unit| &inputs.units[unit]);
        if all().any(|unit| unit.has_native_probes() || unit.probes.is_err()) {
            Source::Units(units.to_vec())
        } else if all().any(|unit| unit.kind == FileKind::Bitcode) {
            Source::Bitcode
        } else {
            Source::Other
        }
    };
    Ok(names.into_iter().map(source).collect())
}

/// Among members of one name, the one that defines most of what the map credits to it, and else the first unused one.
fn choose_member(inputs: &Inputs, units: &[usize], entries: &[Entry], used: &HashSet<usize>) -> usize {
    let names: HashSet<&[u8]> = entries.iter().map(|entry| entry.name).collect();
    let score = |unit: usize| {
        let defined = inputs.units[unit].object().map_or(&[][..], Object::definitions);
        (!used.contains(&unit), defined.iter().filter(|definition| names.contains(definition.name)).count())
    };
    units.iter().copied().rev().max_by_key(|&unit| score(unit)).unwrap_or_default()
}

/// The objects that LTO left at `path`, a file or a folder, that the map does not list.
/// A map leaves out an object that owns no local symbol, even if it lists the others.
fn unlisted_lto_objects(map: &Map, path: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    if path.is_file() {
        paths.push(path.to_owned());
    } else if path.exists() {
        for entry in path.read_dir().at(path)? {
            paths.push(entry.at(path)?.path());
        }
    }
    paths.retain(|path| !map.files.iter().any(|file| path_of(file) == path));
    paths.sort();
    Ok(paths)
}

pub(super) fn by_map<'m>(
    map: &Map<'m>,
    image: &MachO,
    inputs: &mut Inputs,
    lto_path: &Path,
    stripped_dead: bool,
) -> Result<Located, Error> {
    let _span = tracing::debug_span!("locate").entered();
    let sources = sources(map, inputs)?;
    let has_bitcode = sources.contains(&Source::Bitcode);
    let unlisted = if has_bitcode { inputs.open(&unlisted_lto_objects(map, lto_path)?)? } else { Vec::new() };
    inputs.read(|_| true);

    // Stubs and pointers repeat a function's name, so only entries in real code count.
    let is_code = |section: &&probelink_formats::macho::Section| section.is_code() && section.kind() != S_SYMBOL_STUBS;
    let code: Vec<Range<Address>> =
        image.sections().iter().filter(is_code).map(|s| s.address..s.address + probelink::Offset(s.size)).collect();
    let end = code.iter().map(|range| range.end).max().unwrap_or_default();
    let in_code = |entry: &Entry| code.iter().any(|range| range.contains(&entry.address));

    let is_ambiguous = |source: &Source| matches!(source, Source::Units(units) if units.len() > 1);
    let mut credited: HashMap<usize, Vec<Entry>> = HashMap::default();
    if sources.iter().any(is_ambiguous) {
        for entry in map
            .parts(end)
            .into_iter()
            .flatten()
            .filter(in_code)
            .filter(|entry| sources.get(entry.file).is_some_and(is_ambiguous))
        {
            credited.entry(entry.file).or_default().push(entry);
        }
    }
    let (mut located, mut used, mut from_lto) = (Located::default(), HashSet::default(), HashSet::default());
    let mut object_of_file = vec![None; sources.len()];
    for (file, source) in sources.iter().enumerate() {
        let Source::Units(units) = source else { continue };
        let unit = if let [only] = units[..] {
            only
        } else {
            choose_member(inputs, units, credited.get(&file).map_or(&[], Vec::as_slice), &used)
        };
        used.insert(unit);
        if inputs.units[unit].probes.clone()?.any() && inputs.units[unit].kind != FileKind::Bitcode {
            object_of_file[file] = Some(ObjectId(located.units.len() as u32));
            from_lto
                .extend(path_of(map.files[file]).starts_with(lto_path).then_some(ObjectId(located.units.len() as u32)));
            located.units.push(unit);
        }
    }
    for unit in unlisted.into_iter().flatten() {
        if inputs.units[unit].has_native_probes()
            && inputs.units[unit].cpu.is_some_and(|cpu| cpu.same_family(image.cpu()))
        {
            from_lto.insert(ObjectId(located.units.len() as u32));
            located.units.push(unit);
        }
    }

    let objects = located.units.iter().map(|&unit| inputs.units[unit].object()).collect::<Result<Vec<_>, _>>()?;
    let names = located.units.iter().map(|&unit| inputs.units[unit].names()).collect();
    let scope_of = |entry: &Entry| match (object_of_file.get(entry.file).copied().flatten(), sources.get(entry.file)) {
        (Some(object), _) => Some(Scope::Object(object)),
        // ld64 credits some of LTO's functions to no file at all.
        (None, source) => (has_bitcode && (entry.file == 0 || source == Some(&Source::Bitcode))).then_some(Scope::Lto),
    };
    let scoped = |entry: Entry<'m>| Some((scope_of(&entry).filter(|_| in_code(&entry))?, entry));
    let parts = map.parts(end).into_iter().map(|part| part.filter_map(scoped)).collect();
    located.found = Matcher::new(&objects, names, &from_lto, image).run(parts)?;
    if !stripped_dead {
        check_nothing_is_missing(&objects, &from_lto, &located.found)?;
    }
    Ok(located)
}

/// Without dead stripping, only a weak function can be absent. Any other would be a probe lost in silence.
fn check_nothing_is_missing(objects: &[&Object], from_lto: &HashSet<ObjectId>, found: &[Found]) -> Result<(), Error> {
    let mut explained = probelink::comdat::PerPiece::new(objects, false);
    found.iter().for_each(|found| explained[found.piece] = true);
    for (id, object) in (0..).map(ObjectId).zip(objects).filter(|(id, _)| !from_lto.contains(id)) {
        let weak = object.definitions().iter().filter(|definition| definition.binding == Binding::Weak);
        weak.map(|definition| definition.piece).for_each(|piece: PieceIndex| explained[id.piece(piece)] = true);
        if let Some(site) = object.sites().iter().find(|site| !explained[id.piece(site.piece)]) {
            let function = site.function.escape_ascii();
            return Err(Error::Mismatch(format!(
                "{}: {function} has probes and is not in the linker's map",
                object.name()
            )));
        }
    }
    Ok(())
}
