//! What a command line says. There is one reader for each syntax, and each [linker](crate::linkers) brings its options.
//!
//! What is read here is only a prediction. The linker gets the user's words whether or not we understand them.

pub(crate) mod arguments;
pub(crate) mod compiler;
pub(crate) mod darwin;
pub(crate) mod elf_or_pe;
pub(crate) mod gnu;
pub(crate) mod gnu_options;
pub(crate) mod invocation;
pub(crate) mod platform;
pub(crate) mod windows;
