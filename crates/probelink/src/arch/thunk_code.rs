//! A run of thunks, back to back.

use probelink_comdat::{Alignment, Offset};
use probelink_dtrace::SiteKind;
use probelink_formats::macho::{NewSection, NewSymbol};

use crate::arch::handler::{ArchHandler, Flow, Mode};

/// A section of named thunks, for an object in which sites branch to them by relocations.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct NamedThunks {
    code: Vec<u8>,
    symbols: Vec<NewSymbol>,
}

impl NamedThunks {
    /// Appends the thunk for a branch of this kind.
    pub fn add(&mut self, name: &str, handler: &dyn ArchHandler, mode: Mode, flow: Flow, kind: SiteKind) {
        let offset = Offset(self.code.len() as u64);
        self.symbols.push(NewSymbol { name: name.into(), offset, thumb: mode == Mode::Alternate });
        self.code.extend(handler.thunk(mode, flow, kind).code);
    }

    /// The section, unless it is empty.
    pub fn into_section(self, name: &str, flags: u32) -> Option<NewSection> {
        let Self { code, symbols } = self;
        let alignment = Alignment::from_bytes(4)?;
        let size = code.len() as u64;
        (size > 0).then(|| NewSection { name: name.to_owned(), flags, alignment, contents: code, size, symbols })
    }
}
