//! What is amiss with a provider whose DOF can still be written.

use std::fmt;

use crate::dof::site::SiteIndex;

/// Something that Apple's linker refuses or passes over, and that still gives a usable DOF.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// There is no stability symbol, so the defaults apply.
    NoStability,
    /// There is no typedefs symbol, so only built-in types are known.
    NoTypedefs,
    /// Two sites of one probe disagree on its arguments.
    TwoSignatures {
        /// The probe's display name.
        probe: String,
        /// The site whose signature is used.
        kept: SiteIndex,
        /// The first site with the other signature.
        ignored: SiteIndex,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoStability => f.write_str("no stability symbol; using the default attributes"),
            Self::NoTypedefs => f.write_str("no typedefs symbol; only built-in types are known"),
            Self::TwoSignatures { probe, .. } => write!(f, "probe {probe} has two signatures; using the first"),
        }
    }
}
