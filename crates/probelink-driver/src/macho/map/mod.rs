//! The evidence of ld64 and lld, which is their map.

mod evidence;
mod owners;
mod parse;

pub(super) use evidence::account;
pub(super) use owners::Loaded;
pub(crate) use parse::Map;
