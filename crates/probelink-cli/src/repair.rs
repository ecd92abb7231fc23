//! `probelink repair`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use probelink_files::{At, Files, Replacement, os};
use probelink_query::{CheckOptions, Finding, verify};

use crate::output::{Out, report_error, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// ELF programs or shared libraries. Each is replaced, if it needs a repair
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// Write the one image there, and leave it as it is
    #[arg(short, long)]
    output: Option<PathBuf>,
}

/// What has become of one image.
struct Outcome {
    changes: Vec<String>,
    has_probes: bool,
    /// What `check` says of the result.
    findings: Vec<Finding>,
}

fn repair(image: &Path, output: Option<&Path>) -> Result<Outcome> {
    let mut options = CheckOptions::default();
    options.is_repaired = true;
    // Neither a repair nor a link can mend the first, and the second does no harm.
    options.allow_unreadable_arguments = true;
    options.allow_unused_descriptors = true;

    let files = Files::default();
    let bytes = files.map(image)?;
    let repair = probelink::repair(&image.to_string_lossy(), bytes)?;
    let changes = repair.changes().to_vec();
    let verdict = if changes.is_empty() && output.is_none() {
        verify(bytes, options).at(image)?
    } else {
        // Through a symbolic link, the file that it leads to is meant.
        let destination = output.map_or_else(|| image.canonicalize().at(image), |output| Ok(output.to_owned()))?;
        let new = Replacement::of(image, &destination, |file| repair.write_to(file))?;
        // Windows replaces no file that is mapped.
        drop(files);
        let verdict = verify(Files::default().map(new.path())?, options).at(image)?;
        new.publish()?;
        verdict
    };
    Ok(Outcome { changes, has_probes: verdict.systemtap_notes > 0, findings: verdict.findings })
}

/// Tells whether the image is now right.
fn report(image: &Path, outcome: &Outcome, out: &mut dyn Write) -> bool {
    let name = image.display();
    let is_right = !outcome.findings.iter().any(|finding| finding.is_problem);
    let nothing = if outcome.has_probes { "it needs no repair" } else { "it has no SystemTap probes" };
    let lines = if outcome.changes.is_empty() && is_right { &[nothing.to_owned()] } else { &outcome.changes[..] };
    for line in lines {
        // The other images must be repaired even if nobody reads this.
        _ = writeln!(out, "{name}: {line}").and_then(|()| out.flush());
    }
    for finding in &outcome.findings {
        let message = format_args!("{name}: {}", finding.message);
        if finding.is_problem { report_error(message) } else { warn(message) }
    }
    is_right
}

pub fn run(Arguments { images, output }: &Arguments, out: &mut Out) -> Result<ExitCode> {
    if output.is_some() && images.len() > 1 {
        clap::Error::raw(ErrorKind::ArgumentConflict, "--output takes one image\n").exit();
    }
    // The image may be going to the standard output.
    let out: &mut dyn Write = if output.as_deref().is_some_and(os::is_special) { &mut std::io::stderr() } else { out };
    let mut status = ExitCode::SUCCESS;
    for image in images {
        match repair(image, output.as_deref()) {
            Ok(outcome) if report(image, &outcome, out) => {}
            Ok(_) => status = ExitCode::FAILURE,
            Err(error) => {
                report_error(format_args!("{error:#}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
