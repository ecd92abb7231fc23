//! Mach-O's names and numbers for processors.

use std::fmt;

const WIDE: u32 = 0x0100_0000;
/// The top byte of a subtype holds capabilities, such as arm64e's version of pointer authentication.
const SUBTYPE_MASK: u32 = 0x00ff_ffff;

const NAMES: [(&str, Cpu); 15] = [
    ("i386", Cpu::new(Cpu::X86, 3)),
    ("x86_64", Cpu::new(Cpu::X86_64, 3)),
    ("x86_64h", Cpu::new(Cpu::X86_64, 8)),
    ("arm", Cpu::new(Cpu::ARM, 0)),
    ("armv4t", Cpu::new(Cpu::ARM, 5)),
    ("armv6", Cpu::new(Cpu::ARM, 6)),
    ("armv7", Cpu::new(Cpu::ARM, 9)),
    ("armv7s", Cpu::new(Cpu::ARM, 11)),
    ("armv7k", Cpu::new(Cpu::ARM, 12)),
    ("armv6m", Cpu::new(Cpu::ARM, 14)),
    ("armv7m", Cpu::new(Cpu::ARM, 15)),
    ("armv7em", Cpu::new(Cpu::ARM, 16)),
    ("arm64", Cpu::new(Cpu::ARM64, 0)),
    ("arm64e", Cpu::new(Cpu::ARM64, 2)),
    ("arm64_32", Cpu::new(Cpu::ARM64_32, 1)),
];

/// A CPU type and subtype. It displays as `-arch` spells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpu {
    /// The header's `cputype`.
    pub family: u32,
    /// The header's `cpusubtype`.
    pub subtype: u32,
}

impl Cpu {
    /// The family of i386.
    pub const X86: u32 = 7;
    /// The family of x86_64.
    pub const X86_64: u32 = Self::X86 | WIDE;
    /// The family of 32-bit ARM and Thumb.
    pub const ARM: u32 = 12;
    /// The family of arm64 and arm64e.
    pub const ARM64: u32 = Self::ARM | WIDE;
    /// The family of arm64 with 32-bit pointers.
    pub const ARM64_32: u32 = Self::ARM | 0x0200_0000;

    /// From a header's two fields.
    pub const fn new(family: u32, subtype: u32) -> Self {
        Self { family, subtype }
    }

    /// From the operand of `-arch`.
    pub fn from_name(name: &str) -> Option<Self> {
        NAMES.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    /// The name of the subtype, or else of the family.
    pub fn name(self) -> Option<&'static str> {
        let family = || NAMES.iter().filter(move |entry| entry.1.same_family(self));
        family().find(|entry| entry.1.subtype == self.subtype & SUBTYPE_MASK).or(family().next()).map(|entry| entry.0)
    }

    /// Whether both have one instruction set and pointer size.
    pub fn same_family(self, other: Self) -> bool {
        self.family == other.family
    }

    /// Whether pointers have 64 bits.
    pub fn is_wide(self) -> bool {
        self.family & WIDE != 0
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "CPU type {:#x}", self.family),
        }
    }
}
