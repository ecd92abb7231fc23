//! The basic blocks of machine code. All instructions of one run equally often, so a sample of any counts for its probes.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use object::{Architecture, Object, ObjectSection};
use probelink::{Address, Offset};

use crate::pseudo::Function;

/// An instruction that ends a block. A call does not.
#[derive(Debug, PartialEq, Eq)]
struct Branch {
    /// The instruction after it.
    next: Address,
    target: Target,
}

#[derive(Debug, PartialEq, Eq)]
enum Target {
    Known(Address),
    /// As for a `switch`.
    Computed,
    Caller,
}

fn x86_branches(bits: u32, start: Address, code: &[u8]) -> Vec<Branch> {
    let mut branches = Vec::new();
    for instruction in Decoder::with_ip(bits, code, start.0, DecoderOptions::NONE) {
        let target = match instruction.flow_control() {
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                Target::Known(Address(instruction.near_branch_target()))
            }
            FlowControl::IndirectBranch => Target::Computed,
            FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => Target::Caller,
            _ => continue,
        };
        branches.push(Branch { next: Address(instruction.next_ip()), target });
    }
    branches
}

fn arm64_branches(start: Address, code: &[u8]) -> Vec<Branch> {
    let mut branches = Vec::new();
    for (bytes, distance) in code.as_chunks().0.iter().zip((0..).step_by(4)) {
        let word = u32::from_le_bytes(*bytes);
        let address = start + Offset(distance);
        // The field counts instructions, and is signed.
        let to_field = |lowest: u32, width: u32| {
            let count = (word << (32 - lowest - width)).cast_signed() >> (32 - width);
            Target::Known(Address(address.0.wrapping_add_signed(4 * i64::from(count))))
        };
        let target = match word {
            _ if word & 0xfc00_0000 == 0x1400_0000 => to_field(0, 26), // B
            _ if word & 0xff00_0000 == 0x5400_0000 => to_field(5, 19), // B.cond
            _ if word & 0x7e00_0000 == 0x3400_0000 => to_field(5, 19), // CBZ and CBNZ
            _ if word & 0x7e00_0000 == 0x3600_0000 => to_field(5, 14), // TBZ and TBNZ
            _ if word & 0xfeff_0000 == 0xd61f_0000 => Target::Computed, // BR, also with authentication
            _ if word & 0xffff_0000 == 0xd65f_0000 => Target::Caller,  // RET, likewise
            _ => continue,
        };
        branches.push(Branch { next: address + Offset(4), target });
    }
    branches
}

/// None if the code is not there, or is for another processor.
fn branches(file: &object::File, function: &Function) -> Option<Vec<Branch>> {
    let code = file.sections().find_map(|section| section.data_range(function.start.0, function.size).ok()?)?;
    match file.architecture() {
        Architecture::X86_64 | Architecture::X86_64_X32 => Some(x86_branches(64, function.start, code)),
        Architecture::I386 => Some(x86_branches(32, function.start, code)),
        Architecture::Aarch64 | Architecture::Aarch64_Ilp32 => Some(arm64_branches(function.start, code)),
        _ => None,
    }
}

/// Where each block of `function` starts, in order. `code` is the image, unless that is only a debug file.
///
/// `probes` are the addresses of the function's probes of blocks, in order. They stand for the targets that are not known.
pub(super) fn starts(code: Option<&object::File>, function: &Function, probes: &[Address]) -> Vec<Address> {
    let branches = code.and_then(|file| branches(file, function));
    let mut starts = vec![function.start];
    for branch in branches.iter().flatten() {
        starts.push(branch.next);
        if let Target::Known(target) = branch.target {
            starts.push(target);
        }
    }
    if branches.is_none_or(|branches| branches.iter().any(|branch| branch.target == Target::Computed)) {
        // The first probe's block starts with the prologue.
        starts.extend(probes.iter().filter(|&probe| Some(probe) != probes.first()));
    }
    starts.retain(|start| (function.start..function.end()).contains(start));
    starts.sort_unstable();
    starts.dedup();
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The encodings are llvm-mc's.
    #[test]
    fn reads_each_branch_of_arm64() {
        let to = |address| Some(Target::Known(Address(address)));
        for (word, target) in [
            (0x17ff_fffe_u32, to(0xff8)),          // b -8
            (0x5400_0081, to(0x1010)),             // b.ne +16
            (0xb4ff_ffe0, to(0xffc)),              // cbz x0, -4
            (0x3707_ffa1, to(0xff4)),              // tbnz w1, #0, -12
            (0xd61f_0100, Some(Target::Computed)), // br x8
            (0xd65f_0fff, Some(Target::Caller)),   // retab
            (0x9400_0001, None),                   // bl +4
            (0xd63f_0100, None),                   // blr x8
        ] {
            let wanted = Vec::from_iter(target.map(|target| Branch { next: Address(0x1004), target }));
            assert_eq!(arm64_branches(Address(0x1000), &word.to_le_bytes()), wanted, "{word:#x}");
        }
    }
}
