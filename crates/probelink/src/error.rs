//! Failures and warnings, each naming its object.

use std::fmt;

use probelink_comdat::Offset;
use probelink_comdat::pseudo::{DescriptorKey, StreamError};
use probelink_dtrace::dof;

use crate::arch::SiteFault;

/// Why the pass cannot go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is cut, damaged or of a kind that the pass does not read.
    #[error("{object}: {cause}")]
    Format {
        /// The file, as `archive(member)` if it is a member.
        object: String,
        /// What is wrong.
        cause: String,
    },
    /// A DTrace symbol is malformed or conflicts with another.
    #[error("{object}: {cause}")]
    Symbol {
        /// The object that holds it, or the two that conflict.
        object: String,
        /// What is wrong.
        cause: probelink_dtrace::Error,
    },
    /// A reference to a DTrace symbol cannot be rewritten safely.
    #[error("{object}: {function}+{offset}: cannot rewrite the use of {symbol}: {cause}")]
    Site {
        /// The object.
        object: String,
        /// The symbol that the place is in, or else its section.
        function: String,
        /// The distance from there.
        offset: Offset,
        /// The DTrace symbol.
        symbol: String,
        /// What is wrong.
        cause: SiteFault,
    },
    /// A pseudo-probe section is damaged.
    #[error("{object}: section {section}: {cause}")]
    Stream {
        /// The object.
        object: String,
        /// The section.
        section: String,
        /// What is wrong, and where.
        cause: StreamError,
    },
    /// Two objects are for different processors or formats.
    #[error("mixed architectures: {first} is for {first_target}, and {second} is for {second_target}")]
    MixedTargets {
        /// The first object.
        first: String,
        /// Its target.
        first_target: String,
        /// The first object that differs.
        second: String,
        /// Its target.
        second_target: String,
    },
    /// One function has descriptors with two hashes, and [`Options`](crate::Options) forbids that.
    #[error("{0}")]
    HashConflict(Box<HashConflict>),
    /// Selection or layout failed.
    #[error(transparent)]
    Comdat(#[from] probelink_comdat::Error),
    /// The host gave no address for a live function or a generated section.
    #[error("the linker gave no address for {0}")]
    MissingAddress(String),
    /// A [`Liveness`](crate::Liveness) was made for other objects, or was told of a piece that they lack.
    #[error("the liveness is not that of these objects: they differ at piece {} of object {}", .0.piece.0, .0.object.0)]
    ForeignPiece(probelink_comdat::PieceId),
}

impl Error {
    pub(crate) fn format(object: &str, cause: impl fmt::Display) -> Self {
        Self::Format { object: object.to_owned(), cause: cause.to_string() }
    }
}

/// Something about a provider that the user should hear of.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The provider.
    pub provider: String,
    /// What was found.
    pub cause: dof::Warning,
    /// The objects concerned.
    pub objects: Vec<String>,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: provider {}: {}", self.objects.join(" and "), self.provider, self.cause)
    }
}

/// Descriptors with one GUID and different hashes: different functions of one name, or one built in two ways.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HashConflict {
    /// The function's name.
    pub name: String,
    /// Each descriptor, and the first object that has it.
    pub copies: Vec<(DescriptorKey, String)>,
}

impl fmt::Display for HashConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let copies: Vec<_> = self.copies.iter().map(|(key, object)| format!("{:#x} in {object}", key.hash)).collect();
        write!(f, "pseudo-probe descriptors of {} have different hashes: {}", self.name, copies.join(", "))
    }
}
