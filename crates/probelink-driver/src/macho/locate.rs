//! From a map to the address of each live function that has probes.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use probelink::{Address, Binding, Object, ObjectId, PieceId, PieceIndex, Site};
use probelink_files::{At, path_of};
use probelink_formats::FileKind;
use probelink_formats::macho::MachO;

use super::map::{Entry, Map};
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
fn choose_member(inputs: &Inputs, units: &[usize], entries: &[&Entry], used: &HashSet<usize>) -> usize {
    let names: HashSet<&[u8]> = entries.iter().map(|entry| entry.name).collect();
    let score = |unit: usize| {
        let defined = inputs.units[unit].object().map_or(&[][..], Object::definitions);
        (!used.contains(&unit), defined.iter().filter(|definition| names.contains(definition.name)).count())
    };
    units.iter().copied().rev().max_by_key(|&unit| score(unit)).unwrap_or_default()
}

/// The objects that LTO left at `path`, a file or a folder, if the map does not list them.
fn unlisted_lto_objects(map: &Map, path: &Path) -> Result<Vec<PathBuf>, Error> {
    if map.files.iter().any(|file| path_of(file).starts_with(path)) || !path.exists() {
        return Ok(Vec::new());
    }
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let mut paths: Vec<PathBuf> = path.read_dir().at(path)?.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

pub(super) fn by_map(
    map: &Map,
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
    let wanted = |entry: &Entry| has_bitcode || sources.get(entry.file).is_some_and(|source| *source != Source::Other);
    let entries = map.entries().take_while(|entry| entry.address < end).filter(wanted);
    let entries: Vec<Entry> = entries.filter(|entry| code.iter().any(|range| range.contains(&entry.address))).collect();

    let mut credited: HashMap<usize, Vec<&Entry>> = HashMap::default();
    for entry in
        entries.iter().filter(|entry| matches!(sources.get(entry.file), Some(Source::Units(units)) if units.len() > 1))
    {
        credited.entry(entry.file).or_default().push(entry);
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
            object_of_file[file] = Some(ObjectId(located.units.len()));
            from_lto.extend(path_of(map.files[file]).starts_with(lto_path).then_some(ObjectId(located.units.len())));
            located.units.push(unit);
        }
    }
    for unit in unlisted.into_iter().flatten() {
        if inputs.units[unit].has_native_probes()
            && inputs.units[unit].cpu.is_some_and(|cpu| cpu.same_family(image.cpu()))
        {
            from_lto.insert(ObjectId(located.units.len()));
            located.units.push(unit);
        }
    }

    let objects = located.units.iter().map(|&unit| inputs.units[unit].object()).collect::<Result<Vec<_>, _>>()?;
    let mut matcher = Matcher::new(&objects, &from_lto, image);
    for entry in &entries {
        match (object_of_file.get(entry.file).copied().flatten(), sources.get(entry.file)) {
            (Some(object), _) => matcher.add(Some(object), entry),
            // ld64 credits some of LTO's functions to no file at all.
            (None, source) if entry.file == 0 || source == Some(&Source::Bitcode) => matcher.add(None, entry),
            _ => {}
        }
    }
    located.found = matcher.finish()?;
    if !stripped_dead {
        check_nothing_is_missing(&objects, &from_lto, &located.found)?;
    }
    Ok(located)
}

