//! Upper bounds on the parts of a DOF, for reserving space before its sites are known.

use crate::dof::format::{
    HEADER_SIZE, PROVIDER_SIZE, RECORD_SIZE, RELOCATION_HEADER_SIZE, RELOCATION_SIZE, SECTION_HEADER_SIZE, SLOT_SIZE,
};
use crate::names::{MAX_PROVIDER_NAME, MAX_STRING};
use crate::symbol::SiteSymbol;

const MAX_SECTIONS: usize = 8;
/// After the argument map and after the provider.
const MAX_PADDING: usize = 3 + 7;
/// Respelling can add a little to a type, as `enum` becomes `struct`.
const MAX_RESPELLING: usize = 7;

/// All that a DOF has once: headers, the provider, the empty string and the provider's name.
pub const PER_DOF: u64 = (HEADER_SIZE
    + MAX_SECTIONS * SECTION_HEADER_SIZE
    + PROVIDER_SIZE
    + RELOCATION_HEADER_SIZE
    + MAX_PADDING
    + 1
    + (MAX_PROVIDER_NAME + 1)) as u64;

/// A site's slot.
pub const PER_SITE: u64 = SLOT_SIZE as u64;

/// The largest result of [`of_record`].
pub const LARGEST_RECORD: u64 = (RECORD_SIZE + RELOCATION_SIZE + MAX_STRING + 1) as u64;

fn stored_name(function: &[u8]) -> &[u8] {
    function.strip_prefix(b"_").unwrap_or(function)
}

/// A record for the function with this symbol, with its relocation and name.
pub fn of_record(function: &[u8]) -> u64 {
    (RECORD_SIZE + RELOCATION_SIZE + stored_name(function).len().min(MAX_STRING) + 1) as u64
}

/// Whether the sites of one probe in this function share a record. They do not if its name has to be cut.
pub fn shares_records(function: &[u8]) -> bool {
    stored_name(function).len() <= MAX_STRING
}

/// A probe's name, its argument map, and both copies of its types.
pub fn of_probe(symbol: &SiteSymbol) -> u64 {
    let types: usize = symbol.arguments().iter().map(|text| 2 * (text.len() + MAX_RESPELLING + 1) + 1).sum();
    (symbol.probe().len() + 1 + types) as u64
}
