//! The image of the user's own command, which is all that there is if the linker gives no evidence.
//!
//! It has no space for a DOF or a thunk, so it stays as it is. The link fails only if the image shows that the program
//! would run wrongly.

use std::path::Path;

use foldhash::HashMap;
use probelink::arch::Flow;
use probelink::dtrace::Symbol;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS};
use probelink::{Address, Options, Streams};
use probelink_files::At;
use probelink_formats::macho::{MachO, S_DTRACE_DOF};
use probelink_formats::{FileKind, FormatError};

use crate::error::Error;
use crate::format::{Finished, Linked};
use crate::inputs::scan::LinkInputs;
use crate::ledger::{ClosedLedger, Ledger};
use crate::macho::accounts::{LinkedCode, SiteForm};
use crate::warning::{Warning, WarningKind};

fn has_dof(image: &MachO) -> bool {
    image.sections().iter().any(|section| section.kind() == S_DTRACE_DOF)
}

/// Whether an image has a DOF, pseudo probes, or DTrace symbols that its linker has left for dyld.
pub(super) fn shows_probes(bytes: &[u8]) -> Result<bool, FormatError> {
    if FileKind::of(bytes) != FileKind::MachO {
        return Ok(false);
    }
    let image = MachO::parse(bytes)?;
    let has_records = image.sections().iter().any(|section| section.name == MACHO_RECORDS.as_bytes());
    // The undefined symbols are the last in the table.
    let mut undefined = image.symbols().rev().take_while(|symbol| symbol.is_undefined());
    Ok(has_dof(&image) || has_records || undefined.any(|symbol| Symbol::is_dtrace(symbol.name())))
}

/// Fails if the symbol table leads to a site that was a jump and is now a no-op, so that its function does not return.
fn refuse_lost_jumps(image: &MachO, inputs: &LinkInputs) -> Result<(), Error> {
    let mut addresses: HashMap<&[u8], Vec<Address>> = HashMap::default();
    for symbol in image.symbols().filter(|symbol| symbol.section().is_some()) {
        addresses.entry(symbol.name()).or_default().push(symbol.address);
    }
    let code = LinkedCode { image, form: SiteForm::NoOp };
    for input in inputs.all.iter().filter(|input| input.summary.has_dtrace && !input.is_bitcode()) {
        let indexed = input.macho()?;
        let Some(handler) = indexed.object.handler() else { continue };
        for site in indexed.object.sites().iter().filter(|site| site.branch.flow != Flow::Call) {
            for &address in addresses.get(site.function).into_iter().flatten() {
                if code.form.holds(handler, site, address, code.at(address))
                    && indexed.matches(site.piece, code.at(address))?
                {
                    return Err(Error::Unaccounted {
                        object: input.label().to_owned(),
                        function: site.function.escape_ascii().to_string(),
                        reason: "the linker has made a no-op of one that is a jump, and gives no map to mend it by"
                            .into(),
                    });
                }
            }
        }
    }
    Ok(())
}

/// A ledger with no pieces, and with a warning if probes are missing from the image.
pub(super) fn account<'r>(output: &Path, linked: &Linked, options: Options) -> Result<ClosedLedger<'r>, Error> {
    let image = MachO::parse(linked.image).at(output)?;
    refuse_lost_jumps(&image, linked.inputs)?;
    let mut ledger = Ledger::default();
    let with_sites = linked.inputs.all.iter().find(|input| input.summary.has_dtrace);
    if let Some(input) = with_sites.filter(|_| !has_dof(&image) && !options.omit_dof) {
        let message = format!(
            "{}: it describes no probes, though {} has some; the linker gives no map to describe them by",
            output.display(),
            input.label()
        );
        ledger.warnings.push(Warning::new(WarningKind::Untraceable, message));
    }
    ledger.close()
}

pub(super) fn finish(output: &Path, linked: &Linked) -> Result<Finished, Error> {
    let image = MachO::parse(linked.image).at(output)?;
    let contents = |name: &str| {
        let section = image.sections().iter().find(|section| section.name == name.as_bytes());
        section.map_or(Ok(Vec::new()), |section| image.contents(section).map(<[u8]>::to_vec)).at(output)
    };
    let mut streams = Streams::default();
    streams.records = contents(MACHO_RECORDS)?;
    streams.descriptors = contents(MACHO_DESCRIPTORS)?;
    let path = linked.scratch.finished_image(None)?;
    Ok(Finished { path, streams, counts: None, is_freshly_signed: false, warnings: Vec::new() })
}
