//! Links with a linker that knows nothing of probes and writes no map, as zig's does not.
//!
//! The generated object defines each DTrace symbol as a stub, so the linker takes the user's own objects and the debug
//! map stays true. Afterwards the sites are patched, and the stubs' symbols are removed. Such a linker also drops the
//! sections of pseudo probes, so the generated object makes space for those too.

mod evidence;
mod sections;

pub(super) use evidence::account;
pub(super) use sections::extra_sections;
