//! From which object each record of an image came.
//!
//! An image's stream is a run of whole input sections. So at each place, the longest section that is not yet used and
//! has the same bytes is the one that the linker put there.

use std::collections::VecDeque;

use foldhash::HashMap;
use probelink::PieceIndex;
use probelink::comdat::pseudo::{ByteOrder, Guid, Reader};

use super::compiled::{Compiled, RecordSection, damaged_records, next_record};
use crate::Error;

/// A position among the objects with probes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ObjectIndex(pub usize);

#[derive(Clone, Copy)]
pub(super) struct Record<'r> {
    pub owner: Guid,
    pub bytes: &'r [u8],
    /// None if it came from LTO, or from a library that the search did not find.
    pub object: Option<ObjectIndex>,
    /// Its piece in that object.
    pub piece: Option<PieceIndex>,
    pub is_in_image: bool,
}

pub(super) struct Traced<'r> {
    /// Those of the image in its order, and then those that only objects have.
    pub records: Vec<Record<'r>>,
    /// Whether any is in the encoding of clang 14.
    pub is_chained: bool,
}

/// An input section.
#[derive(Clone, Copy)]
struct Source<'r> {
    object: ObjectIndex,
    section: &'r RecordSection<'r>,
}

impl<'r> Traced<'r> {
    fn add_section(&mut self, Source { object, section }: Source<'r>, is_in_image: bool) {
        for (span, piece) in &section.records {
            self.is_chained |= is_in_image && span.is_chained;
            let bytes = &section.bytes[span.bytes.clone()];
            self.records.push(Record {
                owner: span.owner,
                bytes,
                object: Some(object),
                piece: Some(*piece),
                is_in_image,
            });
        }
    }

    pub fn has_untraced(&self) -> bool {
        self.records.iter().any(|record| record.object.is_none())
    }
}

/// With `add_absent`, the records that the image lacks come too.
pub(super) fn trace<'r>(
    name: &str,
    stream: &'r [u8],
    order: ByteOrder,
    objects: &'r [Compiled],
    add_absent: bool,
) -> Result<Traced<'r>, Error> {
    let _span = tracing::debug_span!("trace").entered();
    // The input sections that have the same bytes, in link order.
    let mut copies: indexmap::IndexMap<&[u8], VecDeque<Source>, foldhash::fast::RandomState> = Default::default();
    let mut by_first_record: HashMap<&[u8], Vec<usize>> = HashMap::default();
    let section_count = objects.iter().map(|object| object.sections.len()).sum();
    copies.reserve(section_count);
    by_first_record.reserve(section_count);
    for (object, compiled) in (0..).map(ObjectIndex).zip(objects) {
        for section in &compiled.sections {
            let Some((first, _)) = section.records.first() else { continue };
            let position = copies.len();
            let sources = copies.entry(section.bytes).or_insert_with(|| {
                by_first_record.entry(&section.bytes[first.bytes.clone()]).or_default().push(position);
                VecDeque::new()
            });
            sources.push_back(Source { object, section });
        }
    }

    // A record ends itself, so bytes that equal a known one are that record, and need not be decoded to find its end.
    let mut size_by_guid: HashMap<Option<&[u8; 8]>, usize> = HashMap::default();
    size_by_guid.extend(by_first_record.keys().map(|record| (record.first_chunk(), record.len())));

    let mut traced = Traced { records: Vec::new(), is_chained: false };
    let mut rest = stream;
    while !rest.is_empty() {
        let decode = || {
            next_record(&mut Reader::new(rest, order)).map_err(|mut cause| {
                cause.offset.0 += (stream.len() - rest.len()) as u64;
                damaged_records(name, cause)
            })
        };
        let guessed = size_by_guid.get(&rest.first_chunk()).and_then(|&size| by_first_record.get(rest.get(..size)?));
        let candidates = match guessed {
            Some(candidates) => Some(candidates),
            None => decode()?.and_then(|first| by_first_record.get(&rest[first.bytes])),
        };
        let size_if_here = |position: usize| {
            let source = copies[position].front().filter(|source| rest.starts_with(source.section.bytes))?;
            Some((source.section.bytes.len(), position))
        };
        let longest = candidates.into_iter().flatten().copied().filter_map(size_if_here).max();
        match longest.and_then(|(_, position)| copies[position].pop_front()) {
            Some(source) => {
                traced.add_section(source, true);
                rest = &rest[source.section.bytes.len()..];
            }
            None => {
                let Some(first) = decode()? else { break };
                traced.is_chained |= first.is_chained;
                let bytes = &rest[first.bytes];
                traced.records.push(Record { owner: first.owner, bytes, object: None, piece: None, is_in_image: true });
                rest = &rest[bytes.len()..];
            }
        }
    }
    if add_absent {
        for source in copies.into_values().flatten() {
            traced.add_section(source, false);
        }
    }
    Ok(traced)
}
