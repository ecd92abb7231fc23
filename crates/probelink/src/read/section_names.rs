//! Where compilers put pseudo probes.

/// Records in ELF and COFF.
pub const RECORDS: &str = ".pseudo_probe";
/// Descriptors in ELF and COFF.
pub const DESCRIPTORS: &str = ".pseudo_probe_desc";
/// Records in Mach-O.
pub const MACHO_RECORDS: &str = "__probes";
/// Descriptors in Mach-O.
pub const MACHO_DESCRIPTORS: &str = "__probe_descs";
/// The Mach-O segment that linkers copy into the image. They drop the other one, `__LLVM`.
pub const MACHO_SEGMENT: &str = "__PSEUDO_PROBE";
