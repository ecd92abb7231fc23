//! An output section and an offset for each kept piece.

use indexmap::IndexMap;

use crate::error::Error;
use crate::fate::Fate;
use crate::input::{Input, OutputName};
use crate::per_piece::PerPiece;
use crate::resolve::Fates;
use crate::units::{Alignment, Offset, PieceId};

/// A position in [`Layout::sections`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutputIndex(pub usize);

/// Where a piece lands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// The output section.
    pub section: OutputIndex,
    /// The offset in it.
    pub offset: Offset,
}

/// The kept pieces that share an output name.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OutputSection<'a> {
    /// Its name.
    pub name: OutputName<'a>,
    /// Its size, with the padding between pieces.
    pub size: u64,
    /// The largest alignment of its pieces.
    pub alignment: Alignment,
    /// Its pieces, by offset.
    pub pieces: Vec<PieceId>,
}

/// The output sections of a link, before they have addresses.
#[derive(Debug, Clone)]
pub struct Layout<'a> {
    sections: Vec<OutputSection<'a>>,
    places: PerPiece<Option<Place>>,
}

impl<'a> Layout<'a> {
    /// The sections, in the order of their first pieces.
    pub fn sections(&self) -> &[OutputSection<'a>] {
        &self.sections
    }

    /// Where a piece lands, if it is kept.
    pub fn place(&self, piece: PieceId) -> Option<Place> {
        *self.places.get(piece)?
    }
}

impl Fates {
    /// Lays out the kept pieces. `inputs` must be the ones given to [`select`](crate::select).
    pub fn layout<'a>(&self, inputs: &[impl AsRef<Input<'a>>]) -> Result<Layout<'a>, Error> {
        let input = |id: PieceId| inputs[id.object.0 as usize].as_ref();
        let section = |id: PieceId| &input(id)[input(id)[id.piece].section];

        let mut outputs: IndexMap<OutputName, Vec<PieceId>, foldhash::fast::RandomState> = IndexMap::default();
        for (id, _) in self.iter().filter(|(_, fate)| **fate == Fate::Kept) {
            outputs.entry(section(id).output).or_default().push(id);
        }
        for pieces in outputs.values_mut() {
            pieces.sort_by_cached_key(|&id| (section(id).sort_key, id.object, section(id).rank));
        }
        if self.0.children.iter().any(|&(child, _)| section(child).follows_parent) {
            // A piece that follows its parent borrows the parent's position, and goes before those that have their own.
            let mut position = PerPiece::new(inputs, 0);
            outputs.values().flatten().enumerate().for_each(|(index, &id)| position[id] = index);
            for &(child, parent) in self.0.children.iter().filter(|link| section(link.0).follows_parent) {
                position[child] = position[parent];
            }
            let follows = |id: PieceId| section(id).follows_parent && input(id)[id.piece].parent.is_some();
            outputs.values_mut().for_each(|pieces| pieces.sort_by_cached_key(|&id| (!follows(id), position[id])));
        }

        let mut layout = Layout { sections: Vec::new(), places: PerPiece::new(inputs, None) };
        for (name, pieces) in outputs {
            let (mut size, mut alignment) = (0u64, Alignment::BYTE);
            for &id in &pieces {
                let piece = &input(id)[id.piece];
                let too_large = || Error::TooLarge { object: input(id).name().to_owned(), section: name.to_string() };
                let offset = size.checked_next_multiple_of(piece.alignment.bytes()).ok_or_else(too_large)?;
                size = offset.checked_add(piece.size).ok_or_else(too_large)?;
                alignment = alignment.max(piece.alignment);
                layout.places[id] = Some(Place { section: OutputIndex(layout.sections.len()), offset: Offset(offset) });
            }
            layout.sections.push(OutputSection { name, size, alignment, pieces });
        }
        Ok(layout)
    }
}
