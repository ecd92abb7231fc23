//! i386 and x86_64.
//!
//! The relocation is on the last four bytes of `call` (`e8`), `jmp` (`e9`) or, from `-Os`, `jcc` (`0f 8x`). The DOF
//! stores the address of a no-op's second byte, where the relocation of a call was.

use probelink_comdat::{Address, Offset};
use probelink_dtrace::{DataModel, SiteKind};

use crate::arch::handler::{
    ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk, displaced, displacement,
};

const GENERIC_RELOC_VANILLA: u32 = 0;
const X86_64_RELOC_BRANCH: u32 = 2;
const CALL: u8 = 0xe8;
const JMP: u8 = 0xe9;
const ESCAPE: u8 = 0x0f;
const RET: u8 = 0xc3;
const NOP: u8 = 0x90;

/// The handler for x86 code.
#[derive(Debug, Clone, Copy)]
pub struct X86(DataModel);

impl X86 {
    /// For 32-bit code.
    pub const I386: Self = Self(DataModel::Ilp32);
    /// For 64-bit code.
    pub const X86_64: Self = Self(DataModel::Lp64);
}

/// The branch whose last four bytes are at `at`.
fn branch_before(code: &[u8], at: usize) -> Result<Branch, SiteFault> {
    let [a, b, c, d] = Code::read_word(code, at)?.word().to_le_bytes();
    let (instruction, flow) = match code[..at] {
        [.., CALL] => (Code::new([CALL, a, b, c, d]), Flow::Call),
        [.., JMP] => (Code::new([JMP, a, b, c, d]), Flow::Jump),
        [.., ESCAPE, condition @ 0x80..=0x8f] => (Code::new([ESCAPE, condition, a, b, c, d]), Flow::Jump),
        [.., opcode] => return Err(SiteFault::UnknownInstruction(Code::new([opcode, a, b, c, d]))),
        [] => return Err(SiteFault::Truncated),
    };
    Ok(Branch::new(Offset((at + 4 - instruction.len()) as u64), instruction, flow))
}

impl ArchHandler for X86 {
    fn name(&self) -> &str {
        if self.0 == DataModel::Lp64 { "x86_64" } else { "i386" }
    }

    fn data_model(&self) -> DataModel {
        self.0
    }

    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault> {
        let at =
            relocation.require(if self.0 == DataModel::Lp64 { X86_64_RELOC_BRANCH } else { GENERIC_RELOC_VANILLA })?;
        branch_before(code, at)
    }

    fn no_op(&self, _mode: Mode, kind: SiteKind) -> Code {
        match kind {
            SiteKind::Probe => Code::new([NOP, 0x0f, 0x1f, 0x40, 0x00]),
            // xor eax, eax
            SiteKind::IsEnabled => Code::new([0x33, 0xc0, NOP, NOP, NOP]),
        }
    }

    /// The kernel reads stack arguments as a caller leaves them, so the return address waits in a scratch register
    /// that carries no argument: r11, or ecx.
    fn thunk(&self, mode: Mode, _flow: Flow, kind: SiteKind) -> Thunk {
        match self.0 {
            DataModel::Lp64 => Thunk::new(&[0x41, 0x5b], self.no_op(mode, kind), &[0x41, 0x53, RET]),
            DataModel::Ilp32 => Thunk::new(&[0x59], self.no_op(mode, kind), &[0x51, RET]),
        }
    }

    fn redirect(&self, branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault> {
        let [a, b, c, d] = displacement(from + Offset(branch.code.len() as u64), to, 0, 32)?.to_le_bytes();
        match *branch.code {
            [opcode, _, _, _, _] => Ok(Code::new([opcode, a, b, c, d])),
            [escape, condition, _, _, _, _] => Ok(Code::new([escape, condition, a, b, c, d])),
            _ => Err(SiteFault::UnknownInstruction(branch.code)),
        }
    }

    fn destination(&self, branch: &Branch, from: Address) -> Option<Address> {
        let field = u32::from_le_bytes(*branch.code.last_chunk()?);
        Some(displaced(from + Offset(branch.code.len() as u64), field, 0, 32))
    }

    fn find_branches(&self, code: &[u8], start: Address, visit: &mut dyn FnMut(Address, Address)) {
        for opcode in memchr::memchr3_iter(CALL, JMP, ESCAPE, code) {
            let field = opcode + if code[opcode] == ESCAPE { 2 } else { 1 };
            let from = start + Offset(opcode as u64);
            if let Ok(branch) = branch_before(code, field)
                && branch.start.0 == opcode as u64
                && let Some(to) = self.destination(&branch, from)
            {
                visit(from, to);
            }
        }
    }

    fn silence(&self, branch: &Branch, kind: SiteKind) -> Option<Code> {
        let [a, b, c, d] = if kind == SiteKind::Probe { [RET, NOP, NOP, NOP] } else { [0x33, 0xc0, RET, NOP] };
        match *branch.code {
            [JMP, ..] => Some(Code::new([a, b, c, d, NOP])),
            // A short jump over the return, on the opposite condition.
            [ESCAPE, condition, ..] => Some(Code::new([0x70 | (condition & 0x0f) ^ 1, 4, a, b, c, d])),
            _ => None,
        }
    }

    fn stored_address(&self, _mode: Mode, site: Address) -> Address {
        site + Offset(1)
    }

    fn site_address(&self, stored: Address) -> (Address, Mode) {
        (Address(stored.0.wrapping_sub(1)), Mode::Main)
    }
}
