//! The evidence of a linker that writes a map.

mod evidence;
mod owners;
mod parse;

pub(super) use evidence::{Rules, account};
pub(super) use owners::Loaded;
pub(crate) use parse::Map;
