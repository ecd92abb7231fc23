//! libprobelink: the probelink pass for linkers written in C, C++ or Zig.
//!
//! There are two ways in. `probelink_link` does a whole link around the host's linker. A `probelink_pass` does one
//! phase at a time, for a linker with its own layout. An ELF linker needs only `probelink_repair_new`, on its finished image.
//!
//! Errors. A function that can fail returns a `probelink_status`, and its last parameter is `error`. On failure, unless
//! `error` is null, `*error` gets a new object that the caller frees. On success `*error` is set to null. Other outputs
//! are written only on success. A null pointer, an index out of range and a call out of order are errors, and no
//! exception or panic leaves the library.
//!
//! Ownership. What the caller passes in stays the caller's, and is read only during the call, unless the function says
//! otherwise. Each handle has one owner, who frees it once with its own function. Freeing null does nothing. Pointers
//! that a handle gives out are the handle's, and last until it is freed. Strings end in NUL; paths may hold any bytes.
//!
//! Growth. A struct whose first field is `size` may gain fields in later versions. Zero it, and set `size` to its
//! `sizeof`. Enums may gain values.
//!
//! Threads. The library has no global state. Calls on different handles, and links to different outputs, may run in
//! parallel. So may calls on one handle that all take it as `const`. Callbacks come on the thread of the call, and must
//! not throw or `longjmp`.

// This crate is the C boundary, and its names are those of the header, which `cargo xtask header` makes from it.
#![allow(unsafe_code, non_camel_case_types)]
// The rules for all pointers are above, and the header need not repeat them at each function.
#![allow(clippy::missing_safety_doc)]

mod boundary;
mod error;
mod header;
mod link;
mod options;
mod owned;
mod pass;
mod repair;

use std::ffi::c_char;

pub use error::*;
pub use header::*;
pub use link::*;
pub use options::*;
pub use pass::*;
pub use repair::*;

/// The version of the library that is loaded, as `MAJOR.MINOR.PATCH`. The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn probelink_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
