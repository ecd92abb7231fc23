//! The rule that no edit may break: a program is the same once it is loaded.
//!
//! Both files are read as the kernel reads them, by their program headers alone. This shares no logic with the editor.

use std::ops::Range;

use goblin::container::Ctx;
use goblin::elf::header::Header;
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use probelink_comdat::Offset;
use scroll::Pread;

use crate::error::{Result, fail};

/// An image as the kernel sees it.
struct Program<'a> {
    bytes: &'a [u8],
    header: Header,
    segments: Vec<ProgramHeader>,
}

impl<'a> Program<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header: Header = bytes.pread(0)?;
        let context = Ctx::new(header.container()?, header.endianness()?);
        let segments = ProgramHeader::parse(bytes, header.e_phoff as usize, header.e_phnum.into(), context)?;
        Ok(Self { bytes, header, segments })
    }

    /// The part of a segment that comes from the file. The rest of it is zeros.
    fn stored(&self, segment: &ProgramHeader) -> Result<&'a [u8]> {
        if segment.p_filesz == 0 {
            return Ok(&[]);
        }
        match self.bytes.get(segment.p_offset as usize..).and_then(|rest| rest.get(..segment.p_filesz as usize)) {
            Some(stored) => Ok(stored),
            None => fail(format!("the segment at {:#x} is not all in the file", segment.p_vaddr)),
        }
    }

    /// Where the file has the ELF header and the program headers.
    fn headers(&self) -> [Range<u64>; 2] {
        let Header { e_ehsize, e_phoff, e_phentsize, e_phnum, .. } = self.header;
        [0..e_ehsize.into(), e_phoff..e_phoff + u64::from(e_phentsize) * u64::from(e_phnum)]
    }

    /// Whether a loaded segment starts in `addresses`.
    fn loads_at(&self, addresses: Range<u64>) -> bool {
        self.segments.iter().any(|it| it.p_type == PT_LOAD && it.p_memsz > 0 && addresses.contains(&it.p_vaddr))
    }
}

/// The first position at which `new` differs from `old` followed by zeros, other than where `may_differ`.
fn first_difference(old: &[u8], new: &[u8], may_differ: impl Fn(usize) -> bool) -> Option<usize> {
    /// Equal blocks of this size are passed over at the speed of memory.
    const BLOCK: usize = 4096;
    for (number, (old, new)) in old.chunks(BLOCK).zip(new.chunks(BLOCK)).enumerate() {
        if *old != new[..old.len()] {
            let differing = (0..old.len()).filter(|&at| old[at] != new[at]);
            if let Some(position) = differing.map(|at| number * BLOCK + at).find(|&position| !may_differ(position)) {
                return Some(position);
            }
        }
    }
    new[old.len()..].iter().position(|&byte| byte != 0).map(|at| old.len() + at)
}

