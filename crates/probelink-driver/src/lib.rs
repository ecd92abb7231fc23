//! Runs the probelink pass around an existing linker: lld, Apple's linkers, zig, GNU ld, gold, mold or wild.
//!
//! [`Link::run`] is the engine of `probelink link`. It starts the linker as a program and catches signals, so it belongs
//! in a process of its own. [`Link::run_with`] is for a host that runs the linker itself, through a [`Backend`].

// To follow a link, start at `link`, and go on to `screen` and `pipeline`.
mod format;
mod ledger;
mod link;
mod pipeline;
mod screen;

// What every link needs, in the order in which it needs it.
mod command;
mod inputs;
mod linkers;
mod output;
mod run;

// The formats. `sections` and `records` are what ELF and PE have in common.
mod elf;
mod macho;
mod records;
mod sections;

mod bare_compiler;
mod compiler_output;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod warning;

#[doc(hidden)]
pub use bare_compiler::BareCompiler;
#[doc(hidden)]
pub use command::compiler::CompilerCommand;
#[doc(hidden)]
pub use compiler_output::CompilerOutput;
pub use error::Error;
pub use link::{Link, Outcome};
pub use linkers::dialect::Dialect;
pub use run::backend::{Backend, LinkerCommand};
pub use run::find::find_tool;
#[doc(hidden)]
pub use run::find::{bare_linker, is_inside_pass, named_linker};
pub use warning::{Warning, WarningKind};
