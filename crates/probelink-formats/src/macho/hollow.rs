//! Images in which some sections of the first segment have addresses, and no bytes in the file yet.
//!
//! lld gives a zero-filled section no room in the file, even in the middle of a segment. No loader takes that, but lld
//! then has less to write and to hash. If such sections add up to whole pages, the image lacks nothing but their bytes.

use std::borrow::Cow;

use goblin::mach::load_command as lc;
use probelink_comdat::{Offset, SectionIndex};

use super::fields::{self, SectionFields, SegmentFields};
use super::{Edits, MachO};
use crate::{Result, fail, slice};

/// A new file that is `image` with bytes for the sections in `hollow`, which lie back to back and become regular.
///
/// No write touches those or the sections in `blank`, so the caller can fill both at the same time.
pub fn fill_out<'a>(image: &MachO<'a>, hollow: &[SectionIndex], blank: &[SectionIndex]) -> Result<Edits<'a>> {
    let sections: Option<Vec<_>> = hollow.iter().map(|index| image.sections().get(index.0 as usize)).collect();
    let segment = image.segments().iter().find(|segment| segment.offset.0 == 0 && segment.file_size > 0);
    let (Some(sections @ [first, ..]), Some(segment)) = (sections.as_deref(), segment) else {
        return fail("there is no such section");
    };
    let measures_the_file = [lc::LC_CODE_SIGNATURE, lc::LC_ENCRYPTION_INFO, lc::LC_ENCRYPTION_INFO_64];
    if measures_the_file.into_iter().any(|kind| image.command(kind).is_some()) {
        return fail("a signed or encryptable image cannot grow");
    }
    let start = first.address.0.wrapping_sub(segment.address.0);
    let size = sections.iter().fold(0u64, |size, section| size.saturating_add(section.size));
    let Ok(size) = u32::try_from(size).map(u64::from) else { return fail("the image outgrows its 32-bit offsets") };
    let front_size = image.commands_end() as u64;
    if !(front_size..=image.size()).contains(&start) {
        return fail("cut or damaged file: a section is outside the first segment");
    }

    let mut front = image.bytes[..image.commands_end()].to_vec();
    for field in fields::file_offsets(image) {
        if field.get(&front)? >= start {
            field.add(&mut front, size as i64)?;
        }
    }
    for section in sections {
        let fields = SectionFields::at(section.header, image.wide);
        fields.offset.set(&mut front, section.address.0.wrapping_sub(segment.address.0))?;
        fields.flags.set(&mut front, 0)?;
    }
    let segment_fields = SegmentFields::at(segment.command.at, image.wide);
    segment_fields.file_size.add(&mut front, size as i64)?;

    // The loader maps the segment whole, so each offset must now equal the distance of its address from the header.
    let mut is_mappable = segment_fields.file_size.get(&front)? == segment_fields.memory_size.get(&front)?;
    for section in image.sections().iter().filter(|section| section.segment == segment.name) {
        let offset = SectionFields::at(section.header, image.wide).offset.get(&front)?;
        is_mappable &= offset == section.address.0.wrapping_sub(segment.address.0);
    }
    if !is_mappable {
        return fail("the linker has not laid out the zero-filled sections of __TEXT as expected");
    }

    // The stretches of the old file that are not copied. The empty ones cut it where the room goes in, and at its end.
    let mut gaps = vec![0..front_size, start..start, image.size()..image.size()];
    let blank = blank.iter().filter_map(|index| image.sections().get(index.0 as usize));
    gaps.extend(
        blank.filter(|own| !own.is_zero_filled()).map(|own| own.offset.0..own.offset.0.saturating_add(own.size)),
    );
    gaps.sort_by_key(|gap| (gap.start, gap.end));
    let mut writes = vec![(Offset(0), Cow::Owned(front))];
    for [gap, next] in gaps.array_windows() {
        let bytes = slice(image.bytes, gap.end, next.start.wrapping_sub(gap.end), "a section")?;
        let moved_by = if gap.end >= start { size } else { 0 };
        writes.push((Offset(gap.end + moved_by), bytes.into()));
    }
    Ok(Edits { size: image.size() + size, writes })
}
