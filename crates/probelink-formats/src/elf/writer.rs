//! Lays out the file of an edited image. What is loaded stays in its place, and the other sections are packed after it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use goblin::elf::header::Header;
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use goblin::elf::section_header::{SHT_NULL, SectionHeader};
use probelink_comdat::Offset;
use scroll::Pwrite;

use crate::edits::Edits;
use crate::elf::headers::{Headers, Section};
use crate::error::{Result, fail};

/// How much larger than its old and new contents a file may get. Only damaged headers ask for more.
const MAX_PADDING: u64 = 256 << 20;

/// New contents, by the position of their section.
pub(super) type Replacements<'a> = BTreeMap<usize, Cow<'a, [u8]>>;

/// A part of the old file, at its new offset.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// Whether `segment` only describes `section`, which is not loaded. RISC-V's attributes have such a segment.
fn describes(segment: &ProgramHeader, section: &Section) -> bool {
    let SectionHeader { sh_offset, sh_size, .. } = section.header;
    segment.p_type != PT_LOAD
        && !section.header.is_alloc()
        && sh_size > 0
        && (sh_offset, sh_size) == (segment.p_offset, segment.p_filesz)
}

/// The end of the part of the file that must stay in its place.
fn end_of_fixed_part(headers: &Headers) -> u64 {
    let mut end = headers.end_of_segment_table().max(Header::size(headers.context) as u64);
    for segment in headers.segments.iter().filter(|segment| segment.p_filesz > 0) {
        if !headers.sections.iter().any(|section| describes(segment, section)) {
            end = end.max(segment.p_offset + segment.p_filesz);
        }
    }
    for section in headers.sections.iter().filter(|it| it.header.is_alloc() && !it.contents.is_empty()) {
        end = end.max(section.header.sh_offset + section.header.sh_size);
    }
    end
}

/// The sections that get a new offset, in the order of the file.
fn sections_to_move(headers: &Headers, replacements: &Replacements, end_of_fixed: u64) -> Vec<usize> {
    let mut moved = Vec::new();
    for (index, section) in headers.sections.iter().enumerate().skip(1) {
        let header = &section.header;
        let is_movable = !header.is_alloc() && !section.is_zero_filled() && header.sh_type != SHT_NULL;
        let is_in_fixed_part = header.sh_offset.saturating_add(header.sh_size.max(1)) <= end_of_fixed;
        if is_movable && (!is_in_fixed_part || replacements.contains_key(&index)) {
            moved.push(index);
        }
    }
    moved.sort_by_key(|&index| headers.sections[index].header.sh_offset);
    moved
}

/// The file header and the two tables.
fn header_writes(headers: Headers) -> Result<[(Offset, Cow<'static, [u8]>); 3]> {
    let Headers { file, context, segments, sections, .. } = headers;
    // With very many sections, the first of them holds the count.
    let e_shnum = if file.e_shnum == 0 { 0 } else { sections.len() as u16 };
    let mut file_header = vec![0; Header::size(context)];
    file_header.pwrite_with(Header { e_shnum, ..file }, 0, context.le)?;

    let mut segment_table = vec![0; ProgramHeader::size(context) * segments.len()];
    for (index, segment) in segments.into_iter().enumerate() {
        segment_table.pwrite_with(segment, index * ProgramHeader::size(context), context)?;
    }
    let mut section_table = vec![0; SectionHeader::size(context) * sections.len()];
    for (index, section) in sections.into_iter().enumerate() {
        section_table.pwrite_with(section.header, index * SectionHeader::size(context), context)?;
    }
    Ok([
        (Offset(0), file_header.into()),
        (Offset(file.e_phoff), segment_table.into()),
        (Offset(file.e_shoff), section_table.into()),
    ])
}

/// `overwrites` change bytes of the part that stays in its place.
pub(super) fn lay_out<'a>(
    mut headers: Headers<'a>,
    pieces: &[Piece<'a>],
    overwrites: Vec<(Offset, Cow<'a, [u8]>)>,
    mut replacements: Replacements<'a>,
) -> Result<Edits<'a>> {
    let old_size: usize = pieces.iter().map(|piece| piece.bytes.len()).sum();
    let new_contents: usize = replacements.values().map(|contents| contents.len()).sum();
    let mut end = end_of_fixed_part(&headers);
    let mut writes = Vec::new();
    for piece in pieces.iter().filter(|piece| piece.offset < end) {
        let size = (end - piece.offset).min(piece.bytes.len() as u64);
        writes.push((Offset(piece.offset), Cow::Borrowed(&piece.bytes[..size as usize])));
    }
    writes.extend(overwrites);

    let old_segments = headers.segments.clone();
    for index in sections_to_move(&headers, &replacements, end) {
        let section = &mut headers.sections[index];
        let offset = end.next_multiple_of(section.header.sh_addralign.clamp(1, 1 << 16));
        for position in (0..old_segments.len()).filter(|&position| describes(&old_segments[position], section)) {
            headers.segments[position].p_offset = offset;
        }
        let contents = replacements.remove(&index).unwrap_or(section.contents.into());
        section.header.sh_offset = offset;
        section.header.sh_size = contents.len() as u64;
        end = offset + section.header.sh_size;
        writes.push((Offset(offset), contents));
    }
    if !replacements.is_empty() {
        return fail("a section of probes is loaded, so its size cannot change");
    }

    headers.file.e_shoff = end.next_multiple_of(8);
    let size = headers.end_of_section_table();
    if size > (old_size + new_contents) as u64 + MAX_PADDING || !headers.context.is_big() && size > u32::MAX.into() {
        return fail(format!("its headers would make a file of {size} bytes"));
    }
    writes.extend(header_writes(headers)?);
    Ok(Edits { size, writes })
}
