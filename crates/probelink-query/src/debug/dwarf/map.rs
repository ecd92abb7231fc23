//! A Mach-O debug map: without a dSYM, the DWARF stays in the objects, and the image's symbol table points at them.
//!
//! An `N_OSO` entry names an object and its time stamp. The entries after it give the address of each of its functions
//! and variables in the image, and the object's own symbol of that name gives the address that its DWARF speaks of.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use probelink::{Address, Offset};
use probelink_files::{Member, directory_of, path_of};
use probelink_formats::macho::{Cpu, MachO};

use crate::debug::dwarf::module::Module;
use crate::debug::dwarf::split::SplitPlaces;
use crate::debug::source::{File, Source};
use crate::error::{Cause, Fallible};
use crate::model::{Frame, Local, Location, Row, Unit};
use crate::store::{Store, slice_for};

const N_GSYM: u8 = 0x20;
const N_FUN: u8 = 0x24;
const N_STSYM: u8 = 0x26;
const N_OSO: u8 = 0x66;

struct Loaded<'a> {
    module: Module<'a>,
    addresses: HashMap<&'a [u8], Address>,
}

struct MappedObject<'a> {
    /// `path` or `path(member)`.
    label: &'a [u8],
    /// Zero if the linker left it out.
    time: u64,
    /// Tells apart members of one name.
    first_function: &'a [u8],
    loaded: OnceLock<Fallible<Loaded<'a>>>,
}

struct Entry<'a> {
    address: Address,
    size: u64,
    name: &'a [u8],
    object: usize,
}

pub(crate) struct DebugMap<'a> {
    store: &'a Store,
    cpu: Cpu,
    image: PathBuf,
    objects: Vec<MappedObject<'a>>,
    /// By address.
    entries: Vec<Entry<'a>>,
    files: Mutex<HashMap<PathBuf, Vec<Member<'a>>>>,
}

impl<'a> DebugMap<'a> {
    pub fn new(image: &MachO<'a>, path: &Path, store: &'a Store) -> Option<Self> {
        let (mut objects, mut entries, mut globals) =
            (Vec::<MappedObject>::new(), Vec::<Entry>::new(), HashMap::default());
        for symbol in image.symbols() {
            let Some(kind) = symbol.stab() else { continue };
            let (name, address) = (symbol.name(), symbol.address);
            match (kind, objects.len().checked_sub(1)) {
                (N_OSO, _) => objects.push(MappedObject {
                    label: name,
                    time: address.0,
                    first_function: &[],
                    loaded: OnceLock::new(),
                }),
                // A second entry, with no name, holds the size.
                (N_FUN, _) if name.is_empty() => {
                    entries.last_mut().into_iter().for_each(|entry| entry.size = address.0)
                }
                (N_FUN | N_STSYM, Some(object)) => {
                    if kind == N_FUN && objects[object].first_function.is_empty() {
                        objects[object].first_function = name;
                    }
                    entries.push(Entry { address, size: 1, name, object });
                }
                (N_GSYM, Some(object)) => _ = globals.insert(name, object),
                _ => {}
            }
        }
        for symbol in image.symbols().filter(|symbol| symbol.section().is_some()) {
            entries.extend(globals.remove(symbol.name()).map(|object| Entry {
                address: symbol.address,
                size: 1,
                name: symbol.name(),
                object,
            }));
        }
        entries.sort_by_key(|entry| (entry.address, entry.size));
        let map = Self { store, cpu: image.cpu(), image: path.to_owned(), objects, entries, files: Mutex::default() };
        Some(map).filter(|map| !map.objects.is_empty())
    }

