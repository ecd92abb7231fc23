//! A64, for arm64, arm64e and arm64_32.
//!
//! `B` and `BL` are `?00101` and a 26-bit count of words; the top bit makes the call.

use probelink_comdat::{Address, Offset};
use probelink_dtrace::{DataModel, SiteKind};

use crate::arch::handler::{
    ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk, displaced, displacement,
};

const RELOC_BRANCH26: u32 = 2;
const OPCODE_MASK: u32 = 0xfc00_0000;
const B: u32 = 0x1400_0000;
const BL: u32 = 0x9400_0000;
const NOP: u32 = 0xd503_201f;
const MOVZ_X0_0: u32 = 0xd280_0000;
/// arm64e authenticates the link register before a tail call, so a plain return is right there too.
const RET: u32 = 0xd65f_03c0;

/// The handler for A64 code.
#[derive(Debug, Clone, Copy)]
pub struct Arm64(DataModel);

impl Arm64 {
    /// For arm64 and arm64e.
    pub const LP64: Self = Self(DataModel::Lp64);
    /// For arm64_32.
    pub const ILP32: Self = Self(DataModel::Ilp32);
}

impl ArchHandler for Arm64 {
    fn name(&self) -> &str {
        if self.0 == DataModel::Lp64 { "arm64" } else { "arm64_32" }
    }

    fn data_model(&self) -> DataModel {
        self.0
    }

    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault> {
        let at = relocation.require(RELOC_BRANCH26)?;
        let instruction = Code::read_word(code, at)?;
        let flow = match instruction.word() & OPCODE_MASK {
            _ if at % 4 != 0 => return Err(SiteFault::Misaligned),
            BL => Flow::Call,
            B => Flow::Jump,
            _ => return Err(SiteFault::UnknownInstruction(instruction)),
        };
        Ok(Branch::new(relocation.offset, instruction, flow))
    }

    fn no_op(&self, _mode: Mode, kind: SiteKind) -> Code {
        Code::from_word(if kind == SiteKind::Probe { NOP } else { MOVZ_X0_0 })
    }

    fn thunk(&self, mode: Mode, _flow: Flow, kind: SiteKind) -> Thunk {
        Thunk::new(&[], self.no_op(mode, kind), &RET.to_le_bytes())
    }

    fn redirect(&self, branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault> {
        Ok(Code::from_word(branch.code.word() & OPCODE_MASK | displacement(from, to, 2, 26)?))
    }

    fn destination(&self, branch: &Branch, from: Address) -> Option<Address> {
        Some(displaced(from, branch.code.word(), 2, 26))
    }

    fn find_branches(&self, code: &[u8], start: Address, visit: &mut dyn FnMut(Address, Address)) {
        for (word, at) in code.as_chunks().0.iter().zip((0..).step_by(4)) {
            let word = u32::from_le_bytes(*word);
            if matches!(word & OPCODE_MASK, B | BL) {
                let from = start + Offset(at);
                visit(from, displaced(from, word, 2, 26));
            }
        }
    }

    fn silence(&self, _branch: &Branch, kind: SiteKind) -> Option<Code> {
        (kind == SiteKind::Probe).then(|| Code::from_word(RET))
    }
}
