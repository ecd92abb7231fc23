//! A value for each piece of a link.

use std::ops::{Index, IndexMut};

use crate::input::Input;
use crate::units::{ObjectId, PieceId, PieceIndex};

/// A value for every piece of a link. Indexing with a piece of another link panics, as with a slice.
#[derive(Debug, Clone)]
pub struct PerPiece<T>(Vec<Vec<T>>);

impl<T> PerPiece<T> {
    /// Gives every piece of `inputs` the same value.
    pub fn new<'a>(inputs: &[impl AsRef<Input<'a>>], value: T) -> Self
    where
        T: Clone,
    {
        Self(inputs.iter().map(|input| vec![value.clone(); input.as_ref().pieces().len()]).collect())
    }

    /// The value for `id`, if the link has such a piece.
    pub fn get(&self, id: PieceId) -> Option<&T> {
        self.0.get(id.object.0 as usize)?.get(id.piece.0 as usize)
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> PerPiece<U> {
        PerPiece(self.0.iter().map(|values| values.iter().map(&convert).collect()).collect())
    }

    /// All values, in link order.
    pub fn iter(&self) -> impl Iterator<Item = (PieceId, &T)> {
        let objects = self.0.iter().enumerate();
        objects.flat_map(|(object, values)| {
            (0..).map(move |index| ObjectId(object as u32).piece(PieceIndex(index))).zip(values)
        })
    }
}

impl<T> Index<PieceId> for PerPiece<T> {
    type Output = T;

    fn index(&self, id: PieceId) -> &T {
        &self.0[id.object.0 as usize][id.piece.0 as usize]
    }
}

impl<T> IndexMut<PieceId> for PerPiece<T> {
    fn index_mut(&mut self, id: PieceId) -> &mut T {
        &mut self.0[id.object.0 as usize][id.piece.0 as usize]
    }
}
