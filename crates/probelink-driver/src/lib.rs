//! Runs the probelink pass around an existing linker: ld64.lld, Apple's ld64, zig, lld-link, ld.lld, GNU ld, gold or mold.
//!
//! [`Link::run`] is the engine of `probelink link`. It starts the linker as a program and catches signals, so it belongs
//! in a process of its own. [`Link::run_with`] is for a host that runs the linker itself, through a [`Backend`].

// To follow a link, start at `pipeline::link`.
mod arguments;
mod backend;
mod compiler_command;
mod descriptors;
mod dialect;
mod directives;
mod elf_pe;
mod error;
mod format;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod inputs;
mod invocation;
mod labels;
mod ledger;
mod link;
mod linker;
mod macho;
mod pipeline;
mod process;
mod publish;
mod same_code;
mod scratch;
mod scratch_paths;
mod spare;
mod store;
mod threads;
mod verify;
mod warning;

pub use backend::{Backend, LinkerCommand};
#[doc(hidden)]
pub use compiler_command::CompilerCommand;
pub use dialect::Dialect;
pub use error::Error;
pub use link::{Link, Outcome};
pub use process::find_tool;
pub use warning::{Warning, WarningKind};
