//! gimli's types, as they are used here.

use gimli::{EndianSlice, RunTimeEndian};
use object::Object;

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

pub(crate) type UnitRef<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;

/// The limit of a chain of specifications and abstract origins.
pub(crate) const MAX_REFERENCES: usize = 16;

pub(crate) fn endian_of(file: &object::File) -> RunTimeEndian {
    if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
}
