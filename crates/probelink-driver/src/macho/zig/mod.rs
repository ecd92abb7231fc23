//! `zig cc`. It knows nothing of probes and writes no map.
//!
//! The generated object defines each DTrace symbol as a stub, so zig links the user's own objects and the debug map
//! stays true. Last, the stubs' symbols are removed. zig drops the sections of pseudo probes, so the generated object
//! also makes space for those.

mod commands;
mod evidence;
mod sections;

pub(super) use commands::{commands, compilations, readable_sources};
pub(super) use evidence::account;
pub(super) use sections::extra_sections;
