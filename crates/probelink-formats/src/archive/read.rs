//! The members of an archive.

use object::read::archive::ArchiveFile;

use crate::error::{FormatError, Result};

/// A file in an archive.
#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    /// Its name, which need not be unique. In a thin archive it is a path from the archive's directory.
    pub name: &'a [u8],
    /// Its bytes. A thin archive has none.
    pub bytes: Option<&'a [u8]>,
    /// Its time stamp, in seconds since 1970.
    pub date: u64,
    /// Where its header is, which tells it from others of its name.
    #[cfg_attr(not(feature = "archives"), allow(dead_code))]
    pub(super) header: usize,
}

pub(super) fn member<'a>(file: &'a [u8], raw: &object::read::archive::ArchiveMember<'a>) -> Result<Member<'a>> {
    let cut = |_| {
        FormatError::new(format!(
            "cut or damaged file: member {} ends past the end of the file",
            raw.name().escape_ascii()
        ))
    };
    let bytes = if raw.is_thin() { None } else { Some(raw.data(file).map_err(cut)?) };
    let header = raw.header().map_or(0, |header| std::ptr::from_ref(header).addr());
    Ok(Member { name: raw.name(), bytes, date: raw.date().unwrap_or(0), header })
}

/// The members of an archive, in order, without its index.
pub fn members(file: &[u8]) -> Result<Vec<Member<'_>>> {
    ArchiveFile::parse(file)?.members().map(|raw| member(file, &raw?)).collect()
}
