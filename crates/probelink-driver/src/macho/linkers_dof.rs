//! The DOFs of a linker that makes its own.
//!
//! They stay if they describe exactly the sites that the ledger keeps, and the image is then the linker's own. If not,
//! they are hidden, and ours go into space that was reserved.

use probelink::arch::Flow;
use probelink::comdat::SectionIndex;
use probelink::{Address, Plan, SiteKind};
use probelink_formats::FormatError;
use probelink_formats::macho::{ImageEditor, MachO, S_DTRACE_DOF, SectionUpdate};
use probelink_query::{CheckOptions, FindingKind, Image, OpenOptions};

use crate::error::Error;
use crate::format::Linked;
use crate::ledger::ClosedLedger;
use crate::macho::slots::UNUSED_SECTION;

/// What a tracer learns of a site.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Described {
    address: Address,
    provider: String,
    probe: String,
    is_test: bool,
}

/// None if a site needs a thunk, which no linker makes.
fn sites_of_plan(ledger: &ClosedLedger, plan: &Plan) -> Option<Vec<Described>> {
    let mut sites = Vec::new();
    for (piece, site) in plan.sites() {
        if site.branch.flow != Flow::Call {
            return None;
        }
        sites.push(Described {
            address: ledger.place(piece)?.address + site.branch.start,
            provider: site.symbol.provider().to_owned(),
            probe: site.symbol.probe().replace("__", "-"),
            is_test: site.symbol.kind() == SiteKind::IsEnabled,
        });
    }
    sites.sort();
    Some(sites)
}

/// None if dyld or the kernel would not take the DOFs.
fn sites_of_image(linked: &Linked) -> Result<Option<Vec<Described>>, Error> {
    let mut options = CheckOptions::default();
    options.trust_signature = true;
    let image = Image::open(&linked.scratch.finished_image(None)?, &OpenOptions::default());
    let (Ok(verdict), Ok(image)) = (probelink_query::verify(linked.image, options), image) else { return Ok(None) };
    let mut problems = verdict.findings.iter().filter(|finding| finding.is_problem);
    let is_refused = problems.any(|finding| matches!(finding.kind, FindingKind::Dof | FindingKind::Site));
    let (false, Ok(listed)) = (is_refused, image.dtrace_sites()) else { return Ok(None) };
    let mut sites = Vec::new();
    for site in listed {
        sites.push(Described {
            address: site.address,
            provider: site.provider.to_string(),
            probe: site.probe.to_string(),
            is_test: site.kind == SiteKind::IsEnabled,
        });
    }
    sites.sort();
    Ok(Some(sites))
}

pub(super) fn are_right(linked: &Linked, ledger: &ClosedLedger, plan: &Plan) -> Result<bool, Error> {
    match sites_of_plan(ledger, plan) {
        Some(wanted) => Ok(sites_of_image(linked)? == Some(wanted)),
        None => Ok(false),
    }
}

/// Turns each DOF of the linker's `image` into an empty section, which dyld passes over.
pub(super) fn hide(editor: &mut ImageEditor, image: &MachO) -> Result<(), FormatError> {
    for (index, section) in (0..).map(SectionIndex).zip(image.sections()) {
        if section.kind() == S_DTRACE_DOF {
            let update = SectionUpdate { name: UNUSED_SECTION, flags: 0, address: section.address, contents: &[] };
            editor.update_section(index, update)?;
        }
    }
    Ok(())
}
