//! The names and sizes of the sections that the pass adds, and a bound on them for hosts that must reserve early.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink_comdat::Alignment;
use probelink_dtrace::dof::SIZE_LIMIT;
use probelink_formats::macho::{CODE_FLAGS, S_DTRACE_DOF};

use super::thunks;
use crate::Object;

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

/// Sections that together have room for the plan of any part of `objects`, without the cost of planning.
pub fn estimate<'o, 'a: 'o>(objects: impl IntoIterator<Item = &'o Object<'a>>) -> Vec<GeneratedSection> {
    // A header, eight section headers, the provider, the relocation header, padding and the longest name.
    const PER_DOF: u64 = 64 + 8 * 32 + 44 + 12 + 10 + 55;
    // A record, its relocation, and the NUL after its function.
    const PER_RECORD: u64 = 48 + 24 + 1;
    const PER_SITE: u64 = 4;
    /// Respelling can add a little to each type, as `enum` becomes `struct`.
    const PER_ARGUMENT: u64 = 2 * 8 + 1;

    // For each provider: the bytes of everything, and the most that one probe repeats in each part of a split DOF.
    let mut providers: IndexMap<&str, (u64, u64), foldhash::fast::RandomState> = IndexMap::default();
    let (mut thunk_size, mut provider_of_symbol, mut in_function) = (0, HashMap::default(), HashSet::default());
    for object in objects {
        for run in object.sites().chunk_by(|a, b| a.piece == b.piece) {
            in_function.clear();
            for site in run {
                thunk_size += object
                    .handler()
                    .and_then(|handler| thunks::thunk_for(handler, site))
                    .map_or(0, |thunk| thunks::padded_size(&thunk));
                let (provider, probe) = *provider_of_symbol.entry(site.symbol.as_str()).or_insert_with(|| {
                    let types: u64 =
                        site.symbol.arguments().iter().map(|text| 2 * text.len() as u64 + PER_ARGUMENT).sum();
                    let (entry, strings) =
                        (providers.entry(site.symbol.provider()), site.symbol.probe().len() as u64 + 1 + types);
                    let index = entry.index();
                    let (total, largest) = entry.or_default();
                    (*total, *largest) = (*total + strings, strings.max(*largest));
                    (index, site.symbol.probe())
                });
                let name = site.function.strip_prefix(b"_").unwrap_or(site.function).len() as u64;
                let new_record = run.len() == 1 || name > 127 || in_function.insert((provider, probe));
                providers[provider].0 += PER_SITE + if new_record { PER_RECORD + name.min(127) } else { 0 };
            }
        }
    }
    let dofs = providers.iter().flat_map(|(&provider, &(total, largest))| {
        let overhead = PER_DOF + largest + PER_RECORD + 127;
        let count = total.div_ceil((SIZE_LIMIT as u64).saturating_sub(2 * overhead).max(SIZE_LIMIT as u64 / 2));
        let size = total.div_ceil(count) + if count == 1 { PER_DOF } else { overhead };
        std::iter::repeat_n((provider, size), count as usize)
    });
    sections(thunk_size as u64, dofs)
}
