//! A finished ELF image, with SystemTap probes that every Linux tracer can use.

use std::io::{self, Write};

use object::{Object, ObjectKind};
use probelink_formats::elf::ImageEditor;
use probelink_formats::stapsdt::{self, Layout};
use probelink_formats::{Edits, FileKind, FormatError};

use crate::error::Error;

/// The result of [`repair`]. It borrows the image, of which it has copied no more than tables and notes.
#[derive(Debug)]
pub struct Repair<'a> {
    file: Edits<'a>,
    changes: Vec<String>,
    faults: Vec<String>,
}

impl Repair<'_> {
    /// One line for each thing that was done. If there is none, the new image is the old one, byte for byte.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }

    /// One line for each fault that only a new link can cure, with its probe and that cure.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }

    /// The size of the new image, in bytes.
    pub fn size(&self) -> u64 {
        self.file.size
    }

    /// Writes the new image, from its start to its end.
    pub fn write_to(&self, mut output: impl Write) -> io::Result<()> {
        self.file.write_to(&mut output)
    }

    /// A copy of the new image.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.file.to_bytes()
    }
}

fn try_repair(image: &[u8]) -> Result<Repair<'_>, FormatError> {
    if FileKind::of(image) != FileKind::Elf {
        return Err(FormatError::new("not an ELF image; only those can be repaired after their link"));
    }
    let file = object::File::parse(image)?;
    if !matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
        return Err(FormatError::new("not a program or a shared library; link it first"));
    }
    if Layout::of(image)?.has_lost_its_code() {
        return Err(FormatError::new("a file of debug information, which has no code; repair its image"));
    }
    let mut editor = ImageEditor::new(image)?;
    let repaired = stapsdt::repair_finished(&mut editor, &file)?;
    Ok(Repair {
        file: editor.finish()?,
        changes: repaired.changes.iter().map(ToString::to_string).collect(),
        faults: repaired.faults.iter().map(|fault| format!("{}; {}", fault.description, fault.cure)).collect(),
    })
}

/// Repairs the SystemTap probes of a linked ELF image, whoever has linked it. Messages call it `name`.
///
/// No address moves, and the kernel loads the same program from the new image. A note is removed only if the image shows
/// that its code is gone. An image that is right, or has no probes, stays as it is.
///
/// ```no_run
/// let linked = std::fs::read("shop")?;
/// let repair = probelink::repair("shop", &linked)?;
/// for fault in repair.faults() {
///     eprintln!("shop: {fault}");
/// }
/// repair.write_to(std::fs::File::create("shop.repaired")?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn repair<'a>(name: &str, image: &'a [u8]) -> Result<Repair<'a>, Error> {
    let _span = tracing::debug_span!("repair", name).entered();
    try_repair(image).map_err(|cause| Error::format(name, cause))
}
