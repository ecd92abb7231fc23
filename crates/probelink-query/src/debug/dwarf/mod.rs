//! DWARF: in the image, in a separate file, in split units, or in the objects of a debug map.

mod alternate;
mod lines;
mod locals;
mod map;
mod module;
mod reader;
mod relocate;
mod split;

pub(crate) use alternate::AlternateLink;
pub(super) use map::DebugMap;
pub(super) use module::Module;
pub(crate) use split::SplitPlaces;
