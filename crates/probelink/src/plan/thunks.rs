//! The section of thunks: one for each site that is no plain call.
//!
//! A thunk is padded to a multiple of 16 bytes. Its last four hold the distance from them back to the branch that
//! enters it, through which a debugger's question about the site finds the source line.

use probelink_comdat::{Address, Offset};
use probelink_dtrace::dof::Anchor;

use crate::arch::{ArchHandler, Flow, Thunk};
use crate::object::Site;
use crate::plan::live::LiveSites;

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

/// The thunk of one site.
pub(super) struct Entry {
    /// The run that the site has to itself.
    pub anchor: Anchor,
    /// Where it starts in the section.
    pub start: Offset,
    thunk: Thunk,
}

impl Entry {
    /// Where its no-op is in the section.
    pub fn no_op(&self) -> Offset {
        Offset(self.start.0 + self.thunk.site.0)
    }

    /// Appends it to the section at `address`. The branch that enters it is at `origin`.
    pub fn write(&self, section: &mut Vec<u8>, address: Address, origin: Address) {
        section.extend_from_slice(&self.thunk.code);
        section.resize(self.start.0 as usize + padded_size(&self.thunk) - ORIGIN_SIZE, 0);
        let distance = origin.distance_from(address + Offset(section.len() as u64));
        section.extend((distance as i32).to_le_bytes());
    }
}

#[derive(Default)]
pub(super) struct Thunks {
    /// In the order of their sites.
    pub entries: Vec<Entry>,
    pub size: u64,
}

impl Thunks {
    pub fn new(sites: &LiveSites) -> Self {
        let mut thunks = Self::default();
        for (anchor, run) in sites.anchors() {
            if run.needs_thunk
                && let Some(thunk) = thunk_for(run.handler, &run.sites[0])
            {
                let start = Offset(thunks.size);
                thunks.size += padded_size(&thunk) as u64;
                thunks.entries.push(Entry { anchor, start, thunk });
            }
        }
        thunks
    }

    /// Among the entries. None for plain calls.
    pub fn position_of(&self, anchor: Anchor) -> Option<usize> {
        self.entries.binary_search_by_key(&anchor, |entry| entry.anchor).ok()
    }
}
