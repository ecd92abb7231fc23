//! T32, the Thumb instruction set.
//!
//! A 32-bit branch is two halfwords, `11110 S imm10` and `1 L J1 T J2 imm11`: `BL` has L and T, `BLX` only L, and
//! `B.W` only T. It has no condition of its own; an `IT` up to four instructions earlier gives it one.

use probelink_comdat::{Address, Offset};
use probelink_dtrace::{DataModel, SiteKind};

use crate::arch::handler::{
    ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk, displaced, displacement,
};

pub(super) const RELOC_BR22: u32 = 6;
const OPCODE_MASK: u32 = 0xd000_f800;
const BL: u32 = 0xd000_f000;
const BLX: u32 = 0xc000_f000;
const B_W: u32 = 0x9000_f000;
const MOV_R8_R8: u32 = 0x46c0;
const EORS_R0_R0: u32 = 0x4040;
const BX_LR: u32 = 0x4770;

/// The handler for Thumb code. Objects mix it with A32: see [`ArmAndThumb`](super::ArmAndThumb).
#[derive(Debug, Clone, Copy)]
pub struct Thumb;

fn starts_wide_instruction(halfword: &[u8; 2]) -> bool {
    halfword[1] >= 0xe8
}

/// How many instructions of an IT block are left after `code`, which ends where an instruction starts.
///
/// Decoding forwards would have to know where the data in a function is. Instead, a halfword starts an instruction if
/// an even number of halfwords that could start a wide one lead up to it.
fn left_in_it_block(code: &[[u8; 2]]) -> u32 {
    let left_after = |start: usize| {
        let [mask, 0xbf] = code[start] else { return None };
        let leading = || code[..start].iter().rev().take_while(|halfword| starts_wide_instruction(halfword)).count();
        if mask & 0x0f == 0 || leading() % 2 == 1 {
            return None;
        }
        let (mut left, mut at) = (4 - mask.trailing_zeros(), start + 1);
        while at < code.len() && left > 0 {
            at += if starts_wide_instruction(&code[at]) { 2 } else { 1 };
            left -= 1;
        }
        (at == code.len()).then_some(left)
    };
    (code.len().saturating_sub(7)..code.len()).rev().find_map(left_after).unwrap_or(0)
}

impl ArchHandler for Thumb {
    fn name(&self) -> &str {
        "arm"
    }

    fn data_model(&self) -> DataModel {
        DataModel::Ilp32
    }

    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault> {
        let at = relocation.require(RELOC_BR22)?;
        let instruction = Code::read_word(code, at)?;
        let flow = match (instruction.word() & OPCODE_MASK, left_in_it_block(code[..at].as_chunks().0)) {
            _ if at % 2 != 0 => return Err(SiteFault::Misaligned),
            (BL | BLX, 0) => Flow::Call,
            (BL | BLX, 1) => Flow::ConditionalCall,
            (B_W, 0 | 1) => Flow::Jump,
            (BL | BLX | B_W, _) => return Err(SiteFault::InsideItBlock),
            _ => return Err(SiteFault::UnknownInstruction(instruction)),
        };
        Ok(Branch { mode: Mode::Alternate, ..Branch::new(relocation.offset, instruction, flow) })
    }

    fn no_op(&self, _mode: Mode, kind: SiteKind) -> Code {
        Code::from_word(MOV_R8_R8 << 16 | if kind == SiteKind::Probe { MOV_R8_R8 } else { EORS_R0_R0 })
    }

    fn thunk(&self, mode: Mode, _flow: Flow, kind: SiteKind) -> Thunk {
        Thunk::new(&[], self.no_op(mode, kind), &(MOV_R8_R8 << 16 | BX_LR).to_le_bytes())
    }

    fn redirect(&self, branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault> {
        let field = displacement(from + Offset(4), to, 1, 24)?;
        let sign = field >> 23;
        let [j1, j2] = [22, 21].map(|bit| !(field >> bit ^ sign) & 1);
        let operand = sign << 10 | field >> 11 & 0x3ff | (j1 << 13 | j2 << 11 | field & 0x7ff) << 16;
        // The thunk is Thumb code, so a BLX becomes a BL.
        Ok(Code::from_word(if branch.flow == Flow::Jump { B_W } else { BL } | operand))
    }

    fn destination(&self, branch: &Branch, from: Address) -> Option<Address> {
        let word = branch.code.word();
        let sign = word >> 10 & 1;
        let [i1, i2] = [29, 27].map(|bit| !(word >> bit ^ sign) & 1);
        let field = sign << 23 | i1 << 22 | i2 << 21 | (word & 0x3ff) << 11 | word >> 16 & 0x7ff;
        // A BLX counts from the start of a word, since it leads to A32 code.
        let pc = if word & OPCODE_MASK == BLX { Address(from.0 & !3) } else { from };
        Some(displaced(pc + Offset(4), field, 1, 24))
    }

    /// In an IT block the first halfword inherits the condition, and the second always runs.
    fn silence(&self, branch: &Branch, kind: SiteKind) -> Option<Code> {
        match (branch.flow, kind) {
            (Flow::Jump, SiteKind::Probe) => Some(Code::from_word(MOV_R8_R8 << 16 | BX_LR)),
            (Flow::Jump, SiteKind::IsEnabled) => None,
            _ => Some(self.no_op(branch.mode, kind)),
        }
    }

    fn stored_address(&self, _mode: Mode, site: Address) -> Address {
        Address(site.0 | 1)
    }

    fn site_address(&self, stored: Address) -> (Address, Mode) {
        (Address(stored.0 & !1), Mode::Alternate)
    }
}
