//! `ar` archives in their BSD, GNU, thin and Microsoft forms.

use std::collections::HashMap;

use object::read::archive::ArchiveFile;

use crate::{FormatError, Result, fail};

const HEADER_SIZE: usize = 60;

/// A file in an archive.
#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    /// Its name, which need not be unique. In a thin archive it is a path from the archive's folder.
    pub name: &'a [u8],
    /// Its bytes. A thin archive has none.
    pub bytes: Option<&'a [u8]>,
    /// Its time stamp, in seconds since 1970.
    pub date: u64,
    /// Where its header is, which tells it from others of its name.
    header: usize,
}

fn member<'a>(file: &'a [u8], raw: &object::read::archive::ArchiveMember<'a>) -> Result<Member<'a>> {
    let cut = |_| {
        FormatError(format!("cut or damaged file: member {} ends past the end of the file", raw.name().escape_ascii()))
    };
    let bytes = if raw.is_thin() { None } else { Some(raw.data(file).map_err(cut)?) };
    let header = raw.header().map_or(0, |header| std::ptr::from_ref(header).addr());
    Ok(Member { name: raw.name(), bytes, date: raw.date().unwrap_or(0), header })
}

/// The members of an archive, in order, without its index.
pub fn members(file: &[u8]) -> Result<Vec<Member<'_>>> {
    ArchiveFile::parse(file)?.members().map(|raw| member(file, &raw?)).collect()
}

/// Appends a member with its name after the header, padded so that its bytes start and end at a multiple of 8.
fn append(file: &mut Vec<u8>, name: &[u8], date: u64, bytes: &[u8]) {
    let name_size = (HEADER_SIZE + name.len()).next_multiple_of(8) - HEADER_SIZE;
    let size = name_size + bytes.len().next_multiple_of(8);
    file.extend(format!("#1/{name_size:<13}{date:<12}0     0     644     {size:<10}`\n").bytes());
    file.extend(name.iter().copied().chain(std::iter::repeat(0)).take(name_size));
    file.extend_from_slice(bytes);
    file.resize(file.len().next_multiple_of(8), b'\n');
}

/// A Darwin archive with the names, dates and index of `original`, and `contents` in place of its members.
pub fn rebuild(original: &[u8], contents: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let archive = ArchiveFile::parse(original)?;
    let (mut body, mut starts) = (Vec::new(), HashMap::new());
    for (member, content) in members(original)?.iter().zip(contents) {
        starts.insert(member.header, body.len());
        let name = if archive.is_thin() { member.name.rsplit(|&byte| byte == b'/').next() } else { None };
        append(&mut body, name.unwrap_or(member.name), member.date, content.as_ref());
    }
    let mut file = b"!<arch>\n".to_vec();
    if let Some(symbols) = archive.symbols()? {
        let (mut entries, mut names) = (Vec::new(), Vec::new());
        for symbol in symbols {
            let symbol = symbol?;
            let Some(&start) = starts.get(&member(original, &archive.member(symbol.offset())?)?.header) else {
                return fail("cut or damaged file: the archive's index points between members");
            };
            entries.push((names.len(), start));
            names.extend(symbol.name().iter().chain(&[0]));
        }
        names.resize(names.len().next_multiple_of(8), 0);
        // After the magic come the index's header, its name padded to 12 bytes, and the index.
        let body_start = file.len() + HEADER_SIZE + 12 + 8 + 8 * entries.len() + names.len();
        if body_start + body.len() > u32::MAX as usize {
            return fail("the archive outgrows its 32-bit index");
        }
        let offsets = entries.iter().flat_map(|&(name, start)| [name, body_start + start]);
        let words = [8 * entries.len()].into_iter().chain(offsets).chain([names.len()]);
        let index: Vec<u8> = words.flat_map(|word| (word as u32).to_le_bytes()).chain(names.iter().copied()).collect();
        append(&mut file, b"__.SYMDEF", 0, &index);
    }
    file.append(&mut body);
    Ok(file)
}
