//! Pseudo probes with their addresses and inline stacks.

mod image;
mod probes;
mod streams;

pub(crate) use image::of_image;
pub(crate) use probes::{Function, FunctionIndex, NodeIndex, Placed};
pub use probes::{PseudoProbe, PseudoProbes};
pub(crate) use streams::{Streams, damaged_descriptors, damaged_records};