/// Fails unless each address that `original` loads has the same byte and the same permissions in `edited`.
///
/// Only the ELF header, the program headers and the parts of `original` in `overwritten` may differ. A segment may grow,
/// by zeros and into addresses that no other has.
pub fn require_same_program(original: &[u8], edited: &[u8], overwritten: &[Range<Offset>]) -> Result<()> {
    let original = Program::parse(original)?;
    let edited = Program::parse(edited)?;
    if original.header.e_entry != edited.header.e_entry || original.segments.len() != edited.segments.len() {
        return fail("its entry point or its number of segments would change");
    }
    let mut exempt = original.headers().to_vec();
    exempt.extend(overwritten.iter().map(|range| range.start.0..range.end.0));

    for (old, new) in original.segments.iter().zip(&edited.segments) {
        let address = old.p_vaddr;
        let is_loaded = old.p_type == PT_LOAD;
        let has_kept_its_place = (old.p_type, address, old.p_flags) == (new.p_type, new.p_vaddr, new.p_flags);
        let has_room = match is_loaded {
            true => !edited.loads_at(address.saturating_add(old.p_memsz.max(1))..address.saturating_add(new.p_memsz)),
            false => old.p_memsz == new.p_memsz,
        };
        if !has_kept_its_place || !has_room || new.p_memsz < old.p_memsz || new.p_filesz < old.p_filesz {
            return fail(format!("the place, size or permissions of the segment at {address:#x} would change"));
        }
        if !is_loaded {
            continue;
        }
        let can_be_mapped = |it: &ProgramHeader| it.p_offset.wrapping_sub(address).is_multiple_of(it.p_align.max(1));
        if new.p_filesz > 0 && !can_be_mapped(new) && (old.p_filesz == 0 || can_be_mapped(old)) {
            return fail(format!("the segment at {address:#x} could not be mapped"));
        }
        let may_differ = |position: usize| exempt.iter().any(|range| range.contains(&(old.p_offset + position as u64)));
        if let Some(position) = first_difference(original.stored(old)?, edited.stored(new)?, may_differ) {
            return fail(format!("the byte at {:#x} would change", address + position as u64));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use goblin::container::{Container, Endian};
    use scroll::Pwrite;

    use super::*;

    /// A file of two pages, with a segment of 8 stored and 8 zero-filled bytes, and one of 8 bytes a page further on.
    fn file(change: impl Fn(&mut [ProgramHeader; 2], &mut [u8])) -> Vec<u8> {
        let context = Ctx::new(Container::Big, Endian::Little);
        let load = |p_offset, p_vaddr, p_memsz| ProgramHeader {
            p_type: PT_LOAD,
            p_offset,
            p_vaddr,
            p_filesz: 8,
            p_memsz,
            p_align: 0x1000,
            ..Default::default()
        };
        let mut segments = [load(0x800, 0x2800, 16), load(0x808, 0x3808, 8)];
        let mut bytes = vec![0; 0x2000];
        bytes[0x800..0x810].fill(7);
        change(&mut segments, &mut bytes);
        bytes.pwrite_with(Header { e_phoff: 64, e_phnum: 2, ..Header::new(context) }, 0, context.le).unwrap();
        for (index, segment) in segments.into_iter().enumerate() {
            bytes.pwrite_with(segment, 64 + index * ProgramHeader::size(context), context).unwrap();
        }
        bytes
    }

    fn verdict(change: impl Fn(&mut [ProgramHeader; 2], &mut [u8])) -> String {
        let result = require_same_program(&file(|_, _| {}), &file(change), &[Offset(0x801)..Offset(0x802)]);
        result.map_or_else(|error| error.to_string(), |()| "same".into())
    }

    #[test]
    fn zeros_may_be_stored_and_bytes_may_move_in_the_file() {
        let store_zeros = |segments: &mut [ProgramHeader; 2], bytes: &mut [u8]| {
            segments[0].p_filesz = 16;
            segments[1].p_offset = 0x1808;
            bytes.copy_within(0x808..0x810, 0x1808);
            bytes[0x808..0x810].fill(0);
        };
        assert_eq!(verdict(store_zeros), "same");
        assert_eq!(verdict(|_, bytes| bytes[0x801] = 1), "same");
    }

    #[test]
    fn nothing_else_may_change() {
        assert_eq!(verdict(|_, bytes| bytes[0x802] = 1), "the byte at 0x2802 would change");
        assert_eq!(verdict(|segments, _| segments[0].p_filesz = 16), "the byte at 0x2808 would change");
        assert_eq!(verdict(|segments, _| segments[1].p_offset = 0x1808), "the byte at 0x3808 would change");
        assert_eq!(verdict(|segments, _| segments[1].p_offset = 0x800), "the segment at 0x3808 could not be mapped");
        assert!(verdict(|segments, _| segments[0].p_memsz = 0x1009).contains("segment at 0x2800 would change"));
        assert!(verdict(|segments, _| segments[1].p_flags = 2).contains("segment at 0x3808 would change"));
    }
}
