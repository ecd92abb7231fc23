//! The container of a DirectX shader, and the parts of it that debuggers read.
//!
//! A container is `DXBC`, a digest, a version, a size, and the offsets of its parts. Each part is four letters, a size
//! and its bytes. A shader's PDB holds such a container too.
//!
//! | Part | Holds |
//! |---|---|
//! | `DXIL`, `ILDB` | The program as bitcode of LLVM 3.7, without and with debug information |
//! | `ILDN` | The name of the PDB |
//! | `HASH` | The digest by which a shader and its PDB belong together |
//! | `SRCI` | The sources and the compiler's arguments |

mod fields;
mod program;
mod source_info;

pub use program::{Function, Instruction, Place, Program};
pub use source_info::SourceInfo;

use crate::bytes::until_nul;
use crate::dxil::fields::{part_of, word};
use crate::error::{FormatError, Result};

/// The parts of a shader.
#[derive(Debug, Clone)]
pub struct Container<'a> {
    parts: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Container<'a> {
    /// Whether `bytes` claim to be one.
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(b"DXBC")
    }

    /// Reads the table of parts.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !Self::is_one(bytes) {
            return Err(FormatError::new("not a shader container"));
        }
        let mut parts = Vec::new();
        for index in 0..word(bytes, 28)? {
            let start = word(bytes, 32 + 4 * index)?;
            let name = part_of(bytes, start, 4, "a part")?;
            parts.push((name, part_of(bytes, start + 8, word(bytes, start + 4)?, "a part")?));
        }
        Ok(Self { parts })
    }

    fn part(&self, name: &str) -> Option<&'a [u8]> {
        self.parts.iter().find(|(known, _)| *known == name.as_bytes()).map(|&(_, bytes)| bytes)
    }

    /// The shader's digest, which its PDB has too.
    pub fn digest(&self) -> Option<&'a [u8]> {
        self.part("HASH")?.get(4..)
    }

    /// The file name that the compiler gave the PDB.
    pub fn pdb_name(&self) -> Option<&'a [u8]> {
        self.part("ILDN")?.get(4..).map(until_nul)
    }

    /// Whether its program has debug information.
    pub fn has_debug_program(&self) -> bool {
        self.part("ILDB").is_some()
    }

    /// The bitcode of its program, with debug information if it has any.
    pub fn bitcode(&self) -> Result<Option<&'a [u8]>> {
        let Some(part) = self.part("ILDB").or(self.part("DXIL")) else { return Ok(None) };
        // After a version and a size come `DXIL`, a version, and the place of the bitcode from that `DXIL`.
        part_of(part, 8 + word(part, 16)?, word(part, 20)?, "the bitcode").map(Some)
    }

    /// The `SRCI` part. `inflate` undoes zlib, and gets the size that it must give.
    pub fn source_info(&self, inflate: impl Fn(&[u8], usize) -> Result<Vec<u8>>) -> Result<Option<SourceInfo>> {
        self.part("SRCI").map(|part| SourceInfo::parse(part, &inflate)).transpose()
    }
}
