//! Why inputs cannot be linked together.

use crate::input::Selection;

/// The rule that two copies break.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rule {
    /// There may be only one copy.
    #[error("selection no-duplicates allows one copy")]
    NoDuplicates,
    /// The sizes, in link order, differ.
    #[error("selection same-size found {0} and {1} bytes")]
    SameSize(u64, u64),
    /// The bytes differ.
    #[error("selection exact-match found different bytes")]
    ExactMatch,
    /// The copies ask for rules that do not mix.
    #[error("selections {0} and {1} do not mix")]
    MixedKinds(Selection, Selection),
    /// At least one is an ordinary definition.
    #[error("a definition outside a COMDAT allows no other")]
    Ordinary,
}

/// A failure of selection or layout.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two copies of a group break its rule.
    #[error("duplicate symbol {key} in {first} and {second}: {rule}")]
    Conflict {
        /// The group's key.
        key: String,
        /// The object that held the winner so far.
        first: String,
        /// The object with the other copy.
        second: String,
        /// The rule.
        rule: Rule,
    },
    /// A group asks for [`Selection::Newest`].
    #[error("{object}: COMDAT {key} asks for selection newest, which no linker implements")]
    Newest {
        /// The object.
        object: String,
        /// The group's key.
        key: String,
    },
    /// Pieces are their own ancestors.
    #[error("{object}: associative sections form a cycle: {}", sections.join(" -> "))]
    Cycle {
        /// The object.
        object: String,
        /// The sections on the cycle, child before parent, cut to the first 16.
        sections: Vec<String>,
    },
    /// A piece or group holds an index that its object did not give out.
    #[error("{object}: a piece or group refers to a section, piece or group that does not exist")]
    DanglingIndex {
        /// The object.
        object: String,
    },
    /// An output section outgrows 64 bits.
    #[error("{object}: output section {section} grows past 2^64 bytes")]
    TooLarge {
        /// The object whose piece no longer fits.
        object: String,
        /// The output section.
        section: String,
    },
}
