//! The bytes that an open image borrows.

use std::borrow::Cow;

use probelink_files::Files;
use probelink_formats::macho::Cpu;
use probelink_formats::{FileKind, fat};

use crate::error::{Cause, Fallible};

/// Owns the bytes that an open image borrows.
#[derive(Default)]
pub(crate) struct Store {
    pub files: Files,
    /// What had to be decompressed, relocated or put together.
    buffers: elsa::sync::FrozenVec<Vec<u8>>,
    texts: elsa::sync::FrozenVec<String>,
}

impl Store {
    pub fn keep<'a>(&'a self, bytes: Cow<'a, [u8]>) -> &'a [u8] {
        match bytes {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.buffers.push_get(bytes),
        }
    }

    pub fn keep_text(&self, text: String) -> &str {
        self.texts.push_get(text)
    }
}

/// `bytes` if they are thin, or else the slice for `cpu`, which may be left out if there is only one.
pub(crate) fn slice_for(bytes: &[u8], cpu: Option<Cpu>) -> Fallible<&[u8]> {
    if FileKind::of(bytes) != FileKind::Fat {
        return Ok(bytes);
    }
    let slices = fat::slices(bytes)?;
    let chosen = cpu.map_or(slices.first().copied().filter(|_| slices.len() == 1), |cpu| fat::choose(&slices, cpu));
    let names = || slices.iter().map(|slice| slice.cpu.to_string()).collect::<Vec<_>>().join(", ");
    chosen
        .map(|slice| slice.bytes)
        .ok_or_else(|| Cause(format!("a universal file of {}; choose one of them with --arch", names())))
}
