//! What a file is, by its first bytes.

/// The kinds of file that reach a linker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A thin little-endian Mach-O object or image.
    MachO,
    /// A universal file, with one slice per architecture.
    Fat,
    /// An `ar` archive, thin or not; also an rlib or a `.lib`.
    Archive,
    /// An ELF object or image.
    Elf,
    /// A COFF object.
    Coff,
    /// A COFF object with 32-bit section numbers.
    CoffBig,
    /// A Windows image.
    Pe,
    /// An AIX object or image.
    Xcoff,
    /// LLVM bitcode.
    Bitcode,
    /// Anything else.
    Other,
}

impl FileKind {
    /// The kind that `bytes` claim to be. A cut file still has its kind.
    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] => Self::MachO,
            [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => Self::Fat,
            [0x7f, b'E', b'L', b'F', ..] => Self::Elf,
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Self::Bitcode,
            _ if bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n") => Self::Archive,
            _ => match object::FileKind::parse(bytes) {
                Ok(object::FileKind::Coff) => Self::Coff,
                Ok(object::FileKind::CoffBig) => Self::CoffBig,
                Ok(object::FileKind::Pe32 | object::FileKind::Pe64) => Self::Pe,
                Ok(object::FileKind::Xcoff32 | object::FileKind::Xcoff64) => Self::Xcoff,
                _ => Self::Other,
            },
        }
    }
}
