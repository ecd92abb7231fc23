//! Applies the relocations of an object's DWARF, as a linker would.
//!
//! Most store a symbol's address. On RISC-V and LoongArch the linker may still shorten code, so there even the distance
//! between two labels is a pair of relocations: one adds the later label, and one subtracts the earlier.

use std::borrow::Cow;

use object::elf;
use object::{
    Architecture, BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationKind, RelocationTarget, SectionKind,
};

use crate::error::{Cause, Fallible};
use crate::object_layout::ObjectLayout;

const R_BPF_64_ABS64: elf::RelocationType = elf::RelocationType(2);
const R_BPF_64_ABS32: elf::RelocationType = elf::RelocationType(3);

#[derive(Clone, Copy)]
enum Operation {
    Set,
    Add,
    Subtract,
}

#[derive(Clone, Copy)]
enum Field {
    Bytes(usize),
    /// It keeps its length.
    Uleb128,
}

/// None if it is not known.
fn meaning(architecture: Architecture, relocation: &Relocation) -> Option<(Operation, Field)> {
    use Field::{Bytes, Uleb128};
    use Operation::{Add, Set, Subtract};

    if matches!(relocation.kind(), RelocationKind::Absolute | RelocationKind::SectionOffset) {
        let operation = if relocation.has_implicit_addend() { Add } else { Set };
        return Some((operation, Bytes(usize::from(relocation.size() / 8).min(8))));
    }
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
    Some(match architecture {
        Architecture::Riscv32 | Architecture::Riscv64 => match r_type {
            elf::R_RISCV_SET8 => (Set, Bytes(1)),
            elf::R_RISCV_SET16 => (Set, Bytes(2)),
            elf::R_RISCV_SET32 => (Set, Bytes(4)),
            elf::R_RISCV_SET_ULEB128 => (Set, Uleb128),
            elf::R_RISCV_ADD8 => (Add, Bytes(1)),
            elf::R_RISCV_ADD16 => (Add, Bytes(2)),
            elf::R_RISCV_ADD32 => (Add, Bytes(4)),
            elf::R_RISCV_ADD64 => (Add, Bytes(8)),
            elf::R_RISCV_SUB8 => (Subtract, Bytes(1)),
            elf::R_RISCV_SUB16 => (Subtract, Bytes(2)),
            elf::R_RISCV_SUB32 => (Subtract, Bytes(4)),
            elf::R_RISCV_SUB64 => (Subtract, Bytes(8)),
            elf::R_RISCV_SUB_ULEB128 => (Subtract, Uleb128),
            _ => return None,
        },
        Architecture::LoongArch32 | Architecture::LoongArch64 => match r_type {
            elf::R_LARCH_ADD8 => (Add, Bytes(1)),
            elf::R_LARCH_ADD16 => (Add, Bytes(2)),
            elf::R_LARCH_ADD32 => (Add, Bytes(4)),
            elf::R_LARCH_ADD64 => (Add, Bytes(8)),
            elf::R_LARCH_ADD_ULEB128 => (Add, Uleb128),
            elf::R_LARCH_SUB8 => (Subtract, Bytes(1)),
            elf::R_LARCH_SUB16 => (Subtract, Bytes(2)),
            elf::R_LARCH_SUB32 => (Subtract, Bytes(4)),
            elf::R_LARCH_SUB64 => (Subtract, Bytes(8)),
            elf::R_LARCH_SUB_ULEB128 => (Subtract, Uleb128),
            _ => return None,
        },
        Architecture::Bpf => match r_type {
            R_BPF_64_ABS32 => (Add, Bytes(4)),
            R_BPF_64_ABS64 => (Add, Bytes(8)),
            _ => return None,
        },
        _ => return None,
    })
}

/// Changes the field at the start of `rest`. None if it does not fit.
fn apply(rest: &mut [u8], operation: Operation, field: Field, value: u64, is_little_endian: bool) -> Option<()> {
    let (length, digit_bits) = match field {
        Field::Bytes(length) => (length, 8),
        Field::Uleb128 => (rest.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1, 7),
    };
    let mut digits: Vec<&mut u8> = rest.get_mut(..length)?.iter_mut().collect();
    if !is_little_endian && matches!(field, Field::Bytes(_)) {
        digits.reverse();
    }
    let mask = u8::MAX >> (8 - digit_bits);
    let old = digits.iter().rfold(0u64, |sum, digit| sum << digit_bits | u64::from(**digit & mask));
    let mut new = match operation {
        Operation::Set => value,
        Operation::Add => old.wrapping_add(value),
        Operation::Subtract => old.wrapping_sub(value),
    };
    for digit in digits {
        *digit = *digit & !mask | new as u8 & mask;
        new >>= digit_bits;
    }
    Some(())
}

/// The contents of `section`, uncompressed and relocated.
pub(super) fn contents<'a>(
    file: &object::File<'a>,
    layout: &ObjectLayout,
    section: &object::Section<'a, '_>,
) -> Fallible<Cow<'a, [u8]>> {
    let mut data = section.uncompressed_data()?;
    // Mach-O and XCOFF objects have addresses, and store the finished values.
    if file.kind() != ObjectKind::Relocatable || !matches!(file.format(), BinaryFormat::Elf | BinaryFormat::Coff) {
        return Ok(data);
    }
    let name = section.name()?;
    for (offset, relocation) in section.relocations().filter(|(_, own)| own.kind() != RelocationKind::None) {
        let mut value = relocation.addend().cast_unsigned();
        if let RelocationTarget::Symbol(index) = relocation.target() {
            let symbol = file.symbol_by_index(index)?;
            let home = symbol.section_index().map(|index| file.section_by_index(index)).transpose()?;
            // No query uses the place of a thread-local variable, for which each processor has relocations of its own.
            if home.is_some_and(|home| matches!(home.kind(), SectionKind::Tls | SectionKind::UninitializedTls)) {
                continue;
            }
            value = value.wrapping_add(layout.symbol_address(&symbol));
        }
        let Some((operation, field)) = meaning(file.architecture(), &relocation) else {
            let (kind, processor) = (relocation.flags(), file.architecture());
            return Err(Cause(format!("{name} needs the relocation {kind:?} of {processor:?}; link the object first")));
        };
        let rest = data.to_mut().get_mut(offset as usize..);
        rest.and_then(|rest| apply(rest, operation, field, value, file.is_little_endian()))
            .ok_or_else(|| Cause(format!("{name} has a relocation past its end")))?;
    }
    Ok(data)
}
