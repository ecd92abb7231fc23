//! A linker's own list of the files that it has read. It corrects the scan, which is only a prediction.

use std::path::PathBuf;

use probelink_files::path_of;

/// The kinds of record in a file of `-dependency_info`.
const INPUT_RECORD: u8 = 0x10;
pub(crate) const OUTPUT_RECORD: u8 = 0x40;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct InputList {
    /// Some linkers list archive members too, by names that are no paths.
    pub files: Vec<PathBuf>,
    /// The image, if the list names it.
    pub output: Option<PathBuf>,
}

/// A record of a file of `-dependency_info`: a byte for its kind, and a path that ends in NUL.
pub(crate) struct DependencyRecord<'t> {
    pub kind: u8,
    pub path: &'t [u8],
}

pub(crate) fn dependency_records(mut bytes: &[u8]) -> impl Iterator<Item = DependencyRecord<'_>> {
    std::iter::from_fn(move || {
        let (&kind, rest) = bytes.split_first()?;
        let end = memchr::memchr(0, rest)?;
        bytes = &rest[end + 1..];
        Some(DependencyRecord { kind, path: &rest[..end] })
    })
}

impl InputList {
    /// Reads the file of `--dependency-file`, which is for make.
    ///
    /// Its first rule has all paths on one logical line, where most linkers do not escape blanks. So the paths are taken
    /// from the empty rule that follows for each.
    pub fn of_make_rule(text: &[u8], unescape: impl Fn(&[u8]) -> Vec<u8>) -> Self {
        let path = |escaped: &[u8]| path_of(&unescape(escaped)).to_owned();
        let mut lines = text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        let output = lines.next().and_then(|first| Some(path(&first[..memchr::memmem::find(first, b": ")?])));
        Self { output, files: lines.filter_map(|line| line.strip_suffix(b":")).map(path).collect() }
    }

    /// Reads the file of `-dependency_info`.
    pub fn of_dependency_info(bytes: &[u8]) -> Self {
        let inputs = dependency_records(bytes).filter(|record| record.kind == INPUT_RECORD);
        Self { files: inputs.map(|record| path_of(record.path).into()).collect(), output: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_rules_of_gnu_ld_and_mold() {
        let wanted = InputList { files: vec!["a.o".into(), "b #$c.o".into()], output: Some("o o".into()) };
        for first_rule in ["o o: \\\n  a.o \\\n  b #$c.o\n", "o o: a.o b #$c.o\n"] {
            let text = format!("{first_rule}\na.o:\n\nb #$c.o:\n");
            assert_eq!(InputList::of_make_rule(text.as_bytes(), <[u8]>::to_vec), wanted);
        }
    }
}
