//! Running the linker, as a child process or through a host's callback.

pub(crate) mod backend;
pub(crate) mod find;
pub(crate) mod process;
pub(crate) mod runner;
pub(crate) mod threads;
