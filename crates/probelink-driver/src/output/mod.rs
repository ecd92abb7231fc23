//! The files that a link writes: where they are made, how the image is checked, and how they get their names.

pub(crate) mod publish;
pub(crate) mod scratch;
pub(crate) mod scratch_paths;
pub(crate) mod verify;
pub(crate) mod watch;
