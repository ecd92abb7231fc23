//! Windows images, and the replacement of their discardable sections.

mod image;
#[cfg(feature = "images")]
mod rewrite;

pub use image::Pe;

/// The weak function whose own code has the symbol `name`. COFF has no weak definitions, so clang writes an undefined
/// `f` that falls back on `.weak.f.default.SOMETHING`.
pub fn weak_default_of(name: &[u8]) -> Option<&[u8]> {
    let rest = name.strip_prefix(b".weak.")?;
    Some(&rest[..memchr::memmem::find(rest, b".default")?])
}
