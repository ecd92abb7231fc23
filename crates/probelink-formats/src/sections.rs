//! Sections of an image, in any format.

use std::borrow::Cow;

use object::{Object, ObjectSection};

/// The contents of the sections of one name, uncompressed and in order.
///
/// Mostly there is one, or none. Under `--unique`, a linker leaves one for each function.
pub fn joined_sections<'a>(file: &object::File<'a>, name: &str) -> object::Result<Cow<'a, [u8]>> {
    let mut joined = Cow::<[u8]>::default();
    for section in file.sections().filter(|section| section.name() == Ok(name)) {
        let contents = section.uncompressed_data()?;
        if joined.is_empty() {
            joined = contents;
        } else {
            joined.to_mut().extend_from_slice(&contents);
        }
    }
    Ok(joined)
}
