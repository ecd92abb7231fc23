//! Why a symbol, a type or a provider cannot be described.

/// A refusal to describe a probe.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A symbol starts like a DTrace symbol and does not follow the grammar.
    #[error("malformed DTrace symbol {symbol}: {reason}")]
    MalformedSymbol {
        /// The whole symbol.
        symbol: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A provider, probe or typedef has a name that the kernel or D would refuse.
    #[error("{role} name `{name}` {reason}")]
    BadName {
        /// `provider`, `probe` or `typedef`.
        role: &'static str,
        /// The name.
        name: String,
        /// The rule that it breaks.
        reason: &'static str,
    },
    /// An argument type cannot be spelled.
    #[error("argument type `{text}`: {reason}")]
    BadType {
        /// The type as written.
        text: String,
        /// What is wrong with it.
        reason: String,
    },
    /// One provider has two different stability symbols.
    #[error("conflicting stability symbols {first} and {second}")]
    ConflictingStability {
        /// The symbol seen first.
        first: String,
        /// The one that differs from it.
        second: String,
    },
    /// A symbol was handed to the builder of another provider.
    #[error("{symbol} does not belong to provider {provider}")]
    ForeignSymbol {
        /// The whole symbol.
        symbol: String,
        /// The provider being built.
        provider: String,
    },
    /// A DOF does not have the structure that the kernel demands.
    #[error("invalid DOF at offset {offset:#x}: {reason}")]
    InvalidDof {
        /// Where the fault is, from the DOF's first byte.
        offset: crate::dof::format::DofOffset,
        /// The rule that is broken.
        reason: &'static str,
    },
}
