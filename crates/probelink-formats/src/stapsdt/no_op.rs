//! Which instructions do nothing. Any of them is a valid site.

use goblin::elf::header::{EM_386, EM_AARCH64, EM_X86_64};

/// The longest instruction of x86.
const MAX_X86_LENGTH: usize = 15;

/// What assemblers for i386 pad with: moves of a register into itself, by `mov` and by `lea`.
const I386_FILLERS: [&[u8]; 9] = [
    &[0x89, 0xf6],
    &[0x8b, 0xff],
    &[0x8d, 0x76, 0],
    &[0x8d, 0x74, 0x26, 0],
    &[0x8d, 0xb6, 0, 0, 0, 0],
    &[0x8d, 0xbf, 0, 0, 0, 0],
    &[0x8d, 0xb4, 0x26, 0, 0, 0, 0],
    &[0x8d, 0xbc, 0x27, 0, 0, 0, 0],
    &[0x87, 0xdb],
];

fn is_x86_no_op(code: &[u8], is_64_bit: bool) -> bool {
    // The prefixes for the size of operands and for segments only make it longer.
    let prefixes = code.iter().take(MAX_X86_LENGTH).take_while(|byte| matches!(byte, 0x66 | 0x2e | 0x3e)).count();
    match code[prefixes..] {
        [0x90, ..] | [0x0f, 0x1f, _, ..] => true,
        // With the lowest bit of a REX prefix, 0x90 is an exchange.
        [rex @ 0x40..=0x4f, 0x90, ..] if is_64_bit => rex & 1 == 0,
        [0x40..=0x4f, 0x0f, 0x1f, _, ..] if is_64_bit => true,
        _ => !is_64_bit && I386_FILLERS.iter().any(|filler| code[prefixes..].starts_with(filler)),
    }
}

/// Whether `code` starts with a no-op. On a processor that is not listed here, anything may be one.
pub(super) fn may_start_with_no_op(machine: u16, code: &[u8]) -> bool {
    match machine {
        EM_X86_64 | EM_386 => is_x86_no_op(code, machine == EM_X86_64),
        // `nop` is the first of the hints, which differ in the bits of this mask.
        EM_AARCH64 => code.first_chunk().is_some_and(|&word| u32::from_le_bytes(word) & !0xfe0 == 0xd503_201f),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_no_ops_of_intels_manual_and_their_neighbours() {
        let no_ops: [&[u8]; 5] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x48, 0x90],
        ];
        assert!(no_ops.iter().all(|code| may_start_with_no_op(EM_X86_64, code)));
        // `xchg %eax, %r8d`, `pause`, `mov %esi, %esi` (which clears the upper half), `ret`, and a cut instruction.
        let others: [&[u8]; 5] = [&[0x41, 0x90], &[0xf3, 0x90], &[0x89, 0xf6], &[0xc3], &[0x66]];
        assert!(!others.iter().any(|code| may_start_with_no_op(EM_X86_64, code)));
        assert!(may_start_with_no_op(EM_386, &[0x89, 0xf6]) && !may_start_with_no_op(EM_386, &[0x48, 0x90]));
    }
}
