//! Which pseudo-probe descriptors a link needs, and the streams that are left.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink_comdat::pseudo::{DescriptorKey, Guid};
use probelink_comdat::{Fate, Fates, Key, Membership, ObjectId, PieceId, PieceIndex};

use crate::error::HashConflict;
use crate::object::Object;

/// The two pseudo-probe streams of a link, with no dead or duplicate entry.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Streams {
    /// The records of live code, in link order.
    pub records: Vec<u8>,
    /// The descriptors, in link order.
    pub descriptors: Vec<u8>,
}

fn numbered<'o, 'a>(objects: &'o [&'o Object<'a>]) -> impl Iterator<Item = (ObjectId, &'o Object<'a>)> {
    (0..).map(ObjectId).zip(objects.iter().copied())
}

pub(super) fn is_descriptor(objects: &[&Object], id: PieceId) -> bool {
    let object = objects[id.object.0 as usize];
    matches!(object[id.piece].membership, Membership::Group(group) if matches!(object[group].key, Key::Descriptor(_)))
}

/// How the descriptors of a link differ from those that its live records need.
pub(super) struct Needs {
    pub unused: Vec<PieceId>,
    pub missing: Vec<Guid>,
}

/// A record names functions by GUID alone. It means the descriptors of its own object, or any if that has none.
pub(super) fn needs(objects: &[&Object], fates: &Fates) -> Needs {
    let mut needed = HashSet::<DescriptorKey>::default();
    let mut needed_any = HashSet::<Guid>::default();
    needed.reserve(objects.iter().map(|object| object.descriptors().len()).sum());
    for (id, object) in numbered(objects).filter(|(_, object)| !object.records.is_empty()) {
        let live = object.records.iter().filter(|records| fates[id.piece(records.piece)] == Fate::Kept);
        // Each GUID that they mention, and whether the object describes it.
        let mut mentioned: HashMap<Guid, bool> = HashMap::default();
        mentioned.reserve(object.descriptors().len());
        for &guid in live.flat_map(|records| &object.mentions[records.mentions.clone()]) {
            mentioned.insert(guid, false);
        }
        for (_, descriptor) in object.descriptors() {
            if let Some(described) = mentioned.get_mut(&descriptor.key.guid) {
                *described = true;
                needed.insert(descriptor.key);
            }
        }
        needed_any.extend(mentioned.into_iter().filter(|&(_, is_described)| !is_described).map(|(guid, _)| guid));
    }
    let mut unused = Vec::new();
    let mut missing = needed_any.clone();
    for (id, object) in numbered(objects) {
        for (piece, descriptor) in object.descriptors() {
            if needed_any.contains(&descriptor.key.guid) {
                missing.remove(&descriptor.key.guid);
            } else if !needed.contains(&descriptor.key) {
                unused.push(id.piece(*piece));
            }
        }
    }
    let mut missing = Vec::from_iter(missing);
    missing.sort_unstable();
    Needs { unused, missing }
}

pub(super) fn streams(objects: &[&Object], fates: &Fates) -> Streams {
    let mut streams = Streams::default();
    for (id, object) in numbered(objects) {
        let copy = |stream: &mut Vec<u8>, piece: PieceIndex| {
            if fates[id.piece(piece)] == Fate::Kept {
                stream.extend_from_slice(object[piece].contents);
            }
        };
        object.record_pieces().for_each(|piece| copy(&mut streams.records, piece));
        object.descriptors().iter().for_each(|&(piece, _)| copy(&mut streams.descriptors, piece));
    }
    streams
}

pub(super) fn hash_conflicts(objects: &[&Object], fates: &Fates) -> Vec<HashConflict> {
    let mut kept: IndexMap<Guid, Vec<_>, foldhash::fast::RandomState> = IndexMap::default();
    for (id, object) in numbered(objects) {
        for (_, descriptor) in object.descriptors().iter().filter(|entry| fates[id.piece(entry.0)] == Fate::Kept) {
            kept.entry(descriptor.key.guid).or_default().push((descriptor, object.name()));
        }
    }
    let conflicts = kept.values().filter(|copies| copies.len() > 1).map(|copies| HashConflict {
        name: String::from_utf8_lossy(copies[0].0.name).into_owned(),
        copies: copies.iter().map(|(descriptor, object)| (descriptor.key, (*object).to_owned())).collect(),
    });
    conflicts.collect()
}
