//! Definitions by name.

use foldhash::HashMap;

/// A name mostly has one definition, which needs no allocation of its own.
pub(crate) struct Names<'a, P> {
    first: HashMap<&'a [u8], P>,
    repeated: HashMap<&'a [u8], Vec<P>>,
}

impl<P> Names<'_, P> {
    pub fn are_distinct(&self) -> bool {
        self.repeated.is_empty()
    }

    /// In the order in which they came.
    pub fn get(&self, name: &[u8]) -> &[P] {
        let only = || self.first.get(name).map_or(&[][..], std::slice::from_ref);
        self.repeated.get(name).map_or_else(only, Vec::as_slice)
    }
}

impl<'a, P: Copy + PartialEq> FromIterator<(&'a [u8], P)> for Names<'a, P> {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], P)>>(named: I) -> Self {
        let (named, mut names) = (named.into_iter(), Self { first: HashMap::default(), repeated: HashMap::default() });
        names.first.reserve(named.size_hint().0);
        for (name, piece) in named {
            let first = *names.first.entry(name).or_insert(piece);
            if first != piece {
                names.repeated.entry(name).or_insert_with(|| vec![first]).push(piece);
            }
        }
        names
    }
}
