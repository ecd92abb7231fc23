//! Takes the scratch directory's paths out of messages, maps and other text that the user sees.

use std::path::{Path, PathBuf, is_separator};

use memchr::memmem;

/// The directory of the image, and of the files that the linker names after it.
pub(crate) const IMAGE_DIRECTORY: &str = "image";
/// How the paths of LTO's objects start, unless the user has named a place for them.
pub(crate) const LTO_OBJECTS: &str = "lto";
/// What the user's map calls our generated object.
const GENERATED_OBJECT_LABEL: &[u8] = b"probelink synthesized";

#[derive(Debug, Clone)]
pub(crate) struct ScratchPaths {
    directory: PathBuf,
    /// What comes before the directory's name in its path.
    parent: Vec<u8>,
    name: Vec<u8>,
    /// What the linker calls an LTO object that it does not keep.
    pub unnamed_lto_object: &'static str,
}

fn after_separator(text: &[u8]) -> Option<&[u8]> {
    text.split_first().filter(|&(&first, _)| is_separator(first.into())).map(|(_, rest)| rest)
}

impl ScratchPaths {
    pub fn new(directory: &Path, unnamed_lto_object: &'static str) -> Self {
        let path = directory.as_os_str().as_encoded_bytes();
        let (parent, name) = path.split_at(path.len() - directory.file_name().map_or(0, |name| name.len()));
        Self { directory: directory.to_owned(), parent: parent.to_vec(), name: name.to_vec(), unnamed_lto_object }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn are_in(&self, text: &[u8]) -> bool {
        memmem::find(text, &self.name).is_some()
    }

    /// Like [`remove_from`](Self::remove_from), for messages, in which an LTO object may lack its directory.
    pub fn remove_from_messages(&self, text: &[u8]) -> Vec<u8> {
        let mut clean = Vec::with_capacity(text.len());
        for word in self.remove_from(text).split_inclusive(u8::is_ascii_whitespace) {
            let name = word.trim_ascii_end();
            let is_lto_object = name.first().is_some_and(u8::is_ascii_digit) && name.ends_with(b".thinlto.o");
            clean.extend_from_slice(if is_lto_object { b"lto.o" } else { name });
            clean.extend_from_slice(&word[name.len()..]);
        }
        clean
    }

    /// `text` with the paths that the linker would have written by itself.
    pub fn remove_from(&self, mut text: &[u8]) -> Vec<u8> {
        let mut clean = Vec::with_capacity(text.len());
        while let Some(at) = memmem::find(text, &self.name) {
            let (before, inside) = (&text[..at], &text[at + self.name.len()..]);
            let entry = after_separator(inside);
            if let Some(rest) = entry.and_then(|entry| after_separator(entry.strip_prefix(IMAGE_DIRECTORY.as_bytes())?))
            {
                clean.extend_from_slice(before);
                text = rest;
                continue;
            }
            clean.extend_from_slice(before.strip_suffix(&self.parent[..]).unwrap_or(before));
            let is_in_path =
                |&&byte: &&u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte) || is_separator(byte.into());
            let length = inside.iter().take_while(is_in_path).count();
            text = &inside[length..];
            let is_whole_line = clean.last().is_none_or(|&byte| byte == b'\n') && text.starts_with(b"\n");
            if entry.is_some_and(|entry| entry.starts_with(LTO_OBJECTS.as_bytes())) {
                clean.extend_from_slice(self.unnamed_lto_object.as_bytes());
            } else if is_whole_line {
                text = &text[1..];
            } else {
                clean.extend_from_slice(GENERATED_OBJECT_LABEL);
            }
        }
        clean.extend_from_slice(text);
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_paths_of_a_bare_link() {
        let paths = ScratchPaths::new("b in/.probelink-7".as_ref(), "/tmp/lto.o");
        let text = b"# Path: b in/.probelink-7/image/out\n[1] b in/.probelink-7/lto/0.arm64.lto.o\n\
            [2] b in/.probelink-7/reservation.o\nb in/.probelink-7/reservation.o\nend";
        let clean = b"# Path: b in/out\n[1] /tmp/lto.o\n[2] probelink synthesized\nend";
        assert_eq!(paths.remove_from(text).escape_ascii().to_string(), clean.escape_ascii().to_string());
        assert!(paths.are_in(text) && !paths.are_in(clean));
    }
}
