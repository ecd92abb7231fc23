//! A probe's sites, grouped by the name of their function.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use crate::SiteKind;
use crate::names::MAX_STRING;

pub(super) struct Site<'a> {
    /// Its function's symbol.
    pub function: &'a [u8],
    /// Its position among all sites of the provider.
    pub index: u32,
    pub kind: SiteKind,
}

/// Sites linked through one shared list, which spares an allocation for each function.
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    first: u32,
    last: u32,
    len: u32,
}

impl Chain {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Appends the site that `next` does not have yet.
    fn push(&mut self, next: &mut Vec<u32>) {
        let site = next.len() as u32;
        next.push(site);
        match self.len {
            0 => self.first = site,
            _ => next[self.last as usize] = site,
        }
        (self.last, self.len) = (site, self.len + 1);
    }

    /// Takes off the first site, and returns its position among those of the probe.
    pub fn pop(&mut self, next: &[u32]) -> usize {
        let site = self.first as usize;
        (self.first, self.len) = (next[site], self.len - 1);
        site
    }
}

/// The sites of one probe in functions of one name.
pub(super) struct Instance<'a> {
    pub function: &'a [u8],
    /// Probe sites, then is-enabled sites.
    pub chains: [Chain; 2],
}

/// The instances, oldest first, and for each site the next one in its chain.
pub(super) fn group<'a>(sites: &[Site<'a>]) -> (Vec<Instance<'a>>, Vec<u32>) {
    let (mut instances, mut next) = (Vec::<Instance>::with_capacity(sites.len()), Vec::with_capacity(sites.len()));
    // A table of indexes alone stays in the processor's cache.
    let (mut by_name, hasher) = (HashTable::with_capacity(sites.len()), foldhash::fast::RandomState::default());
    for site in sites {
        let name = site.function.strip_prefix(b"_").unwrap_or(site.function);
        let cut_name = &name[..name.len().min(MAX_STRING)];
        let stored = |&index: &u32| instances[index as usize].function;
        let entry = by_name.entry(hasher.hash_one(cut_name), |i| stored(i) == cut_name, |i| hasher.hash_one(stored(i)));
        let newest = entry.or_insert(instances.len() as u32).into_mut();
        // Apple compares whole names with stored ones, newest first. So a name that was cut never finds an instance,
        // and a name that equals what is left of it finds the last that it made.
        if name.len() > MAX_STRING {
            *newest = instances.len() as u32;
        }
        let index = *newest as usize;
        if index == instances.len() {
            instances.push(Instance { function: cut_name, chains: Default::default() });
        }
        instances[index].chains[site.kind as usize].push(&mut next);
    }
    (instances, next)
}
