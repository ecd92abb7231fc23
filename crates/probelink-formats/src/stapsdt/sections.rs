//! Rewrites a section of SystemTap notes, with its symbols and the relocations that `--emit-relocs` keeps for it.

use std::ops::Range;

use object::{Endian, Object, ObjectSection};
use probelink_comdat::{Offset, SectionIndex};

use crate::elf::ImageEditor;
use crate::error::{FormatError, Result};
use crate::stapsdt::notes::Note;

/// Where a note that stays was in its section, and where it starts now.
struct Move {
    from: Range<Offset>,
    to: Offset,
    /// Where its address of `.stapsdt.base` was stored, and by how much that address has changed.
    base_field: Offset,
    base_change: u64,
}

fn index_of(section: &object::Section) -> SectionIndex {
    SectionIndex(section.index().0 as u32)
}

/// Where the byte at `old` is now. One of a note that is gone is at the end of the note before.
fn new_place(moves: &[Move], old: Offset) -> Offset {
    let Some(moved) = moves[..moves.partition_point(|moved| moved.from.start <= old)].last() else { return Offset(0) };
    Offset(moved.to.0 + old.min(moved.from.end).0 - moved.from.start.0)
}

/// Fills `section` with the notes `repaired`. `kept` are the same notes, as they were read from it.
pub(super) fn rewrite(
    editor: &mut ImageEditor,
    file: &object::File,
    section: &object::Section,
    kept: &[Note],
    repaired: &[Note],
) -> Result<()> {
    let mut contents = Vec::new();
    let mut moves = Vec::new();
    for (old, new) in kept.iter().zip(repaired) {
        moves.push(Move {
            from: old.extent(),
            to: Offset(contents.len() as u64),
            base_field: old.base_field(file),
            base_change: new.base.0.wrapping_sub(old.base.0),
        });
        new.write(file, &mut contents);
    }
    // The last note may have lacked its padding.
    let old_contents = section.data()?;
    if contents.starts_with(old_contents) {
        return Ok(());
    }
    move_relocations(editor, file, section, &moves)?;
    if contents.len() < old_contents.len() {
        editor.move_symbols(index_of(section), &|old| new_place(&moves, old))?;
    }
    editor.replace_section(index_of(section), contents.into())
}

fn move_relocations(
    editor: &mut ImageEditor,
    file: &object::File,
    notes: &object::Section,
    moves: &[Move],
) -> Result<()> {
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
    let read = |field: &[u8]| match word {
        8 => Some(endian.read_u64(*field.first_chunk()?)),
        _ => Some(endian.read_u32(*field.first_chunk()?).into()),
    };
    let write =
        |value: u64| if word == 8 { endian.write_u64(value).to_vec() } else { endian.write_u32(value as u32).to_vec() };

    let place = Offset(read(entry)?);
    let moved = moves.get(moves.partition_point(|moved| moved.from.end <= place))?;
    if !moved.from.contains(&place) {
        return None;
    }
    let mut new = write(moved.to.0 + place.0 - moved.from.start.0);
    new.extend_from_slice(&entry[word..2 * word]);
    if let Some(addend) = read(&entry[2 * word..]) {
        new.extend(write(addend.wrapping_add(if place == moved.base_field { moved.base_change } else { 0 })));
    }
    Some(new)
}

#[cfg(test)]
mod tests {
    use object::Endianness;

    use super::*;

    #[test]
    fn a_relocation_follows_its_note_or_goes_with_it() {
        let moves =
            [Move { from: Offset(0x40)..Offset(0x80), to: Offset(0), base_field: Offset(0x5c), base_change: 3 }];
        let wide = |fields: [u64; 3]| fields.map(u64::to_be_bytes).concat();
        let moved = |place| moved_entry(&wide([place, 9, 1]), 8, Endianness::Big, &moves);
        assert_eq!(moved(0x54), Some(wide([0x14, 9, 1])));
        assert_eq!(moved(0x5c), Some(wide([0x1c, 9, 4])));
        assert_eq!([0x3c, 0x80].map(moved), [None, None]);
        let narrow = |place| [place, 0, 0, 0, 9, 0, 0, 0];
        assert_eq!(moved_entry(&narrow(0x7c), 4, Endianness::Little, &moves), Some(narrow(0x3c).to_vec()));
    }
}
