//! What tells one SystemTap note from another, and what the evidence says of one.

use probelink::Address;
use probelink_formats::stapsdt::Note;

use crate::ledger::State;

/// What a note says, apart from its addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Probe<'n> {
    provider: &'n [u8],
    probe: &'n [u8],
    arguments: &'n [u8],
}

impl Probe<'_> {
    /// As tracers spell it.
    pub fn name(&self) -> String {
        format!("{}:{}", self.provider.escape_ascii(), self.probe.escape_ascii())
    }
}

/// What tells one site from all others. In an object, its address is its offset in its section.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity<'n> {
    pub address: Address,
    pub probe: Probe<'n>,
}

impl<'n> Identity<'n> {
    pub fn of(note: &Note<'n>) -> Self {
        let probe = Probe { provider: note.provider, probe: note.probe, arguments: note.arguments };
        Self { address: note.site, probe }
    }
}

/// What the evidence says of a note, before it is compared with the others.
#[derive(Clone, Copy)]
pub(super) struct Finding {
    pub state: State,
    /// If not, its site may be that of a function into which its own was folded.
    pub is_at_own_site: bool,
}

impl Finding {
    pub const OWN_SITE: Self = Self { state: State::Live(None), is_at_own_site: true };
    pub const SOME_SITE: Self = Self { state: State::Live(None), is_at_own_site: false };
    pub const STRIPPED: Self = Self { state: State::Stripped, is_at_own_site: false };
    pub const UNPROVEN: Self = Self { state: State::Unproven { is_in_image: true }, is_at_own_site: false };
}