    /// The members of a file that are called `name`. A path made relative by `-oso_prefix` may be from the image's directory.
    fn open(&self, path: &Path, name: Option<&[u8]>) -> Fallible<Vec<Member<'a>>> {
        let path = if path.exists() { path.to_owned() } else { directory_of(&self.image).join(path) };
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        if !files.contains_key(&path) {
            let bytes = slice_for(self.store.files.map(&path)?, Some(self.cpu))?;
            let mut members = self.store.files.members(&path, bytes)?;
            let modified = path.metadata().and_then(|found| found.modified()).unwrap_or(UNIX_EPOCH);
            let time = modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
            members.iter_mut().filter(|member| member.name.is_none()).for_each(|member| member.date = time);
            files.insert(path.clone(), members);
        }
        Ok(files[&path].iter().filter(|member| member.name == name).cloned().collect())
    }

    fn load(&self, object: &MappedObject) -> Fallible<Loaded<'a>> {
        let inner = object.label.strip_suffix(b")").filter(|_| !path_of(object.label).exists());
        let split = inner.and_then(|inner| Some(inner.split_at(inner.iter().rposition(|&byte| byte == b'(')?)));
        let (path, name) =
            split.map_or((object.label, None), |(path, name)| (path, name[1..].rsplit(|&byte| byte == b'/').next()));
        let mut members = self.open(path_of(path), name)?;
        members.retain(|member| object.time == 0 || member.date == 0 || member.date == object.time);
        for member in members {
            let symbols = MachO::parse(member.bytes)?.symbols().filter(|symbol| symbol.section().is_some());
            let addresses: HashMap<_, _> = symbols.map(|symbol| (symbol.name(), symbol.address)).collect();
            if (object.first_function.is_empty() || addresses.contains_key(object.first_function))
                && let Some(module) =
                    Module::load(&object::File::parse(member.bytes)?, self.store, SplitPlaces::default())?
            {
                return Ok(Loaded { module, addresses });
            }
        }
        Err(Cause(format!("{} has changed since the link", path_of(object.label).display())))
    }

    fn loaded(&self, object: usize) -> Option<&Loaded<'a>> {
        self.objects[object].loaded.get_or_init(|| self.load(&self.objects[object])).as_ref().ok()
    }

    fn modules(&self) -> impl Iterator<Item = &Module<'a>> {
        (0..self.objects.len()).filter_map(|object| Some(&self.loaded(object)?.module))
    }

    /// The module of an entry, and the entry's address there.
    fn origin(&self, entry: &Entry) -> Option<(&Module<'a>, Address)> {
        let loaded = self.loaded(entry.object)?;
        Some((&loaded.module, *loaded.addresses.get(entry.name)?))
    }

    fn first_at_or_before(&self, address: Address) -> usize {
        self.entries.partition_point(|entry| entry.address <= address).saturating_sub(1)
    }

    fn translate(&self, address: Address) -> Option<(&Module<'a>, Address)> {
        let entry = self.entries.get(self.first_at_or_before(address))?;
        let offset = address.0.checked_sub(entry.address.0).filter(|&offset| offset < entry.size)?;
        self.origin(entry).map(|(module, start)| (module, start + Offset(offset)))
    }
}

impl<'a> Source<'a> for DebugMap<'a> {
    fn scopes(&self, address: Address) -> Fallible<Vec<usize>> {
        self.translate(address).map_or(Ok(Vec::new()), |(module, address)| module.scopes(address))
    }

    fn variable(&self, address: Address) -> Fallible<Option<Location>> {
        self.translate(address).map_or(Ok(None), |(module, address)| module.variable(address))
    }

    fn locals(&self, address: Address) -> Fallible<Vec<Local>> {
        self.translate(address).map_or(Ok(Vec::new()), |(module, address)| module.locals(address))
    }

    fn files(&self) -> Fallible<Vec<File>> {
        Ok(self.modules().map(Module::files).collect::<Fallible<Vec<_>>>()?.concat())
    }

    fn units(&self) -> Fallible<Vec<Unit>> {
        Ok(self.modules().map(Module::units).collect::<Fallible<Vec<_>>>()?.concat())
    }

    fn warnings(&self) -> Vec<String> {
        let causes = self.objects.iter().filter_map(|object| object.loaded.get()?.as_ref().err());
        causes.map(|cause| format!("an object in the debug map is not used: {}", cause.0)).collect()
    }

    fn frames(&self, address: Address, detailed: bool) -> Fallible<Vec<Frame>> {
        let Some((module, local)) = self.translate(address) else { return Ok(Vec::new()) };
        let mut frames = module.frames(local, detailed)?;
        // The object's line table also covers the padding after a function, and a dSYM's does not.
        if matches!(&frames[..], [only] if only.function.is_none()) && module.scopes(local)?.is_empty() {
            frames.clear();
        }
        for start in frames.iter_mut().filter_map(|frame| frame.declaration.address.as_mut()) {
            *start = Address(start.0.wrapping_add_signed(address.distance_from(local)));
        }
        Ok(frames)
    }

    fn rows(&self, range: Range<Address>) -> Fallible<Vec<Row>> {
        let mut rows = Vec::new();
        let entries = &self.entries[self.first_at_or_before(range.start)..];
        for aliases in
            entries.chunk_by(|a, b| a.address == b.address).take_while(|aliases| aliases[0].address < range.end)
        {
            let entry = &aliases[aliases.len() - 1];
            let Some((module, start)) = self.origin(entry) else { continue };
            for row in module.rows(start..start + Offset(entry.size))? {
                let (from, to) = (
                    row.address.0.saturating_sub(start.0),
                    (row.address.0.saturating_add(row.size) - start.0).min(entry.size),
                );
                let (address, end) = (entry.address + Offset(from), entry.address + Offset(to));
                if address < range.end && end > range.start {
                    rows.push(Row { address, size: to - from, ..row });
                }
            }
        }
        Ok(rows)
    }
}
