//! The other names of the program.

/// The other names of the binary, each with the command that it stands for.
pub(crate) const NAMES: [(&str, &str); 5] = [
    ("ld64.probelink", "link"),
    ("ld.probelink", "link-elf"),
    ("dtrace", "dtrace"),
    ("probelink-cc", "cc"),
    ("probelink-c++", "c++"),
];

/// Names that are not installed, and that only cargo is told of.
pub(crate) const PRIVATE_NAMES: [(&str, &str); 2] = [(RUSTC_WRAPPER, "rustc-wrapper"), (RUSTDOC, "rustdoc-wrapper")];

/// The names under which cargo runs probelink.
pub const RUSTC_WRAPPER: &str = "probelink-rustc";
pub const RUSTDOC: &str = "probelink-rustdoc";

/// The variable that is set under `probelink cargo`.
pub const CARGO_SETUP: &str = "PROBELINK_CARGO";
