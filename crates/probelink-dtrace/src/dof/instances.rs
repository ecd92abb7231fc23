//! A probe's sites, grouped by the name of their function.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use crate::dof::site::Place;
use crate::names::MAX_STRING;
use crate::symbol::SiteKind;

/// A position in [`Functions::names`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct NameIndex(pub u32);

/// The function around a site.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub name: NameIndex,
    /// Whether its symbol is longer than that name.
    is_cut: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Site {
    pub name: NameIndex,
    is_cut: bool,
    pub place: Place,
    pub kind: SiteKind,
}

impl Site {
    pub fn new(function: Function, place: Place, kind: SiteKind) -> Self {
        Self { name: function.name, is_cut: function.is_cut, place, kind }
    }
}

/// An entry of the table of names. With the hash in it, the table can grow without a look at any name.
struct Hashed {
    hash: u32,
    index: NameIndex,
}

/// The table takes some bits from each end of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The names of functions as a DOF stores them, each once.
#[derive(Default)]
pub(super) struct Functions<'a> {
    pub names: Vec<&'a [u8]>,
    by_name: HashTable<Hashed>,
    hasher: foldhash::fast::RandomState,
    /// The last symbol that was added, which the next site mostly has too.
    last: Option<(&'a [u8], Function)>,
}

impl<'a> Functions<'a> {
    #[inline]
    pub fn add(&mut self, symbol: &'a [u8]) -> Function {
        match self.last {
            Some((last, function)) if std::ptr::eq(last, symbol) => function,
            _ => self.look_up(symbol),
        }
    }

    fn look_up(&mut self, symbol: &'a [u8]) -> Function {
        let whole = symbol.strip_prefix(b"_").unwrap_or(symbol);
        let name = &whole[..whole.len().min(MAX_STRING)];
        let hash = self.hasher.hash_one(name) as u32;
        let is_it = |entry: &Hashed| entry.hash == hash && self.names[entry.index.0 as usize] == name;
        let entry = self.by_name.entry(widened(hash), is_it, |entry| widened(entry.hash));
        let index = entry.or_insert(Hashed { hash, index: NameIndex(self.names.len() as u32) }).get().index;
        if index.0 as usize == self.names.len() {
            self.names.push(name);
        }
        let function = Function { name: index, is_cut: whole.len() > MAX_STRING };
        self.last = Some((symbol, function));
        function
    }
}

/// A site, and the number of its *instance*: the sites of one probe in functions of one name.
#[derive(Clone, Copy)]
pub(super) struct Numbered {
    instance: u32,
    pub site: Site,
}

/// Finds the instances of one probe after another, in the same memory.
pub(super) struct Grouper {
    /// For each name, its newest instance in the current probe.
    newest: Vec<Option<u32>>,
    numbered: Vec<Numbered>,
}

impl Grouper {
    pub fn new(functions: &Functions) -> Self {
        Self { newest: vec![None; functions.names.len()], numbered: Vec::new() }
    }

    /// The instances, newest first. Each has its probe sites and then its is-enabled sites.
    pub fn instances(&mut self, sites: &[Site]) -> impl Iterator<Item = &[Numbered]> {
        for earlier in self.numbered.drain(..) {
            self.newest[earlier.site.name.0 as usize] = None;
        }
        let mut count = 0;
        for &site in sites {
            let newest = &mut self.newest[site.name.0 as usize];
            // Apple compares whole names with stored ones, newest first. So a name that was cut never finds an
            // instance, and a name that equals what is left of it finds the last that it made.
            let instance = match *newest {
                Some(instance) if !site.is_cut => instance,
                _ => {
                    count += 1;
                    *newest.insert(count)
                }
            };
            self.numbered.push(Numbered { instance, site });
        }
        self.numbered.sort_by_key(|numbered| (numbered.instance, numbered.site.kind));
        self.numbered.chunk_by(|a, b| a.instance == b.instance).rev()
    }
}
