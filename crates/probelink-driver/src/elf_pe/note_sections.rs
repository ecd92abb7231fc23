//! Rewrites the sections of SystemTap notes, and the relocations that `--emit-relocs` keeps for them.
//!
//! `--gc-sections` also collects `.stapsdt.base`, and the semaphores if no code tests one. Both are repaired here, since
//! `-u _.stapsdt.base` could load an archive member that the link would have left out.

use std::ops::Range;

use object::{Endian, Object, ObjectSection};
use probelink::comdat::SectionIndex;
use probelink::{Address, Offset};
use probelink_formats::FormatError;
use probelink_formats::elf::ImageEditor;
use probelink_formats::stapsdt::{self, BASE, Layout, NOTES};

/// Where a note that stays was in its section, and where it starts now.
struct Move {
    from: Range<Offset>,
    to: Offset,
}

fn index_of(section: &object::Section) -> SectionIndex {
    SectionIndex(section.index().0 as u32)
}

/// `are_kept` has an entry for each note of `file`, in order.
pub(super) fn rewrite(editor: &mut ImageEditor, file: &object::File, are_kept: &[bool]) -> Result<(), FormatError> {
    if are_kept.is_empty() {
        return Ok(());
    }
    let layout = Layout::of(file)?;
    let base = match layout.base {
        None if are_kept.contains(&true) => editor.add_marker(BASE)?,
        base => base.unwrap_or(Address(0)),
    };
    let mut are_kept = are_kept.iter();
    for section in file.sections().filter(|section| section.name() == Ok(NOTES) && section.address() == 0) {
        let mut contents = Vec::new();
        let mut moves = Vec::new();
        for mut note in
            stapsdt::of_section(file, section.data()?)?.into_iter().filter(|_| are_kept.next() == Some(&true))
        {
            note.base = base;
            if !layout.is_writable(note.semaphore) {
                note.semaphore = Address(0);
            }
            moves.push(Move { from: note.extent(), to: Offset(contents.len() as u64) });
            note.write(file, &mut contents);
        }
        if contents.len() as u64 != section.size() {
            move_relocations(editor, file, &section, &moves)?;
        }
        editor.replace_section(index_of(&section), contents.into())?;
    }
    Ok(())
}

fn move_relocations(
    editor: &mut ImageEditor,
    file: &object::File,
    notes: &object::Section,
    moves: &[Move],
) -> Result<(), FormatError> {
    let word = if file.is_64() { 8 } else { 4 };
    for table in editor.relocation_sections(index_of(notes)) {
        let section = file.section_by_index(object::SectionIndex(table.0 as usize))?;
        // An entry is its place, its symbol and type, and in one form an addend.
        let entry_size = match section.name_bytes()? {
            name if name.starts_with(b".rela") => 3 * word,
            name if name.starts_with(b".rel") => 2 * word,
            _ => {
                return Err(FormatError::new(
                    "the relocations of its probe notes are compact, and cannot be rewritten",
                ));
            }
        };
        let entries = section.data()?.chunks_exact(entry_size);
        let kept: Vec<u8> =
            entries.filter_map(|entry| moved_entry(entry, word, file.endianness(), moves)).flatten().collect();
        editor.replace_section(table, kept.into())?;
    }
    Ok(())
}

/// None if the entry's note is gone.
fn moved_entry(entry: &[u8], word: usize, endian: impl Endian, moves: &[Move]) -> Option<Vec<u8>> {
    // No section of notes outgrows 32 bits, so only the low half of a wide place changes.
    let low_half = if endian.is_big_endian() { word - 4 } else { 0 };
    let place = Offset(endian.read_u32(*entry[low_half..].first_chunk()?).into());
    let Move { from, to } = moves
        .get(moves.partition_point(|moved| moved.from.end <= place))
        .filter(|moved| moved.from.contains(&place))?;
    let mut entry = entry.to_vec();
    entry[low_half..][..4].copy_from_slice(&endian.write_u32((to.0 + place.0 - from.start.0) as u32));
    Some(entry)
}

#[cfg(test)]
mod tests {
    use object::Endianness;

    use super::*;

    #[test]
    fn a_relocation_follows_its_note_or_goes_with_it() {
        let moves = [Move { from: Offset(0x40)..Offset(0x80), to: Offset(0) }];
        let wide = |place| [0, 0, 0, 0, 0, 0, 0, place, 9];
        assert_eq!(moved_entry(&wide(0x54), 8, Endianness::Big, &moves), Some(wide(0x14).to_vec()));
        assert_eq!(moved_entry(&[0x7c, 0, 0, 0, 9], 4, Endianness::Little, &moves), Some(vec![0x3c, 0, 0, 0, 9]));
        assert_eq!([0x3c, 0x80].map(|place| moved_entry(&wide(place), 8, Endianness::Big, &moves)), [None, None]);
    }
}
