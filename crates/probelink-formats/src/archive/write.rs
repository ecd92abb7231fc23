//! An archive with new contents for its members.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader, write_archive_to_stream};
use object::read::archive::ArchiveFile;

use crate::archive::read::{member, members};
use crate::error::{FormatError, Result, fail};

thread_local! {
    /// The symbols of each member that is still to be written. The writer asks for them through a plain function, and
    /// its own cannot read bitcode.
    static INDEX: RefCell<VecDeque<Vec<Vec<u8>>>> = RefCell::default();
}

static INDEX_READER: ObjectReader = ObjectReader { get_symbols: symbols_of_next_member, ..DEFAULT_OBJECT_READER };

fn symbols_of_next_member(_bytes: &[u8], add: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<bool> {
    for name in INDEX.with_borrow_mut(VecDeque::pop_front).into_iter().flatten() {
        add(&name)?;
    }
    Ok(true)
}

/// A Darwin archive with the names, dates and index of `original`, and `contents` in place of its members.
pub fn rebuild(original: &[u8], contents: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let archive = ArchiveFile::parse(original)?;
    let old_members = members(original)?;
    let positions: HashMap<usize, usize> = old_members.iter().map(|member| member.header).zip(0..).collect();
    let mut index = vec![Vec::new(); old_members.len()];
    for symbol in archive.symbols()?.into_iter().flatten() {
        let symbol = symbol?;
        let Some(&position) = positions.get(&member(original, &archive.member(symbol.offset())?)?.header) else {
            return fail("cut or damaged file: the archive's index points between members");
        };
        index[position].push(symbol.name().to_vec());
    }
    let mut new_members = Vec::new();
    for (old, content) in old_members.iter().zip(contents) {
        let path = String::from_utf8_lossy(old.name);
        let name = if archive.is_thin() { path.rsplit('/').next().unwrap_or(&path) } else { &path };
        let new = NewArchiveMember::new(content.as_ref(), &INDEX_READER, name.to_owned());
        new_members.push(NewArchiveMember { mtime: old.date, ..new });
    }
    INDEX.set(index.into());
    let mut file = io::Cursor::new(Vec::new());
    write_archive_to_stream(&mut file, &new_members, ArchiveKind::Darwin, false, None)
        .map_err(|error| FormatError::new(error.to_string()))?;
    Ok(file.into_inner())
}
