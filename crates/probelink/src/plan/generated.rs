//! The names and sizes of the sections that the pass adds.

use foldhash::HashMap;
use probelink_comdat::Alignment;
use probelink_formats::macho::{CODE_FLAGS, S_DTRACE_DOF};

use crate::plan::thunks;

/// The name of the section of thunks.
pub const THUNK_SECTION: &str = "__probe_thunks";

/// A position in [`Plan::generated`](crate::Plan::generated).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GeneratedIndex(pub usize);

/// What a generated section holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum GeneratedKind {
    /// Code, which must be within branch range of the sites.
    Thunks,
    /// A DOF of this provider.
    Dof(String),
}

/// A section that the pass adds to `__TEXT`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GeneratedSection {
    /// Its name, of at most 16 bytes.
    pub name: String,
    /// What it holds.
    pub kind: GeneratedKind,
    /// Its size.
    pub size: u64,
}

impl GeneratedSection {
    /// Its Mach-O type and attributes.
    pub fn flags(&self) -> u32 {
        if self.kind == GeneratedKind::Thunks { CODE_FLAGS } else { S_DTRACE_DOF }
    }

    /// Its alignment.
    pub fn alignment(&self) -> Alignment {
        Alignment::from_bytes(if self.kind == GeneratedKind::Thunks { thunks::ALIGNMENT as u64 } else { 1 })
            .unwrap_or_default()
    }
}

/// The thunks, if there are any, and then the DOFs.
pub(super) fn sections<'p>(thunk_size: u64, dofs: impl Iterator<Item = (&'p str, u64)>) -> Vec<GeneratedSection> {
    let thunks = GeneratedSection { name: THUNK_SECTION.to_owned(), kind: GeneratedKind::Thunks, size: thunk_size };
    let mut uses: HashMap<&str, usize> = HashMap::default();
    let dofs = dofs.enumerate().map(|(index, (provider, size))| {
        // Like Apple: nine bytes of the provider, and one more character when that is taken.
        let stem = &provider[..provider.len().min(9)];
        let name = match *uses.entry(stem).and_modify(|count| *count += 1).or_insert(0) {
            0 => format!("__dof_{stem}"),
            count @ 1..=75 => format!("__dof_{stem:.<9}{}", char::from(b'0' - 1 + count as u8)),
            _ => format!("__dof_{index}"),
        };
        GeneratedSection { name, kind: GeneratedKind::Dof(provider.to_owned()), size }
    });
    (thunk_size > 0).then_some(thunks).into_iter().chain(dofs).collect()
}
