//! An object as the engine sees it: sections cut into pieces, and the groups that compete.

use std::fmt;
use std::ops::{Index, IndexMut};

use crate::pseudo::DescriptorKey;
use crate::units::{Alignment, GroupIndex, Offset, PieceIndex, SectionIndex};

/// What happens when a second group with the same key arrives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// It is an error.
    NoDuplicates,
    /// The first stays.
    Any,
    /// The first stays, and the sizes must agree.
    SameSize,
    /// The first stays, and the bytes must agree before relocation.
    ExactMatch,
    /// A strictly larger one takes over.
    Largest,
    /// COFF's rule by time stamp, which no linker implements. Always an error.
    Newest,
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoDuplicates => "no-duplicates",
            Self::Any => "any",
            Self::SameSize => "same-size",
            Self::ExactMatch => "exact-match",
            Self::Largest => "largest",
            Self::Newest => "newest",
        })
    }
}

/// What makes two groups copies of each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key<'a> {
    /// A name that all objects share.
    Name(&'a [u8]),
    /// A name that is private to its object, so that the group never competes.
    Private(&'a [u8]),
    /// A pseudo-probe descriptor.
    Descriptor(DescriptorKey),
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) | Self::Private(name) => f.write_str(&String::from_utf8_lossy(name)),
            Self::Descriptor(key) => write!(f, "descriptor {} with hash {:#x}", key.guid, key.hash),
        }
    }
}

/// Pieces that win or lose together.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Group<'a> {
    /// Its identity.
    pub key: Key<'a>,
    /// Its rule.
    pub selection: Selection,
    /// The piece whose size and bytes are compared.
    pub leader: PieceIndex,
    /// The size that the object declares apart from the section's own, which MinGW's rules also accept.
    pub declared_size: Option<u64>,
    /// Set for a definition outside any COMDAT: it has no members, and clashes with any other group of its key.
    pub ordinary: bool,
}

impl<'a> Group<'a> {
    /// A COMDAT group.
    pub fn new(key: Key<'a>, selection: Selection, leader: PieceIndex) -> Self {
        Self { key, selection, leader, declared_size: None, ordinary: false }
    }
}

/// The identity of an output section.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct OutputName<'a> {
    /// Empty in formats without segments.
    pub segment: &'a [u8],
    /// The section's name.
    pub section: &'a [u8],
    /// Inputs whose flags differ go to different output sections, even under one name.
    pub flags: u32,
}

impl fmt::Display for OutputName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [segment, section] = [self.segment, self.section].map(String::from_utf8_lossy);
        if segment.is_empty() { f.pad(&section) } else { f.pad(&format!("{segment},{section}")) }
    }
}

/// An input section, and where its pieces go.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Section<'a> {
    /// Its name in the object.
    pub name: &'a [u8],
    /// Where it lands.
    pub output: OutputName<'a>,
    /// Pieces of an output section sort by this first, and then in link order: COFF's `$` suffixes.
    pub sort_key: &'a [u8],
    /// Orders the sections of one object that have the same key.
    pub rank: u64,
    /// Whether its pieces come first and in the order of their parents: ELF's `SHF_LINK_ORDER`.
    pub follows_parent: bool,
}

impl<'a> Section<'a> {
    /// A section that lands, in link order, in the output section of the same name.
    pub fn new(name: &'a [u8]) -> Self {
        Self {
            name,
            output: OutputName { segment: &[], section: name, flags: 0 },
            sort_key: &[],
            rank: 0,
            follows_parent: false,
        }
    }
}

/// How a piece takes part in selection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Membership {
    /// It has no copies.
    Alone,
    /// It shares the fate of a group.
    Group(GroupIndex),
    /// It needs a leader or an owner and has none, so it is dropped.
    Orphan,
}

