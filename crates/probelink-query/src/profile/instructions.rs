//! Where the instructions of x86 and arm64 start, and where each leads.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use object::Architecture;
use probelink::{Address, Offset};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Call,
    Jump(Address),
    Conditional(Address),
    /// As for a `switch`.
    Computed,
    Return,
    /// It raises an exception.
    Trap,
    /// It enters the kernel, or repeats itself, and then goes on. A branch record may start at it.
    Interruptible,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Instruction {
    pub address: Address,
    pub size: u64,
    pub flow: Flow,
}

impl Instruction {
    pub fn end(&self) -> Address {
        self.address + Offset(self.size)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InstructionSet {
    X86 { bits: u32 },
    Arm64,
}

fn flow_of_x86(instruction: &iced_x86::Instruction) -> Flow {
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch => Flow::Jump(Address(instruction.near_branch_target())),
        FlowControl::ConditionalBranch => Flow::Conditional(Address(instruction.near_branch_target())),
        FlowControl::IndirectBranch => Flow::Computed,
        FlowControl::Return => Flow::Return,
        FlowControl::Exception | FlowControl::Interrupt => Flow::Trap,
        FlowControl::Call | FlowControl::IndirectCall if instruction.mnemonic() == Mnemonic::Call => Flow::Call,
        FlowControl::Next if !instruction.is_string_instruction() => Flow::Next,
        _ => Flow::Interruptible,
    }
}

fn flow_of_arm64(address: Address, word: u32) -> Flow {
    // The field counts instructions, and is signed.
    let target = |lowest: u32, width: u32| {
        let count = (word << (32 - lowest - width)).cast_signed() >> (32 - width);
        Address(address.0.wrapping_add_signed(4 * i64::from(count)))
    };
    match word {
        _ if word & 0xfc00_0000 == 0x1400_0000 => Flow::Jump(target(0, 26)), // B
        _ if word & 0xff00_0000 == 0x5400_0000 => Flow::Conditional(target(5, 19)), // B.cond
        _ if word & 0x7e00_0000 == 0x3400_0000 => Flow::Conditional(target(5, 19)), // CBZ and CBNZ
        _ if word & 0x7e00_0000 == 0x3600_0000 => Flow::Conditional(target(5, 14)), // TBZ and TBNZ
        _ if word & 0xfc00_0000 == 0x9400_0000 => Flow::Call,                // BL
        _ if word & 0xfeff_0000 == 0xd63f_0000 => Flow::Call,                // BLR, also with authentication
        _ if word & 0xfeff_0000 == 0xd61f_0000 => Flow::Computed,            // BR, likewise
        _ if word & 0xffff_0000 == 0xd65f_0000 => Flow::Return,              // RET, likewise
        _ if word & 0xffe0_001f == 0xd400_0001 => Flow::Interruptible,       // SVC
        _ => Flow::Next,
    }
}

impl InstructionSet {
    pub fn of(architecture: Architecture) -> Option<Self> {
        match architecture {
            Architecture::X86_64 | Architecture::X86_64_X32 => Some(Self::X86 { bits: 64 }),
            Architecture::I386 => Some(Self::X86 { bits: 32 }),
            Architecture::Aarch64 | Architecture::Aarch64_Ilp32 => Some(Self::Arm64),
            _ => None,
        }
    }

    pub fn decode(self, start: Address, code: &[u8]) -> Vec<Instruction> {
        match self {
            Self::X86 { bits } => {
                let decoded = Decoder::with_ip(bits, code, start.0, DecoderOptions::NONE).into_iter();
                decoded
                    .map(|it| Instruction { address: Address(it.ip()), size: it.len() as u64, flow: flow_of_x86(&it) })
                    .collect()
            }
            Self::Arm64 => {
                let of_word = |(bytes, distance): (&[u8; 4], u64)| {
                    let address = start + Offset(distance);
                    Instruction { address, size: 4, flow: flow_of_arm64(address, u32::from_le_bytes(*bytes)) }
                };
                code.as_chunks().0.iter().zip((0..).step_by(4)).map(of_word).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The encodings are llvm-mc's.
    #[test]
    fn reads_each_branch_of_arm64() {
        for (word, flow) in [
            (0x17ff_fffe, Flow::Jump(Address(0xff8))),         // b -8
            (0x5400_0081, Flow::Conditional(Address(0x1010))), // b.ne +16
            (0xb4ff_ffe0, Flow::Conditional(Address(0xffc))),  // cbz x0, -4
            (0x3707_ffa1, Flow::Conditional(Address(0xff4))),  // tbnz w1, #0, -12
            (0xd61f_0100, Flow::Computed),                     // br x8
            (0xd65f_0fff, Flow::Return),                       // retab
            (0x9400_0001, Flow::Call),                         // bl +4
            (0xd63f_0100, Flow::Call),                         // blr x8
            (0xd503_201f, Flow::Next),                         // nop
        ] {
            assert_eq!(flow_of_arm64(Address(0x1000), word), flow, "{word:#x}");
        }
    }
}
