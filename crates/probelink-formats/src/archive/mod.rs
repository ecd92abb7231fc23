//! `ar` archives in their BSD, GNU, thin and Microsoft forms.

mod read;
#[cfg(feature = "archives")]
mod write;

pub use read::{Member, members};
#[cfg(feature = "archives")]
pub use write::rebuild;
