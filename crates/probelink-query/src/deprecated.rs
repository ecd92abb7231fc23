//! Released items that probelink no longer uses. They keep working.

use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError};

use crate::check::{CheckOptions, Verdict, verify};
use crate::dtrace::dof_sections;

/// Like [`verify`], and then shows `done` each DOF section.
#[deprecated = "use `verify`"]
pub fn verify_in_parts(
    image: &[u8],
    options: CheckOptions,
    done: &(dyn Fn(&[u8]) + Sync),
) -> Result<Verdict, FormatError> {
    let verdict = verify(image, options)?;
    if FileKind::of(image) == FileKind::MachO {
        let image = MachO::parse(image)?;
        // A section that is cut has its finding, and no bytes to show.
        for contents in dof_sections(&image).flat_map(|section| image.contents(section)) {
            done(contents);
        }
    }
    Ok(verdict)
}
