//! A32, the 32-bit ARM instruction set.
//!
//! A branch is a 4-bit condition, `101`, a link bit and a 24-bit count of words from 8 bytes on. Condition `1111`
//! makes it `BLX`, which always calls and switches to Thumb.

use probelink_comdat::{Address, Offset};
use probelink_dtrace::{DataModel, SiteKind};

use crate::arch::handler::{
    ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk, displaced, displacement,
};

const RELOC_BR24: u32 = 5;
const CONDITION_MASK: u32 = 0xf000_0000;
const ALWAYS: u32 = 0xe000_0000;
const BRANCH_MASK: u32 = 0x0e00_0000;
const B: u32 = 0x0a00_0000;
const LINK: u32 = 0x0100_0000;
const MOV_R0_R0: u32 = 0x01a0_0000;
const EOR_R0_R0_R0: u32 = 0x0020_0000;
const BX_LR: u32 = 0x012f_ff1e;

/// The handler for A32 code. Objects mix it with Thumb: see [`ArmAndThumb`](super::ArmAndThumb).
#[derive(Debug, Clone, Copy)]
pub struct Arm;

impl ArchHandler for Arm {
    fn name(&self) -> &str {
        "arm"
    }

    fn data_model(&self) -> DataModel {
        DataModel::Ilp32
    }

    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault> {
        let instruction = Code::read_word(code, relocation.require(RELOC_BR24)?)?;
        let word = instruction.word();
        let flow = match (word & CONDITION_MASK, word & LINK) {
            _ if word & BRANCH_MASK != B => return Err(SiteFault::UnknownInstruction(instruction)),
            (CONDITION_MASK, _) | (ALWAYS, LINK) => Flow::Call,
            (_, LINK) => Flow::ConditionalCall,
            _ => Flow::Jump,
        };
        Ok(Branch::new(relocation.offset, instruction, flow))
    }

    fn no_op(&self, _mode: Mode, kind: SiteKind) -> Code {
        Code::from_word(ALWAYS | if kind == SiteKind::Probe { MOV_R0_R0 } else { EOR_R0_R0_R0 })
    }

    fn thunk(&self, mode: Mode, _flow: Flow, kind: SiteKind) -> Thunk {
        Thunk::new(&[], self.no_op(mode, kind), &(ALWAYS | BX_LR).to_le_bytes())
    }

    fn redirect(&self, branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault> {
        // The thunk is A32 code, so a BLX becomes a BL.
        let opcode = if branch.flow == Flow::Call { ALWAYS | B | LINK } else { branch.code.word() & 0xff00_0000 };
        Ok(Code::from_word(opcode | displacement(from + Offset(8), to, 2, 24)?))
    }

    fn destination(&self, branch: &Branch, from: Address) -> Option<Address> {
        let word = branch.code.word();
        // In a BLX, the link bit stands for one more halfword.
        let halfword = word & CONDITION_MASK == CONDITION_MASK && word & LINK != 0;
        Some(displaced(from + Offset(if halfword { 10 } else { 8 }), word, 2, 24))
    }

    fn silence(&self, branch: &Branch, kind: SiteKind) -> Option<Code> {
        let condition = branch.code.word() & CONDITION_MASK;
        match (branch.flow, kind) {
            (Flow::Jump, SiteKind::Probe) => Some(Code::from_word(condition | BX_LR)),
            (Flow::Jump, SiteKind::IsEnabled) => None,
            (_, SiteKind::Probe) => Some(self.no_op(branch.mode, kind)),
            (_, SiteKind::IsEnabled) => Some(Code::from_word(condition | EOR_R0_R0_R0)),
        }
    }
}
