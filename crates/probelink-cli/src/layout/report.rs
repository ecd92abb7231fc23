//! What a plan does with each piece. The field names are the JSON's.

use std::borrow::Cow;
use std::collections::BTreeMap;

use probelink::comdat::{Key, Layout, Membership, PerPiece};
use probelink::{Fate, Object, ObjectId, PieceId, Plan};
use serde::Serialize;

#[derive(Serialize)]
pub struct PieceEntry<'r> {
    object: &'r str,
    section: Cow<'r, str>,
    /// Its symbol or key. A descriptor has the name of its function.
    name: Option<Cow<'r, str>>,
    pub size: u64,
}

impl std::fmt::Display for PieceEntry<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} ({}) in {}", self.section, self.object),
            None => write!(f, "{} in {}", self.section, self.object),
        }
    }
}

#[derive(Serialize)]
pub struct Kept<'r> {
    #[serde(flatten)]
    piece: PieceEntry<'r>,
    offset: u64,
}

#[derive(Serialize)]
pub struct SectionEntry<'r> {
    name: String,
    size: u64,
    alignment: u64,
    pieces: Vec<Kept<'r>>,
}

#[derive(Serialize)]
pub struct Dropped<'r> {
    #[serde(flatten)]
    piece: PieceEntry<'r>,
    reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    winner: Option<PieceEntry<'r>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<PieceEntry<'r>>,
}

#[derive(Default, Clone, Copy)]
pub struct Tally {
    pub pieces: usize,
    pub bytes: u128,
}

pub fn reason(fate: Fate) -> &'static str {
    match fate {
        Fate::Kept => "kept",
        Fate::Folded => "folded",
        Fate::Lost { .. } => "duplicate",
        Fate::ParentDropped { .. } => "parent-dropped",
        Fate::Orphan => "orphan",
        Fate::Unused => "unused",
        _ => "dead",
    }
}

pub struct Report<'r, 'a> {
    objects: &'r [&'r Object<'a>],
    plan: &'r Plan<'r, 'a>,
    pub layout: Layout<'a>,
    names: PerPiece<Option<&'a [u8]>>,
}

impl<'r, 'a> Report<'r, 'a> {
    pub fn new(objects: &'r [&'r Object<'a>], plan: &'r Plan<'r, 'a>) -> Result<Self, probelink::Error> {
        let mut names = PerPiece::new(objects, None);
        for (id, object) in (0..).map(ObjectId).zip(objects) {
            // From the worst name to the best, so that the best stays.
            let is_label = |name: &[u8]| name.starts_with(b"ltmp") || name.starts_with(b"$");
            let defined = object.definitions().iter().rev().filter(|definition| !is_label(definition.name));
            defined.for_each(|definition| names[id.piece(definition.piece)] = Some(definition.name));
            for group in object.groups().iter().filter(|group| !group.ordinary) {
                if let Key::Name(name) | Key::Private(name) = group.key {
                    names[id.piece(group.leader)] = Some(name);
                }
            }
            object.descriptors().iter().for_each(|(piece, descriptor)| names[id.piece(*piece)] = Some(descriptor.name));
        }
        Ok(Self { objects, plan, layout: plan.layout()?, names })
    }

