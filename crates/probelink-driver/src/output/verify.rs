//! A link's last check: `probelink check` on the finished file, and a count of its probes against the ledger.

use std::path::Path;

use probelink::{Options, Plan};
use probelink_files::{At, Files};
use probelink_query::{CheckOptions, FindingKind};

use crate::error::Error;
use crate::format::Finished;
use crate::ledger::{ClosedLedger, ProbeCounts};
use crate::warning::{Warning, WarningKind};

/// Whether the image would not start, or would not do what its source says.
fn breaks_the_program(kind: FindingKind) -> bool {
    use FindingKind::{Dof, File, Signature, Site, UnboundSymbol};
    matches!(kind, Dof | File | Signature | Site | UnboundSymbol)
}

/// Fails if the image is broken, or does not hold what the ledger says. Otherwise it gives all warnings of the link.
pub(crate) fn verify(
    finished: &Finished,
    ledger: &ClosedLedger,
    plan: &Plan,
    options: Options,
    output: &Path,
) -> Result<Vec<Warning>, Error> {
    let _span = tracing::debug_span!("verify").entered();
    let mut check = CheckOptions::default();
    check.allow_unused_descriptors = options.keep_unused_descriptors;
    // Hashing every page again would only repeat the signer's work with the signer's code.
    check.trust_signature = finished.is_freshly_signed;
    // The compiler has chosen the operands, and no link can mend them.
    check.allow_unreadable_arguments = true;
    check.is_repaired = true;
    let files = Files::default();
    let verdict = probelink_query::verify(files.map(&finished.path)?, check).at(output)?;

    let (problems, others): (Vec<_>, Vec<_>) =
        verdict.findings.into_iter().partition(|finding| breaks_the_program(finding.kind));
    if !problems.is_empty() {
        return Err(Error::Rejected { output: output.to_owned(), problems });
    }
    let found = ProbeCounts {
        sites: verdict.dtrace_sites,
        notes: verdict.systemtap_notes,
        records: verdict.pseudo_probe_records,
    };
    if let Some(live) = finished.counts.filter(|&live| live != found) {
        return Err(Error::Mismatch(format!("{}: it describes {found}, and {live} are live", output.display())));
    }

    let mut warnings = ledger.warnings.clone();
    warnings.extend(plan.warnings().iter().map(|warning| Warning::new(WarningKind::Provider, warning)));
    warnings.extend(plan.hash_conflicts().iter().map(|conflict| Warning::new(WarningKind::HashConflict, conflict)));
    warnings.extend(finished.warnings.iter().cloned());
    // If the notes are gone, a script of the user's has discarded them.
    for finding in others.into_iter().filter(|finding| finding.kind != FindingKind::LostNotes) {
        let message = format!("{}: {}", output.display(), finding.message);
        warnings.push(Warning::new(WarningKind::Check(finding.kind), message));
    }
    Ok(warnings)
}