/// Matches map entries to pieces by name. A scope is one object, or `None` for all that LTO made.
struct Matcher<'m, 'a> {
    objects: &'m [&'m Object<'a>],
    image: &'m MachO<'m>,
    unique: HashMap<(Option<ObjectId>, &'m [u8]), Option<PieceId>>,
    /// Names of several static functions, as after `ld -r`: the pieces, and the entries.
    shared: HashMap<(Option<ObjectId>, &'m [u8]), (Vec<PieceId>, Vec<Entry<'m>>)>,
    found: Vec<Found>,
}

impl<'m, 'a> Matcher<'m, 'a> {
    fn new(objects: &'m [&'m Object<'a>], from_lto: &HashSet<ObjectId>, image: &'m MachO<'m>) -> Self {
        let count = objects.iter().map(|object| object.definitions().len()).sum();
        let unique = HashMap::with_capacity_and_hasher(count, Default::default());
        let mut matcher = Self { objects, image, unique, shared: HashMap::default(), found: Vec::with_capacity(count) };
        for (id, object) in (0..).map(ObjectId).zip(objects) {
            for scope in [Some(id)].into_iter().chain(from_lto.contains(&id).then_some(None)) {
                for definition in object.definitions() {
                    let (key, piece) = ((scope, definition.name), id.piece(definition.piece));
                    let only = matcher.unique.entry(key).or_insert(Some(piece));
                    if *only != Some(piece) {
                        matcher.shared.entry(key).or_default().0.extend(only.take().into_iter().chain([piece]));
                    }
                }
            }
        }
        matcher
    }

    fn add(&mut self, scope: Option<ObjectId>, entry: &Entry<'m>) {
        match self.unique.get(&(scope, entry.name)) {
            Some(&Some(piece)) => self.found.push(Found { piece, address: entry.address, size: entry.size }),
            Some(None) => self.shared.entry((scope, entry.name)).or_default().1.push(*entry),
            None => {}
        }
    }

    /// Tells functions of one name apart by their sizes and sites, and else by their order, which linkers keep.
    fn finish(mut self) -> Result<Vec<Found>, Error> {
        let mut shared: Vec<_> = self.shared.into_iter().filter(|(_, (_, entries))| !entries.is_empty()).collect();
        if shared.is_empty() {
            return Ok(self.found);
        }
        shared.sort_by_key(|entry| (std::cmp::Reverse(entry.0.0), entry.0.1));
        let mut taken: HashSet<PieceId> = self.found.iter().map(|found| found.piece).collect();
        let sites = sites_by_piece(self.objects);
        let sites_of = |piece: PieceId| sites.get(&piece).map_or(&[][..], Vec::as_slice);
        let probes = |piece| sites_of(piece).iter().map(|site| (site.symbol, site.branch.start));
        for ((_, name), (mut pieces, entries)) in shared {
            pieces.retain(|piece| !taken.contains(piece));
            pieces.reverse();
            let some_are_dead = pieces.len() > entries.len();
            for entry in entries {
                let fits = |piece: &PieceId| {
                    let object = self.objects[piece.object.0];
                    (entry.size == 0 || entry.size == object[piece.piece].size)
                        && sites_of(*piece).iter().all(|site| holds_no_op(self.image, object, site, entry.address))
                };
                // A function without sites fits wherever one with sites does, so it is the last choice.
                let best = pieces
                    .iter()
                    .rposition(|piece| !sites_of(*piece).is_empty() && fits(piece))
                    .or_else(|| pieces.iter().rposition(fits));
                let Some(piece) = best.map(|best| pieces.remove(best)) else { continue };
                let rival =
                    |other: &PieceId| !sites_of(*other).is_empty() && fits(other) && !probes(*other).eq(probes(piece));
                if some_are_dead && pieces.iter().any(rival) {
                    let (object, name) = (self.objects[piece.object.0].name(), name.escape_ascii());
                    return Err(Error::Mismatch(format!(
                        "{object}: functions named {name} differ only in their probes, and the map does not say which one is live"
                    )));
                }
                taken.insert(piece);
                self.found.push(Found { piece, address: entry.address, size: entry.size });
            }
        }
        self.found.sort_by_key(|found| found.address);
        Ok(self.found)
    }
}

pub(super) fn sites_by_piece<'o, 'a>(objects: &[&'o Object<'a>]) -> HashMap<PieceId, Vec<&'o Site<'a>>> {
    let mut sites: HashMap<PieceId, Vec<&Site>> = HashMap::default();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        object.sites().iter().for_each(|site| sites.entry(id.piece(site.piece)).or_default().push(site));
    }
    sites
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
