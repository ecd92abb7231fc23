//! The file format of PDBs, which is a set of streams in blocks, read through the `pdb2` crate.

use std::io;

use pdb2::{PDB, SourceSlice, SourceView};

use crate::error::{Cause, Fallible};

pub(crate) fn is_pdb(bytes: &[u8]) -> bool {
    bytes.starts_with(b"Microsoft C/C++ MSF 7.00\r\n")
}

impl From<pdb2::Error> for Cause {
    fn from(error: pdb2::Error) -> Self {
        Self(format!("cut or damaged PDB: {error}"))
    }
}

/// A mapped file. Unlike the crate's own reader, it takes no size on trust.
#[derive(Debug)]
pub(super) struct Mapped<'a>(&'a [u8]);

#[derive(Debug)]
struct View(Vec<u8>);

impl SourceView<'_> for View {
    fn as_slice(&self) -> &[u8] {
        &self.0
    }
}

impl<'a> pdb2::Source<'a> for Mapped<'a> {
    fn view(&mut self, slices: &[SourceSlice]) -> io::Result<Box<dyn SourceView<'a> + Send + Sync>> {
        let too_long = || io::Error::other("a stream ends past the end of the file");
        let mut bytes = Vec::new();
        for slice in slices {
            let part = self.0.get(slice.offset as usize..).and_then(|rest| rest.get(..slice.size));
            let part = part.filter(|part| bytes.len() + part.len() <= self.0.len()).ok_or_else(too_long)?;
            bytes.extend_from_slice(part);
        }
        Ok(Box::new(View(bytes)))
    }
}

pub(super) fn open(bytes: &[u8]) -> Fallible<PDB<'_, Mapped<'_>>> {
    Ok(PDB::open(Mapped(bytes))?)
}

/// Runs what reads a PDB. The crate indexes by some of a file's numbers unchecked.
pub(super) fn guarded<T>(read: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    result.unwrap_or_else(|_| Err(Cause::new("cut or damaged PDB: a number in it is out of range")))
}
