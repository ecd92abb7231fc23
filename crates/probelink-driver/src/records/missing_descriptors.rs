//! Descriptors for the functions that have none.
//!
//! A function that the optimiser makes, by splitting off cold code or a coroutine's parts, gets a record and no
//! descriptor, and llvm-profgen crashes on that. A name is all that it needs.

use std::path::Path;

use foldhash::HashMap;
use memchr::memmem;
use probelink::comdat::pseudo::{ByteOrder, DescriptorKey, Guid};

use crate::warning::{Warning, WarningKind};

/// No source function has this hash, so a compiler takes a profile with it for stale.
const UNKNOWN_HASH: u64 = 0;

/// The names under which a compiler may know the function with this symbol.
fn source_names(symbol: &[u8]) -> impl Iterator<Item = &[u8]> {
    // ThinLTO adds this when it makes a static function global.
    let before_promotion = memmem::find(symbol, b".llvm.").map(|at| &symbol[..at]);
    [Some(symbol), before_promotion]
        .into_iter()
        .flatten()
        .flat_map(|name| [Some(name), name.strip_prefix(b"_")])
        .flatten()
}

/// Descriptors that no object has.
#[derive(Default)]
pub(crate) struct Supplied {
    pub stream: Vec<u8>,
    pub warnings: Vec<Warning>,
}

/// A descriptor for each of `missing`, named after one of `symbols` if possible.
pub(crate) fn supply<'s>(
    missing: &[Guid],
    symbols: impl Iterator<Item = &'s [u8]>,
    order: ByteOrder,
    output: &Path,
) -> Supplied {
    let mut supplied = Supplied::default();
    if missing.is_empty() {
        return supplied;
    }
    let names: HashMap<Guid, &[u8]> = symbols.flat_map(source_names).map(|name| (Guid::of(name), name)).collect();
    for &guid in missing {
        let key = DescriptorKey { guid, hash: UNKNOWN_HASH };
        if let Some(name) = names.get(&guid) {
            key.encode(name, order, &mut supplied.stream);
            continue;
        }
        key.encode(guid.to_string().as_bytes(), order, &mut supplied.stream);
        let message = format!(
            "{}: the function {guid} has pseudo probes, but neither a descriptor nor a symbol; it goes by that number",
            output.display()
        );
        supplied.warnings.push(Warning::new(WarningKind::MissingDescriptor, message));
    }
    supplied
}
