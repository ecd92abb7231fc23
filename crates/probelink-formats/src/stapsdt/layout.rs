//! Where the addresses of notes are, in memory and in the file.
//!
//! The kernel knows a site and a semaphore by their offsets in the file, and each tracer works those out in its own way:
//!
//! | Tracer | A site's offset comes from | A semaphore's comes from |
//! |---|---|---|
//! | libbpf | Its segment | Its segment |
//! | bcc, bpftrace | Its segment | The section `.probes` |
//! | perf | The section `.stapsdt.base` | The section `.probes` |
//!
//! Using a section is right only if it is as far from its own offset as the address is, which within a segment it is.

use std::ops::Range;

use object::{Architecture, Object, ObjectSection, ObjectSegment, SectionFlags, elf};
use probelink_comdat::{Address, Offset};

use crate::error::Result;
use crate::stapsdt::notes::Note;

/// The section by whose address a tracer tells how far an image has moved since it was linked.
pub const BASE: &str = ".stapsdt.base";
/// The section of semaphores.
pub const SEMAPHORES: &str = ".probes";

const SMALLEST_PAGE: u64 = 4 << 10;

/// A loaded segment.
#[derive(Debug)]
struct Segment {
    memory: Range<u64>,
    file: Range<u64>,
    is_writable: bool,
}

/// A semaphore's page of the file, which an earlier writable segment maps too. The kernel raises a semaphore in the first
/// such mapping, and so one that the program does not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedPage {
    /// The largest that the image can run with.
    pub size: u64,
}

/// What the addresses in the notes of an image can mean.
#[derive(Debug)]
pub struct Layout<'a> {
    /// The address of [`BASE`].
    pub base: Option<Address>,
    /// Sorted. A file of debug information has no bytes for them.
    code: Vec<(Range<u64>, &'a [u8])>,
    writable: Vec<Range<u64>>,
    no_op: &'static [u8],
    /// In the order in which they are mapped.
    segments: Vec<Segment>,
    page_size: u64,
    /// How far the address of [`BASE`] is above its offset.
    base_distance: Option<u64>,
    /// The same for [`SEMAPHORES`].
    semaphores_distance: Option<u64>,
}

fn largest_page(file: &object::File) -> u64 {
    use Architecture::{Arm, I386, Riscv32, Riscv64, S390x, X86_64, X86_64_X32};
    let has_one_size = matches!(file.architecture(), X86_64 | X86_64_X32 | I386 | Arm | Riscv32 | Riscv64 | S390x);
    let of_processor = if has_one_size { SMALLEST_PAGE } else { 64 << 10 };
    file.segments().map(|segment| segment.align()).fold(of_processor, u64::min).max(SMALLEST_PAGE)
}

fn distance_of(file: &object::File, name: &str) -> Option<u64> {
    let section = file.section_by_name(name)?;
    Some(section.address().wrapping_sub(section.file_range()?.0))
}

impl<'a> Layout<'a> {
    /// That of a linked ELF image.
    pub fn of(file: &object::File<'a>) -> Result<Self> {
        let no_op: &[u8] = match file.architecture() {
            Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386 => &[0x90],
            Architecture::Aarch64 => &[0x1f, 0x20, 0x03, 0xd5],
            _ => &[],
        };
        let mut layout = Self {
            base: file.section_by_name(BASE).map(|section| Address(section.address())),
            code: Vec::new(),
            writable: Vec::new(),
            no_op,
            segments: Vec::new(),
            page_size: largest_page(file),
            base_distance: distance_of(file, BASE),
            semaphores_distance: distance_of(file, SEMAPHORES),
        };
        for section in file.sections() {
            let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
            let range = section.address()..section.address().saturating_add(section.size());
            if sh_flags.contains(elf::SHF_EXECINSTR) && !range.is_empty() {
                layout.code.push((range.clone(), section.data()?));
            }
            if sh_flags.contains(elf::SHF_WRITE) && !sh_flags.contains(elf::SHF_TLS) && !range.is_empty() {
                layout.writable.push(range);
            }
        }
        layout.code.sort_by_key(|(range, _)| range.start);
        layout.writable.sort_by_key(|range| range.start);
        for segment in file.segments() {
            let (offset, size) = segment.file_range();
            layout.segments.push(Segment {
                memory: segment.address()..segment.address().saturating_add(segment.size()),
                file: offset..offset.saturating_add(size),
                is_writable: segment.permissions().writable(),
            });
        }
        Ok(layout)
    }

