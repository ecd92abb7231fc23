//! A link's last step: `probelink check` on the image, before anyone sees it.

use std::path::Path;

use probelink_files::{At, Files};
use probelink_query::{CheckOptions, FindingKind, Verdict};

use crate::{Error, Warning, WarningKind};

/// Whether the image would not start, or would not do what its source says.
fn breaks_the_program(kind: FindingKind) -> bool {
    use FindingKind::{Dof, File, Signature, Site, UnboundSymbol};
    matches!(kind, Dof | File | Signature | Site | UnboundSymbol)
}

/// Fails if the image is broken. Whatever else `check` would say goes to `warnings`.
///
/// If `files` has the image, its DOFs leave memory as they are judged.
pub(crate) fn verify(
    image: &[u8],
    output: &Path,
    options: CheckOptions,
    files: &Files,
    warnings: &mut Vec<Warning>,
) -> Result<Verdict, Error> {
    let _span = tracing::debug_span!("verify").entered();
    let verdict = probelink_query::verify_in_parts(image, options, &|part| files.page_out(part)).at(output)?;
    let problems: Vec<_> =
        verdict.findings.iter().filter(|finding| breaks_the_program(finding.kind)).cloned().collect();
    if !problems.is_empty() {
        return Err(Error::Rejected { output: output.to_owned(), problems });
    }
    for finding in &verdict.findings {
        let message = format!("{}: {}", output.display(), finding.message);
        warnings.push(Warning::new(WarningKind::Check(finding.kind), message));
    }
    Ok(verdict)
}
