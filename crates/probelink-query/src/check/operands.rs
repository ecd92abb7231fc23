//! Which arguments of a note the tracers can read.
//!
//! An argument is `SIZE@OPERAND`, and the operand is whatever the compiler would give the assembler. No tracer has a whole
//! assembler. All of them read a general register, and a number added to one. All but perf read a constant: it leaves
//! that argument out, which is no fault here, since nearly every program has one.

use object::Architecture;

/// libbpf refuses a probe that has more.
const MAX_ARGUMENTS: usize = 12;
const USE_REGISTERS: &str = "compile with -DSTAP_SDT_ARG_CONSTRAINT=nr, or use the header of probelink dtrace";
const USE_OUR_HEADER: &str = "use the header of probelink dtrace";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Fault {
    pub tracers: &'static str,
    pub cure: &'static str,
    /// Whether only one old version of one tracer has it.
    pub is_minor: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unreadable<'a> {
    pub index: usize,
    pub text: &'a str,
    pub fault: Fault,
}

fn fault(tracers: &'static str, cure: &'static str) -> Option<Fault> {
    Some(Fault { tracers, cure, is_minor: false })
}

fn is_number(text: &str) -> bool {
    text.parse::<i128>().is_ok()
}

/// Whether `text` is `prefix` and a number up to `last`.
fn is_numbered(text: &str, prefix: &str, last: u8) -> bool {
    text.strip_prefix(prefix).is_some_and(|number| number.parse::<u8>().is_ok_and(|number| number <= last))
}

fn is_among(text: &str, names: &str) -> bool {
    names.split(' ').any(|name| name == text)
}

/// The parts of `DISPLACEMENT(REGISTERS)`.
fn in_parentheses(operand: &str) -> Option<(&str, &str)> {
    operand.strip_suffix(')')?.rsplit_once('(')
}

fn is_displacement(text: &str) -> bool {
    text.is_empty() || is_number(text)
}

fn is_x86_register(text: &str) -> bool {
    let Some(name) = text.strip_prefix('%') else { return false };
    let is_classic = is_among(name.strip_prefix(['r', 'e']).unwrap_or(name), "ax bx cx dx si di bp sp");
    let is_extended = is_among(name.trim_end_matches(['d', 'w', 'b']), "r8 r9 r10 r11 r12 r13 r14 r15");
    is_classic || is_extended || is_among(name, "al bl cl dl sil dil bpl spl")
}

fn x86(operand: &str) -> Option<Fault> {
    if is_x86_register(operand) {
        let is_new_byte = operand.starts_with("%r") && operand.ends_with('b');
        return is_new_byte.then_some(Fault { tracers: "gdb 13", cure: "pass a wider integer", is_minor: true });
    }
    if operand.strip_prefix('$').is_some_and(is_number) {
        return None;
    }
    let from_register = in_parentheses(operand).filter(|(displacement, _)| is_displacement(displacement));
    match from_register.map(|(_, registers)| registers) {
        Some(base) if is_x86_register(base) => None,
        Some(sum) if sum.split(',').take(2).all(is_x86_register) => fault("libbpf 1.6 and perf", USE_REGISTERS),
        None if operand.starts_with('%') && !operand.contains(':') => fault("bpftrace, libbpf and perf", USE_REGISTERS),
        _ => fault("gdb, bpftrace, libbpf and perf", USE_REGISTERS),
    }
}

/// For arm64 and ARM, which write memory as `[REGISTER, DISPLACEMENT]`. `mark` comes before a number.
fn is_plain_in_brackets(operand: &str, mark: &str, is_register: impl Fn(&str) -> bool) -> bool {
    let is_constant = |text: &str| text.trim_start().strip_prefix(mark).is_some_and(is_number);
    match operand.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inside) if let Some((base, displacement)) = inside.split_once(',') => {
            is_register(base) && is_constant(displacement)
        }
        Some(base) => is_register(base),
        None => is_register(operand) || is_constant(operand),
    }
}

/// For those that write memory as `DISPLACEMENT(REGISTER)`. `mark` comes before a constant.
fn is_plain_in_parentheses(operand: &str, mark: &str, is_register: impl Fn(&str) -> bool) -> bool {
    match in_parentheses(operand) {
        Some((displacement, base)) => is_displacement(displacement) && is_register(base),
        None => is_register(operand) || operand.strip_prefix(mark).is_some_and(is_number),
    }
}

