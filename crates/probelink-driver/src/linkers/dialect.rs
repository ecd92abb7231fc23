//! How a host names its linker.

/// A kind of linker: how it spells its arguments, and what it tells of its work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// ld64.lld.
    Ld64Lld,
    /// Apple's ld64, and any other linker that takes its arguments and writes its map.
    Ld64,
    /// `zig cc` and `zig c++`. The first argument is `cc` or `c++`.
    Zig,
    /// GNU ld, for ELF or MinGW, and any other linker that takes its arguments.
    Gnu,
    /// ld.lld, for ELF or MinGW. It takes no abbreviated options.
    LdLld,
    /// lld-link.
    LldLink,
    /// The linker of Xcode 15 and later.
    LdPrime,
    /// GNU gold.
    Gold,
    /// mold.
    Mold,
    /// wild.
    Wild,
}
