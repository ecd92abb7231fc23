//! The section of thunks: one for each site that is no plain call.
//!
//! A thunk is padded to a multiple of 16 bytes. Its last four hold the distance from them back to the branch that
//! enters it, through which a debugger's question about the site finds the source line.

use probelink_comdat::{Address, Offset};

use super::LiveSite;
use crate::Site;
use crate::arch::{ArchHandler, Flow, Thunk};

pub(super) const ALIGNMENT: usize = 16;
const ORIGIN_SIZE: usize = 4;

pub(super) fn thunk_for(handler: &dyn ArchHandler, site: &Site) -> Option<Thunk> {
    (site.branch.flow != Flow::Call).then(|| handler.thunk(site.branch.mode, site.branch.flow, site.symbol.kind()))
}

pub(super) fn padded_size(thunk: &Thunk) -> usize {
    (thunk.code.len() + ORIGIN_SIZE).next_multiple_of(ALIGNMENT)
}

/// The branch that enters the thunk whose no-op is at `site`, given the image's bytes from there on.
/// It serves the built-in handlers, whose thunks all take 16 bytes.
pub fn thunk_origin(site: Address, code: &[u8]) -> Option<Address> {
    let field = (ALIGNMENT - ORIGIN_SIZE).checked_sub((site.0 % ALIGNMENT as u64) as usize)?;
    let distance = i32::from_le_bytes(*code.get(field..)?.first_chunk()?);
    Some(Address((site + Offset(field as u64)).0.wrapping_add_signed(distance.into())))
}

pub(super) struct Thunks(Vec<Thunk>);

impl Thunks {
    pub fn new(sites: &[LiveSite]) -> Self {
        Self(sites.iter().filter_map(|live| thunk_for(live.handler, live.site)).collect())
    }

    pub fn size(&self) -> u64 {
        self.0.iter().map(padded_size).sum::<usize>() as u64
    }

    pub fn placed(&self, address: Address) -> Placed<'_> {
        Placed { left: self.0.iter(), address, bytes: Vec::new() }
    }
}

/// The section being written.
pub(super) struct Placed<'t> {
    left: std::slice::Iter<'t, Thunk>,
    address: Address,
    bytes: Vec<u8>,
}

impl Placed<'_> {
    /// Writes the thunk of the next such site, which is at `origin`. Returns the addresses of its entry and its no-op.
    pub fn next(&mut self, origin: Address) -> (Address, Address) {
        let (start, entry) = (self.bytes.len(), self.address + Offset(self.bytes.len() as u64));
        let Some(thunk) = self.left.next() else { return (entry, entry) };
        self.bytes.extend_from_slice(&thunk.code);
        self.bytes.resize(start + padded_size(thunk) - ORIGIN_SIZE, 0);
        let distance = origin.distance_from(self.address + Offset(self.bytes.len() as u64));
        self.bytes.extend((distance as i32).to_le_bytes());
        (entry, entry + thunk.site)
    }

    pub fn into_bytes(self) -> Option<Vec<u8>> {
        Some(self.bytes).filter(|bytes| !bytes.is_empty())
    }
}
