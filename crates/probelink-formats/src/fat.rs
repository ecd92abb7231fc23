//! Universal files: a big-endian table of slices, with 32-bit or 64-bit offsets.

use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};

use crate::bytes::slice;
use crate::error::{Result, fail};
use crate::macho::Cpu;

const WIDE_MAGIC: [u8; 4] = [0xca, 0xfe, 0xba, 0xbf];
const MAX_SLICES: usize = 64;
/// lipo allows no more.
const MAX_ALIGNMENT_EXPONENT: u32 = 15;

/// One architecture's part of a universal file.
#[derive(Debug, Clone, Copy)]
pub struct Slice<'a> {
    /// Its architecture.
    pub cpu: Cpu,
    /// An object, archive or image.
    pub bytes: &'a [u8],
    alignment_exponent: u32,
}

/// The slices of a universal file.
pub fn slices(file: &[u8]) -> Result<Vec<Slice<'_>>> {
    fn read<'a, Entry: FatArch>(file: &'a [u8], table: &[Entry]) -> Result<Vec<Slice<'a>>> {
        if table.len() > MAX_SLICES {
            return fail("a universal file has more than 64 slices");
        }
        let read_one = |entry: &Entry| {
            let (offset, size) = entry.file_range();
            let cpu = Cpu::new(entry.cputype().0, entry.cpusubtype().0);
            Ok(Slice { cpu, bytes: slice(file, offset, size, "a slice")?, alignment_exponent: entry.align() })
        };
        table.iter().map(read_one).collect()
    }
    if file.starts_with(&WIDE_MAGIC) {
        read(file, MachOFatFile64::parse(file)?.arches())
    } else {
        read(file, MachOFatFile32::parse(file)?.arches())
    }
}

/// The slice that a linker takes for `cpu`: the exact subtype, else the first of the same family.
pub fn choose<'a>(slices: &[Slice<'a>], cpu: Cpu) -> Option<Slice<'a>> {
    let exact = slices.iter().find(|slice| slice.cpu.name() == cpu.name());
    exact.or(slices.iter().find(|slice| slice.cpu.same_family(cpu))).copied()
}

/// A universal file like `original`, with `contents` in place of its slices.
pub fn rebuild(original: &[u8], contents: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let (slices, wide) = (slices(original)?, original.starts_with(&WIDE_MAGIC));
    let (entry_size, field_size) = if wide { (32, 8) } else { (20, 4) };
    let mut file = original[..8 + entry_size * slices.len()].to_vec();
    for (index, (slice, content)) in slices.iter().zip(contents).enumerate() {
        if slice.alignment_exponent > MAX_ALIGNMENT_EXPONENT {
            return fail("a slice asks for an alignment above 2^15");
        }
        file.resize(file.len().next_multiple_of(1 << slice.alignment_exponent), 0);
        for (field, value) in [file.len() as u64, content.as_ref().len() as u64].into_iter().enumerate() {
            if !wide && value > u32::MAX.into() {
                return fail("the universal file outgrows its 32-bit offsets");
            }
            let at = 8 + index * entry_size + 8 + field * field_size;
            file[at..at + field_size].copy_from_slice(&value.to_be_bytes()[8 - field_size..]);
        }
        file.extend_from_slice(content.as_ref());
    }
    Ok(file)
}
