//! The rule that no edit may break: a program is the same once it is loaded.
//!
//! Both files are read as the kernel reads them, by their program headers alone. This shares no logic with the editor.

use std::ops::Range;

use goblin::container::Ctx;
use goblin::elf::header::{Header, header64};
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use probelink_comdat::Offset;
use scroll::Pread;

use crate::bytes::slice;
use crate::edits::{Edits, SparseFile};
use crate::error::{Result, fail};

/// An image as the kernel sees it.
struct Program<'a> {
    file: SparseFile<'a>,
    header: Header,
    segments: Vec<ProgramHeader>,
}

impl<'a> Program<'a> {
    fn parse(image: &'a Edits) -> Result<Self> {
        let file = image.sparse();
        let header: Header = file.read(0..header64::SIZEOF_EHDR as u64).pread(0)?;
        let context = Ctx::new(header.container()?, header.endianness()?);
        let count = usize::from(header.e_phnum);
        let table = file.read(header.e_phoff..header.e_phoff + (count * ProgramHeader::size(context)) as u64);
        let segments = ProgramHeader::parse(&table, 0, count, context)?;
        let is_cut = |it: &&ProgramHeader| it.p_filesz > 0 && it.p_offset.saturating_add(it.p_filesz) > image.size;
        match segments.iter().filter(|it| it.p_type == PT_LOAD).find(is_cut) {
            Some(cut) => fail(format!("the segment at {:#x} is not all in the file", cut.p_vaddr)),
            None => Ok(Self { file, header, segments }),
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

    /// The first position in `segment` at which it differs from `old` followed by zeros, other than where `may_differ`.
    fn first_difference(
        &self,
        segment: &ProgramHeader,
        old: &[u8],
        may_differ: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let old_byte = |position: usize| old.get(position).copied().unwrap_or(0);
        let stored = segment.p_offset..segment.p_offset + segment.p_filesz;
        let mut compared = 0;
        for (offset, run) in self.file.runs_in(stored.clone()).chain([(stored.end, &[][..])]) {
            let start = (offset - stored.start) as usize;
            let end = start + run.len();
            // Most runs are the very bytes of the old file, which then need not be read.
            let is_unchanged = old.get(start..end).is_some_and(|old| std::ptr::eq(old, run));
            let new_byte = |position: usize| position.checked_sub(start).map_or(0, |in_run| run[in_run]);
            let mut positions = compared..if is_unchanged { start } else { end };
            if let Some(position) = positions.find(|&at| old_byte(at) != new_byte(at) && !may_differ(at)) {
                return Some(position);
            }
            compared = end;
        }
        None
    }
}

/// Fails unless each address that `image` loads has the same byte and the same permissions in `edited`.
///
/// Only the ELF header, the program headers and the parts of `image` in `overwritten` may differ. A segment may grow,
/// by zeros and into addresses that no other has.
pub(super) fn require_same_program(image: &[u8], edited: &Edits, overwritten: &[Range<Offset>]) -> Result<()> {
    let unedited = Edits::from(image);
    let original = Program::parse(&unedited)?;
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
        if !is_loaded || new.p_filesz == 0 {
            continue;
        }
        let can_be_mapped = |it: &ProgramHeader| it.p_offset.wrapping_sub(address).is_multiple_of(it.p_align.max(1));
        if !can_be_mapped(new) && (old.p_filesz == 0 || can_be_mapped(old)) {
            return fail(format!("the segment at {address:#x} could not be mapped"));
        }
        let stored = slice(image, old.p_offset, old.p_filesz, "a segment")?;
        let may_differ = |position: usize| {
            position < stored.len() && exempt.iter().any(|range| range.contains(&(old.p_offset + position as u64)))
        };
        if let Some(position) = edited.first_difference(new, stored, may_differ) {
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
        let result = require_same_program(&file(|_, _| {}), &file(change).into(), &[Offset(0x801)..Offset(0x802)]);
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