    fn entry(&self, id: PieceId) -> PieceEntry<'r> {
        let object = self.objects[id.object.0 as usize];
        let (section, size) = (String::from_utf8_lossy(object[object[id.piece].section].name), object[id.piece].size);
        PieceEntry { object: object.name(), section, name: self.names[id].map(String::from_utf8_lossy), size }
    }

    pub fn all(&self) -> impl Iterator<Item = PieceId> {
        self.plan.fates().iter().map(|(id, _)| id)
    }

    /// The pieces that `symbol` names, with the other members of their groups and their descendants.
    pub fn concerning(&self, symbol: &[u8]) -> Vec<PieceId> {
        let mut chosen = PerPiece::new(self.objects, false);
        for (id, object) in (0..).map(ObjectId).zip(self.objects) {
            // Mach-O's underscore is not in the name of a descriptor, and users often leave it out.
            let matches = |name: &[u8]| [name.strip_prefix(b"_"), Some(name)].contains(&Some(symbol));
            let defined = object.definitions().iter().filter(|definition| matches(definition.name));
            let described = object
                .descriptors()
                .iter()
                .filter(|entry| matches(entry.1.name) || symbol.strip_prefix(b"_") == Some(entry.1.name));
            let mut pending: Vec<_> =
                defined.map(|definition| definition.piece).chain(described.map(|entry| entry.0)).collect();
            let mut children = vec![Vec::new(); object.pieces().len()];
            for (index, piece) in (0..).map(probelink::PieceIndex).zip(object.pieces()) {
                piece.parent.into_iter().for_each(|parent| children[parent.0 as usize].push(index));
                if matches!(piece.membership, Membership::Group(group) if object[group].key == Key::Name(symbol)) {
                    pending.push(index);
                }
            }
            while let Some(piece) = pending.pop() {
                chosen[id.piece(piece)] = true;
                pending.append(&mut children[piece.0 as usize]);
            }
        }
        self.all().filter(|&id| chosen[id]).collect()
    }

    pub fn sections(&self, wanted: impl Fn(PieceId) -> bool) -> Vec<SectionEntry<'r>> {
        let kept =
            |&id| Some(Kept { piece: self.entry(id), offset: self.layout.place(id).filter(|_| wanted(id))?.offset.0 });
        let sections = self.layout.sections().iter().map(|section| SectionEntry {
            name: section.name.to_string(),
            size: section.size,
            alignment: section.alignment.bytes(),
            pieces: section.pieces.iter().filter_map(kept).collect(),
        });
        sections.filter(|section| !section.pieces.is_empty()).collect()
    }

    pub fn dropped(&self, id: PieceId) -> Option<Dropped<'r>> {
        let (winner, parent) = match self.plan.fates()[id] {
            Fate::Kept => return None,
            Fate::Lost { winner } => (Some(self.entry(winner)), None),
            Fate::ParentDropped { parent } => (None, Some(self.entry(parent))),
            _ => (None, None),
        };
        Some(Dropped { piece: self.entry(id), reason: reason(self.plan.fates()[id]), winner, parent })
    }

    pub fn explain(&self, id: PieceId) -> String {
        let verdict = match (self.layout.place(id), self.plan.fates()[id]) {
            (Some(place), _) => format!("kept, at {}+{}", self.layout.sections()[place.section.0].name, place.offset),
            (_, Fate::Lost { winner }) => format!("dropped, since {} won", self.entry(winner)),
            (_, Fate::ParentDropped { parent }) => format!("dropped with its parent {}", self.entry(parent)),
            (_, Fate::Orphan) => "dropped, since it has no leader or owner".to_owned(),
            (_, Fate::Unused) => "dropped, since no live record mentions it".to_owned(),
            _ => "dropped as dead".to_owned(),
        };
        format!("{}: {verdict}", self.entry(id))
    }

    /// What is dropped, by output section and reason.
    pub fn savings(&self) -> BTreeMap<(String, &'static str), Tally> {
        let mut by_name = foldhash::HashMap::<_, Tally>::default();
        for (id, &fate) in self.plan.fates().iter().filter(|(_, fate)| **fate != Fate::Kept) {
            let (object, piece) = (self.objects[id.object.0 as usize], id.piece);
            let mut output = object[object[piece].section].output;
            output.flags = 0;
            let tally = by_name.entry((output, reason(fate))).or_default();
            *tally = Tally { pieces: tally.pieces + 1, bytes: tally.bytes + u128::from(object[piece].size) };
        }
        by_name.into_iter().map(|((name, reason), tally)| ((name.to_string(), reason), tally)).collect()
    }
}
