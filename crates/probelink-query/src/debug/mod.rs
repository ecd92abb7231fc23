//! Debug information. Each format of it is a [`Source`](source::Source) in a directory of its own, and [`find`] chooses one for an image.

mod dwarf;
pub(crate) mod find;
pub(crate) mod msf;
pub(crate) mod paths;
mod pdb;
pub(crate) mod search;
pub(crate) mod shader;
pub(crate) mod source;
