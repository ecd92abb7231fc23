//! Finds the images and libraries of a folder, such as an unpacked package.

use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectKind};
use probelink_files::Files;
use probelink_formats::FileKind;
use walkdir::WalkDir;

/// A Java class starts as a universal file does, and has its version, 45 or more, in place of the count of slices.
const FIRST_JAVA_VERSION: u32 = 45;

/// A damaged file counts, so that it is reported.
fn is_image_or_library(path: &Path) -> Result<bool> {
    let files = Files::default();
    let bytes = files.map(path)?;
    Ok(match FileKind::of(bytes) {
        FileKind::Elf | FileKind::MachO | FileKind::Xcoff => {
            !object::File::parse(bytes).is_ok_and(|file| file.kind() == ObjectKind::Relocatable)
        }
        FileKind::Fat => bytes[4..].first_chunk().is_none_or(|count| u32::from_be_bytes(*count) < FIRST_JAVA_VERSION),
        FileKind::Archive => !bytes[8..].starts_with(b"debian-binary"),
        FileKind::Pe => true,
        _ => false,
    })
}

/// In the order of their paths. Symbolic links are not followed: they repeat a file, or lead out of the folder.
pub fn images_and_libraries(folder: &Path) -> Vec<Result<PathBuf>> {
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        match entry {
            Ok(entry) if !entry.file_type().is_file() => {}
            Ok(entry) => match is_image_or_library(entry.path()) {
                Ok(false) => {}
                Ok(true) => found.push(Ok(entry.into_path())),
                Err(error) => found.push(Err(error)),
            },
            Err(error) => found.push(Err(error.into())),
        }
    }
    found
}
