//! Which kinds of probe an object has.

/// Which kinds of probe an object has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probes {
    /// It refers to a DTrace symbol.
    pub dtrace: bool,
    /// It has a pseudo-probe section.
    pub pseudo: bool,
}