/// The unit that is kept or dropped: a section, a function or a pseudo-probe entry.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Piece<'a> {
    /// The section that it is cut from.
    pub section: SectionIndex,
    /// Where it starts there.
    pub offset: Offset,
    /// Its size, which is above that of `contents` for zero-filled data.
    pub size: u64,
    /// Its bytes before relocation.
    pub contents: &'a [u8],
    /// Its alignment.
    pub alignment: Alignment,
    /// Its part in selection.
    pub membership: Membership,
    /// The piece of the same object with which it lives and dies.
    pub parent: Option<PieceIndex>,
}

impl<'a> Piece<'a> {
    /// A whole section's worth of bytes, with no alignment, group or parent.
    pub fn new(section: SectionIndex, contents: &'a [u8]) -> Self {
        let (offset, size) = (Offset(0), contents.len() as u64);
        Self {
            section,
            offset,
            size,
            contents,
            alignment: Alignment::BYTE,
            membership: Membership::Alone,
            parent: None,
        }
    }
}

/// One object. Indexing it with an index that it did not give out panics, as with a slice.
#[derive(Debug, Clone)]
pub struct Input<'a> {
    name: String,
    sections: Vec<Section<'a>>,
    pieces: Vec<Piece<'a>>,
    groups: Vec<Group<'a>>,
}

impl<'a> Input<'a> {
    /// An empty object. Messages call it `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), sections: Vec::new(), pieces: Vec::new(), groups: Vec::new() }
    }

    /// Its name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its sections.
    pub fn sections(&self) -> &[Section<'a>] {
        &self.sections
    }

    /// Its pieces.
    pub fn pieces(&self) -> &[Piece<'a>] {
        &self.pieces
    }

    /// Its groups, in the order in which they compete.
    pub fn groups(&self) -> &[Group<'a>] {
        &self.groups
    }

    /// Adds a section.
    pub fn add_section(&mut self, section: Section<'a>) -> SectionIndex {
        self.sections.push(section);
        SectionIndex(self.sections.len() as u32 - 1)
    }

    /// Adds a piece. Its parent may come later.
    pub fn add_piece(&mut self, piece: Piece<'a>) -> PieceIndex {
        self.pieces.push(piece);
        PieceIndex(self.pieces.len() as u32 - 1)
    }

    /// Adds a group, and makes its leader a member unless the group is an ordinary definition.
    pub fn add_group(&mut self, group: Group<'a>) -> GroupIndex {
        let index = GroupIndex(self.groups.len() as u32);
        if let Some(leader) = self.pieces.get_mut(group.leader.0 as usize).filter(|_| !group.ordinary) {
            leader.membership = Membership::Group(index);
        }
        self.groups.push(group);
        index
    }

    /// Whether every index in the object points at something.
    pub(crate) fn is_consistent(&self) -> bool {
        let is_piece = |index: PieceIndex| (index.0 as usize) < self.pieces.len();
        self.groups.iter().all(|group| is_piece(group.leader))
            && self.pieces.iter().all(|piece| {
                (piece.section.0 as usize) < self.sections.len()
                    && piece.parent.is_none_or(is_piece)
                    && !matches!(piece.membership, Membership::Group(group) if group.0 as usize >= self.groups.len())
            })
    }
}

impl<'a> AsRef<Input<'a>> for Input<'a> {
    fn as_ref(&self) -> &Self {
        self
    }
}

macro_rules! index_by {
    ($($index:ident => $field:ident: $item:ident),*) => {$(
        impl<'a> Index<$index> for Input<'a> {
            type Output = $item<'a>;

            fn index(&self, index: $index) -> &$item<'a> {
                &self.$field[index.0 as usize]
            }
        }

        impl<'a> IndexMut<$index> for Input<'a> {
            fn index_mut(&mut self, index: $index) -> &mut $item<'a> {
                &mut self.$field[index.0 as usize]
            }
        }
    )*};
}

index_by!(SectionIndex => sections: Section, PieceIndex => pieces: Piece, GroupIndex => groups: Group);