    /// An address in `note`, moved as far as the image has been, as by `prelink`.
    pub fn adjust(&self, note: &Note, address: Address) -> Address {
        address + Offset(self.base.map_or(0, |base| base.0.wrapping_sub(note.base.0)))
    }

    fn code_around(&self, Address(address): Address) -> Option<&(Range<u64>, &'a [u8])> {
        let before = &self.code[..self.code.partition_point(|(range, _)| range.start <= address)];
        before.last().filter(|(range, _)| range.contains(&address))
    }

    /// Whether there is code at `address`.
    pub fn has_code_at(&self, address: Address) -> bool {
        self.code_around(address).is_some()
    }

    /// Whether there is code at `address`, and a `nop` as far as can be told.
    pub fn has_no_op_at(&self, Address(address): Address) -> bool {
        let Some((range, bytes)) = self.code_around(Address(address)) else { return false };
        bytes.get((address - range.start) as usize..).is_none_or(|code| code.is_empty() || code.starts_with(self.no_op))
    }

    /// Whether a semaphore can be at `address`.
    pub fn is_writable(&self, Address(address): Address) -> bool {
        let before = &self.writable[..self.writable.partition_point(|range| range.start <= address)];
        before.last().is_some_and(|range| range.contains(&address))
    }

    /// Whether the file holds the program, and not only its debug information.
    pub fn has_code(&self) -> bool {
        self.code.iter().any(|(_, bytes)| !bytes.is_empty())
    }

    fn segment_of(&self, Address(address): Address) -> Option<usize> {
        self.segments.iter().position(|segment| segment.memory.contains(&address))
    }

    /// Where the segment of `address` puts it in the file, if the segment's bytes reach so far.
    pub fn file_offset(&self, address: Address) -> Option<Offset> {
        let segment = &self.segments[self.segment_of(address)?];
        Some(Offset(segment.file.start.wrapping_add(address.0 - segment.memory.start)))
    }

    /// Whether they do not reach so far.
    pub fn is_zero_filled(&self, address: Address) -> bool {
        let segment = self.segment_of(address).map(|index| &self.segments[index]);
        segment.is_some_and(|it| address.0 - it.memory.start >= it.file.end - it.file.start)
    }

    /// Where perf takes a site to be.
    pub fn offset_by_base(&self, site: Address) -> Option<Offset> {
        self.base_distance.map(|distance| Offset(site.0.wrapping_sub(distance)))
    }

    /// Where bcc, bpftrace and perf take a semaphore to be.
    pub fn offset_by_semaphores(&self, semaphore: Address) -> Option<Offset> {
        self.semaphores_distance.map(|distance| Offset(semaphore.0.wrapping_sub(distance)))
    }

    /// None if the kernel raises the semaphore that the program reads.
    pub fn shared_page(&self, semaphore: Address) -> Option<SharedPage> {
        let size = self.page_size;
        let page = self.file_offset(semaphore)?.0 / size;
        let maps_page = |segment: &Segment| {
            !segment.file.is_empty() && (segment.file.start / size..segment.file.end.div_ceil(size)).contains(&page)
        };
        let earlier = &self.segments[..self.segment_of(semaphore)?];
        earlier.iter().any(|segment| segment.is_writable && maps_page(segment)).then_some(SharedPage { size })
    }
}
