//! The objects in a file that may be an archive.

use std::path::Path;

use probelink_comdat::Offset;
use probelink_formats::{FileKind, archive};

use crate::error::{At, FileError};
use crate::mapped::Files;
use crate::os::path_of;
use crate::paths::{directory_of, last_component};

/// An archive's member, or a file that is no archive.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Member<'a> {
    /// `path` or `path(member)`, for messages.
    pub label: String,
    /// The last component of a member's name, which is how linkers show it.
    pub name: Option<&'a [u8]>,
    /// A member's time stamp, in seconds since 1970.
    pub date: u64,
    /// Where its bytes are in its archive, unless that is thin.
    pub offset: Option<Offset>,
    /// Its bytes.
    pub bytes: &'a [u8],
}

impl Files {
    /// The members of `bytes`, which are the file at `path` or a slice of it. Those of a thin archive are mapped.
    pub fn members<'a>(&'a self, path: &Path, bytes: &'a [u8]) -> Result<Vec<Member<'a>>, FileError> {
        let label = path.display().to_string();
        if FileKind::of(bytes) != FileKind::Archive {
            return Ok(vec![Member { label, name: None, date: 0, offset: None, bytes }]);
        }
        let open = |member: archive::Member<'a>| {
            let offset = member.bytes.map(|own| Offset((own.as_ptr().addr() - bytes.as_ptr().addr()) as u64));
            let bytes = member.bytes.map_or_else(|| self.map(&directory_of(path).join(path_of(member.name))), Ok);
            let label = format!("{label}({})", String::from_utf8_lossy(member.name));
            let bytes = bytes.map_err(|error| FileError { path: label.clone().into(), ..error })?;
            Ok(Member { label, name: Some(last_component(member.name)), date: member.date, offset, bytes })
        };
        archive::members(bytes).at(path)?.into_iter().map(open).collect()
    }
}
