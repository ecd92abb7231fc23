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

use goblin::elf::header::{EM_386, EM_ARM, EM_RISCV, EM_S390, EM_X86_64};
use goblin::elf::section_header::SHF_TLS;
use probelink_comdat::{Address, Offset};

use crate::elf::ImageEditor;
use crate::elf::headers::Headers;
use crate::error::Result;
use crate::stapsdt::no_op::may_start_with_no_op;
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
pub(super) struct SharedPage {
    /// The start of the one of the two segments that is later in the file.
    pub later_segment: Address,
}

/// What the addresses in the notes of an image can mean.
#[derive(Debug)]
pub struct Layout<'a> {
    /// The address of [`BASE`].
    pub base: Option<Address>,
    /// Sorted. A file of debug information has no bytes for them.
    code: Vec<(Range<u64>, &'a [u8])>,
    writable: Vec<Range<u64>>,
    machine: u16,
    /// In the order in which they are mapped.
    segments: Vec<Segment>,
    /// The largest that the image can run with.
    pub(super) page_size: u64,
    /// How far the address of [`BASE`] is above its offset.
    base_distance: Option<u64>,
    /// The same for [`SEMAPHORES`].
    semaphores_distance: Option<u64>,
}

fn largest_page(headers: &Headers) -> u64 {
    let has_one_size = matches!(headers.file.e_machine, EM_X86_64 | EM_386 | EM_ARM | EM_RISCV | EM_S390);
    let of_processor = if has_one_size { SMALLEST_PAGE } else { 64 << 10 };
    headers.loaded_segments().map(|segment| segment.p_align).fold(of_processor, u64::min).max(SMALLEST_PAGE)
}

fn distance_of(headers: &Headers, name: &str) -> Option<u64> {
    let header = &headers.section_named(name)?.header;
    Some(header.sh_addr.wrapping_sub(header.sh_offset))
}

impl<'a> Layout<'a> {
    /// That of a linked ELF image.
    pub fn of(image: &'a [u8]) -> Result<Self> {
        Ok(Self::of_headers(&Headers::parse(image)?))
    }

    /// That of the file which `editor` would give.
    pub(super) fn of_edited(editor: &ImageEditor<'a>) -> Self {
        Self::of_headers(&editor.headers)
    }

    fn of_headers(headers: &Headers<'a>) -> Self {
        let mut layout = Self {
            base: headers.section_named(BASE).map(|section| Address(section.header.sh_addr)),
            code: Vec::new(),
            writable: Vec::new(),
            machine: headers.file.e_machine,
            segments: Vec::new(),
            page_size: largest_page(headers),
            base_distance: distance_of(headers, BASE),
            semaphores_distance: distance_of(headers, SEMAPHORES),
        };
        for section in headers.sections.iter().filter(|section| section.header.sh_size > 0) {
            let addresses = section.header.sh_addr..section.end_address();
            if section.header.is_executable() {
                layout.code.push((addresses.clone(), section.contents));
            }
            if section.header.is_writable() && section.header.sh_flags & u64::from(SHF_TLS) == 0 {
                layout.writable.push(addresses);
            }
        }
        layout.code.sort_by_key(|(range, _)| range.start);
        layout.writable.sort_by_key(|range| range.start);
        for segment in headers.loaded_segments() {
            layout.segments.push(Segment {
                memory: segment.p_vaddr..segment.p_vaddr.saturating_add(segment.p_memsz),
                file: segment.p_offset..segment.p_offset.saturating_add(segment.p_filesz),
                is_writable: segment.is_write(),
            });
        }
        layout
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

    /// Whether there is code at `address`, and a no-op as far as can be told.
    pub fn has_no_op_at(&self, Address(address): Address) -> bool {
        let Some((range, bytes)) = self.code_around(Address(address)) else { return false };
        bytes.is_empty() || may_start_with_no_op(self.machine, &bytes[(address - range.start) as usize..])
    }

    /// Whether a semaphore can be at `address`.
    pub(super) fn is_writable(&self, Address(address): Address) -> bool {
        let before = &self.writable[..self.writable.partition_point(|range| range.start <= address)];
        before.last().is_some_and(|range| range.contains(&address))
    }

    /// Whether the file holds only the debug information of a program.
    pub fn has_lost_its_code(&self) -> bool {
        !self.code.is_empty() && self.code.iter().all(|(_, bytes)| bytes.is_empty())
    }

    fn segment_of(&self, Address(address): Address) -> Option<usize> {
        self.segments.iter().position(|segment| segment.memory.contains(&address))
    }

    /// Where the segment of `address` puts it in the file, if the segment's bytes reach so far.
    pub(super) fn file_offset(&self, address: Address) -> Option<Offset> {
        let segment = &self.segments[self.segment_of(address)?];
        Some(Offset(segment.file.start.wrapping_add(address.0 - segment.memory.start)))
    }

    /// Whether they do not reach so far.
    pub(super) fn is_zero_filled(&self, address: Address) -> bool {
        let segment = self.segment_of(address).map(|index| &self.segments[index]);
        segment.is_some_and(|it| address.0 - it.memory.start >= it.file.end - it.file.start)
    }

    /// Where perf takes a site to be.
    pub(super) fn offset_by_base(&self, site: Address) -> Option<Offset> {
        self.base_distance.map(|distance| Offset(site.0.wrapping_sub(distance)))
    }

    /// Where bcc, bpftrace and perf take a semaphore to be.
    pub(super) fn offset_by_semaphores(&self, semaphore: Address) -> Option<Offset> {
        self.semaphores_distance.map(|distance| Offset(semaphore.0.wrapping_sub(distance)))
    }

    /// None if the kernel raises the semaphore that the program reads.
    pub(super) fn shared_page(&self, semaphore: Address) -> Option<SharedPage> {
        let size = self.page_size;
        let page = self.file_offset(semaphore).filter(|_| !self.is_zero_filled(semaphore))?.0 / size;
        let maps_page = |segment: &Segment| {
            !segment.file.is_empty() && (segment.file.start / size..segment.file.end.div_ceil(size)).contains(&page)
        };
        let position = self.segment_of(semaphore)?;
        let own = &self.segments[position];
        let other = self.segments[..position].iter().find(|segment| segment.is_writable && maps_page(segment))?;
        let later = if other.file.start > own.file.start { other } else { own };
        Some(SharedPage { later_segment: Address(later.memory.start) })
    }
}
