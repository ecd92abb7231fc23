//! Would the tools that use an image's probes take them? dyld and the kernel never tell a program when they do not.

mod dof;
mod notes;
mod operands;
mod pseudo;
mod verdict;

use object::Object;
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError};
pub use verdict::{CheckOptions, Finding, FindingKind, Report, Verdict};

use crate::debug_file::is_debug_file;

/// Judges the probes of a thin Mach-O, ELF or PE image. It is [`Image::check`](crate::Image::check) without the list of
/// sites, and quick enough to follow every link.
pub fn verify(image: &[u8], options: CheckOptions) -> Result<Verdict, FormatError> {
    if is_debug_file(image) {
        return Err(FormatError::new("a file of debug information, which has no code; check its image"));
    }
    let kind = FileKind::of(image);
    let macho = (kind == FileKind::MachO).then(|| MachO::parse(image)).transpose()?;
    let is_linked = match kind {
        FileKind::MachO => macho.as_ref().is_some_and(|macho| !macho.is_object()),
        FileKind::Elf | FileKind::Pe => object::File::parse(image)?.kind() != object::ObjectKind::Relocatable,
        _ => false,
    };
    if !is_linked {
        return Err(FormatError::new("not a linked Mach-O image, nor an ELF or PE one"));
    }
    let mut verdict = Verdict::default();
    if let Some(macho) = &macho {
        dof::check(macho, options, &mut verdict);
    }
    if kind == FileKind::Elf {
        notes::check(image, &object::File::parse(image)?, options, &mut verdict);
    }
    // A cut file has its finding already.
    if !verdict.findings.iter().any(|finding| finding.kind == FindingKind::File) {
        pseudo::check(&object::File::parse(image)?, macho.as_ref(), options, &mut verdict);
    }
    Ok(verdict)
}
