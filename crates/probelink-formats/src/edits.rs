//! The result of changing or making a file, for the caller to write.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;

use probelink_comdat::Offset;

/// What turns a file into its edited form.
#[derive(Debug)]
pub struct Edits<'a> {
    /// The new size.
    pub size: u64,
    /// The bytes to write, in this order.
    pub writes: Vec<(Offset, Cow<'a, [u8]>)>,
}

/// The file that [`Edits`] make, without a copy of it. Between its runs of bytes there are zeros.
pub(crate) struct SparseFile<'e> {
    /// By offset. None overlaps another.
    runs: BTreeMap<u64, &'e [u8]>,
}

impl<'e> SparseFile<'e> {
    /// Ends the run that spans `offset` there, and starts another with the rest.
    fn split_at(&mut self, offset: u64) {
        if let Some((&start, run)) = self.runs.range_mut(..offset).next_back()
            && let Some((before, after)) = run.split_at_checked((offset - start).try_into().unwrap_or(usize::MAX))
            && !after.is_empty()
        {
            *run = before;
            self.runs.insert(offset, after);
        }
    }

    fn erase(&mut self, range: Range<u64>) {
        self.split_at(range.start);
        self.split_at(range.end);
        self.runs.extract_if(range, |_, _| true).for_each(drop);
    }

    /// The parts of runs that are in `range`, each with its offset.
    pub fn runs_in(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &'e [u8])> {
        let first = self.runs.range(..=range.start).next_back().map_or(range.start, |(&start, _)| start);
        self.runs.range(first..range.end).filter_map(move |(&start, run)| {
            let from = start.max(range.start);
            let to = range.end.min(start + run.len() as u64);
            (from < to).then(|| (from, &run[(from - start) as usize..(to - start) as usize]))
        })
    }

    /// A copy of the bytes in `range`.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for (offset, run) in self.runs_in(range.clone()) {
            bytes[(offset - range.start) as usize..][..run.len()].copy_from_slice(run);
        }
        bytes
    }
}

impl Edits<'_> {
    pub(crate) fn sparse(&self) -> SparseFile<'_> {
        let mut file = SparseFile { runs: BTreeMap::new() };
        for (Offset(offset), bytes) in self.writes.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            file.erase(*offset..offset + bytes.len() as u64);
            file.runs.insert(*offset, bytes);
        }
        file
    }

    /// What they make of an empty file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.sparse().read(0..self.size)
    }

    /// Writes the same from start to end, without making a copy.
    pub fn write_to(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut position = 0;
        for (offset, run) in self.sparse().runs_in(0..self.size).chain([(self.size, &[][..])]) {
            io::copy(&mut io::repeat(0).take(offset - position), output)?;
            output.write_all(run)?;
            position = offset + run.len() as u64;
        }
        Ok(())
    }
}

impl From<Vec<u8>> for Edits<'_> {
    fn from(file: Vec<u8>) -> Self {
        Self { size: file.len() as u64, writes: vec![(Offset(0), file.into())] }
    }
}

impl<'a> From<&'a [u8]> for Edits<'a> {
    fn from(file: &'a [u8]) -> Self {
        Self { size: file.len() as u64, writes: vec![(Offset(0), file.into())] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_write_covers_an_earlier_one() {
        let writes = [(1, "aaaaaaa"), (3, "bb"), (0, "cc"), (4, "ddd"), (10, "eeee")];
        let writes = writes.map(|(offset, text)| (Offset(offset), text.as_bytes().into()));
        let edits = Edits { size: 12, writes: writes.into() };
        let mut written = Vec::new();
        edits.write_to(&mut written).unwrap();
        assert_eq!(written, b"ccabddda\0\0ee");
        assert_eq!(edits.to_bytes(), written);
        assert_eq!(edits.sparse().read(5..11), b"dda\0\0e");
    }
}
