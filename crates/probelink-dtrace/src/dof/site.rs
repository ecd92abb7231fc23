//! How a host names the sites of a DOF.

/// A site's position in the order in which it was added to a [`Builder`](crate::dof::Builder).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SiteIndex(pub usize);

/// Where a site is before any address is known: so many bytes after something that the host has numbered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// The host's number for a function or a thunk.
    pub anchor: Anchor,
    /// The bytes from there to the site.
    pub displacement: u32,
}

/// The host's number for something whose address it will know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Anchor(pub u32);
