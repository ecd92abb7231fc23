//! From which object each record of an image came.
//!
//! An image's stream is a run of whole input sections. So at each place, the longest section that is not yet used and
//! has the same bytes is the one that the linker put there.

use std::collections::VecDeque;

use foldhash::HashMap;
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
    pub is_in_image: bool,
}

pub(super) struct Traced<'r> {
    /// Those of the image in its order, and then those that only objects have.
    pub records: Vec<Record<'r>>,
    /// Whether any is in the encoding of clang 14.
    pub is_chained: bool,
}

/// Input sections that have the same bytes, in link order.
struct Copies<'r> {
    section: &'r RecordSection<'r>,
    objects: VecDeque<ObjectIndex>,
}

impl<'r> Traced<'r> {
    fn add_section(&mut self, section: &'r RecordSection<'r>, object: ObjectIndex, is_in_image: bool) {
        for span in &section.records {
            let bytes = &section.bytes[span.bytes.clone()];
            self.records.push(Record { owner: span.owner, bytes, object: Some(object), is_in_image });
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
    let mut all: indexmap::IndexMap<&[u8], Copies, foldhash::fast::RandomState> = Default::default();
    let mut by_first_record: HashMap<&[u8], Vec<usize>> = HashMap::default();
    for (index, object) in (0..).map(ObjectIndex).zip(objects) {
        for section in &object.sections {
            let Some(first) = section.records.first() else { continue };
            let position = all.len();
            let copies = all.entry(&section.bytes).or_insert_with(|| {
                by_first_record.entry(&section.bytes[first.bytes.clone()]).or_default().push(position);
                Copies { section, objects: VecDeque::new() }
            });
            copies.objects.push_back(index);
        }
    }

    let mut traced = Traced { records: Vec::new(), is_chained: false };
    let mut rest = stream;
    while !rest.is_empty() {
        let first = next_record(&mut Reader::new(rest, order)).map_err(|mut cause| {
            cause.offset.0 += (stream.len() - rest.len()) as u64;
            damaged_records(name, cause)
        });
        let Some(first) = first? else { break };
        traced.is_chained |= first.is_chained;
        let bytes = &rest[first.bytes];
        let fits =
            |&position: &usize| !all[position].objects.is_empty() && rest.starts_with(&all[position].section.bytes);
        let candidates = by_first_record.get(bytes).into_iter().flatten().copied().filter(fits);
        let longest = candidates.max_by_key(|&position| all[position].section.bytes.len());
        match longest.and_then(|position| Some((all[position].section, all[position].objects.pop_front()?))) {
            Some((section, object)) => {
                traced.add_section(section, object, true);
                rest = &rest[section.bytes.len()..];
            }
            None => {
                traced.records.push(Record { owner: first.owner, bytes, object: None, is_in_image: true });
                rest = &rest[bytes.len()..];
            }
        }
    }
    for copies in all.values().filter(|_| add_absent) {
        for &object in &copies.objects {
            traced.add_section(copies.section, object, false);
        }
    }
    Ok(traced)
}
