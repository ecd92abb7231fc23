//! The result of changing or making a file, for the caller to write.

use std::borrow::Cow;

use probelink_comdat::Offset;

/// What turns a file into its edited form.
#[derive(Debug)]
pub struct Edits<'a> {
    /// The new size.
    pub size: u64,
    /// The bytes to write, in this order.
    pub writes: Vec<(Offset, Cow<'a, [u8]>)>,
}

#[cfg(feature = "images")]
impl Edits<'_> {
    /// What they make of an empty file.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let end = |(offset, bytes): &(Offset, Cow<[u8]>)| offset.0 as usize + bytes.len();
        let mut file = vec![0; self.writes.iter().map(end).fold(self.size as usize, usize::max)];
        for (offset, bytes) in &self.writes {
            file[offset.0 as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        file.truncate(self.size as usize);
        file
    }
}

impl From<Vec<u8>> for Edits<'_> {
    fn from(file: Vec<u8>) -> Self {
        Self { size: file.len() as u64, writes: vec![(Offset(0), file.into())] }
    }
}