fn operand_fault(processor: Architecture, operand: &str) -> Option<Fault> {
    let unless = |is_plain: bool, tracers, cure| fault(tracers, cure).filter(|_| !is_plain);
    match processor {
        Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386 => x86(operand),
        Architecture::Aarch64 => {
            let is_register = |text: &str| text == "sp" || is_numbered(text, "x", 30);
            unless(is_plain_in_brackets(operand, "", is_register), "bcc, bpftrace and libbpf", USE_REGISTERS)
        }
        Architecture::Arm => {
            let is_register = |text: &str| is_among(text, "fp ip sp lr pc") || is_numbered(text, "r", 10);
            unless(is_plain_in_brackets(operand, "#", is_register), "libbpf", USE_OUR_HEADER)
        }
        Architecture::Riscv32 | Architecture::Riscv64 => {
            let is_register = |text: &str| {
                is_among(text, "ra sp gp tp")
                    || is_numbered(text, "a", 7)
                    || is_numbered(text, "s", 11)
                    || is_numbered(text, "t", 6)
            };
            unless(is_plain_in_parentheses(operand, "", is_register), "libbpf", USE_REGISTERS)
        }
        Architecture::PowerPc | Architecture::PowerPc64 => {
            let is_register = |text: &str| is_numbered(text.trim_start_matches("%r"), "", 31);
            let is_sum = operand.split_once(',').is_some_and(|(base, index)| is_register(base) && is_register(index));
            unless(
                is_sum || is_plain_in_parentheses(operand, "i", is_register),
                "gdb, bcc and bpftrace",
                USE_OUR_HEADER,
            )
        }
        Architecture::S390x => {
            unless(is_plain_in_parentheses(operand, "", |text| is_numbered(text, "%r", 15)), "libbpf", USE_REGISTERS)
        }
        _ => None,
    }
}

fn argument_fault(processor: Architecture, argument: &str) -> Option<Fault> {
    let Some((size, operand)) = argument.split_once('@') else { return fault("libbpf", USE_OUR_HEADER) };
    if !is_among(size.trim_start_matches('-'), "1 2 4 8") {
        return fault("gdb, bcc, bpftrace and libbpf", "pass an integer, or use the header of probelink dtrace");
    }
    let is_in_two_registers = processor.address_size().is_some_and(|address| address.bytes() < 8)
        && processor != Architecture::X86_64_X32
        && size.ends_with('8')
        && !operand.contains(['(', '[', '$', '#'])
        && !is_number(operand.trim_start_matches('i'));
    if is_in_two_registers {
        return fault("gdb and libbpf", "a register holds half of it; use the header of probelink dtrace");
    }
    operand_fault(processor, operand)
}

/// The first argument that some tracer cannot read. One with a minor fault counts only if there is no other.
pub(super) fn first_unreadable(processor: Architecture, arguments: &str) -> Option<Unreadable<'_>> {
    // Old assemblers leave a colon for no arguments.
    if arguments.starts_with(':') {
        return None;
    }
    let mut is_in_brackets = false;
    let ends_argument = |character| {
        is_in_brackets = character == '[' || is_in_brackets && character != ']';
        character == ' ' && !is_in_brackets
    };
    let mut unreadable = Vec::new();
    for (index, text) in arguments.split(ends_argument).filter(|text| !text.is_empty()).enumerate() {
        let found =
            if index < MAX_ARGUMENTS { argument_fault(processor, text) } else { fault("libbpf", "pass at most 12") };
        unreadable.extend(found.map(|fault| Unreadable { index, text, fault }));
    }
    unreadable.into_iter().min_by_key(|found| found.fault.is_minor)
}

#[cfg(test)]
mod tests {
    use Architecture::{Aarch64, Arm, I386, PowerPc64, Riscv64, S390x, X86_64};

    use super::*;

    #[test]
    fn only_registers_constants_and_displacements_suit_every_tracer() {
        for (processor, readable, unreadable) in [
            (
                X86_64,
                "-4@%edi 8@%r12 1@%sil -8@$-5 -4@-20(%rbp) 8@(%rax)",
                "4@n(%rip) 4@%fs:n@tpoff 8@a(,%rdi,8) 8@(%rax,%rdi,8) 1@%ah 1@%r8b 8f@%rax 16@(%rax) 4@edi",
            ),
            (I386, "-4@%eax 8@12(%esp) 8@$5", "-8@%eax 4@n 4@n@GOTOFF(%ebx)"),
            (Aarch64, "-4@x0 8@[sp, 16] 8@[x3] -4@-5", "4@[x0,x1,lsl2] 4@[x0,#:lo12:n] 4@w0"),
            (Arm, "-4@r0 4@ip 8@[fp, #-8] -4@#5", "4@r12 4@.L3 4@5 8@r2"),
            (Riscv64, "-4@a0 8@-24(s0) 4@5", "4@%lo(n)(a5) 4@zero"),
            (PowerPc64, "-4@3 8@-24(31) 4@i-5 8@9,3", "4@-5 4@40 8@n@toc@l(9)"),
            (S390x, "-4@%r2 8@160(%r15) 4@5", "8@0(%r1,%r2) 8@%f0"),
        ] {
            assert_eq!(first_unreadable(processor, readable), None);
            for text in unreadable.split(' ') {
                let arguments = format!("{readable} {text}");
                let found = first_unreadable(processor, &arguments).map(|found| (found.index, found.text));
                assert_eq!(found, Some((readable.matches('@').count(), text)));
            }
        }
    }
}
