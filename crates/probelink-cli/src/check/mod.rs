//! `probelink check`

mod arguments;
mod inspect;
mod outcome;
mod requirements;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
pub use arguments::Arguments;
use inspect::inspect;
use outcome::{Finding, Outcome, Severity, kinds};
use probelink_files::Files;
use probelink_query::file_of_bundle;
use requirements::Requirements;
use serde_json::json;

use crate::options::slices;
use crate::output::{self, Out, report_error, warn};

fn unreadable(path: &Path, arch: Option<String>, error: anyhow::Error) -> Outcome {
    let mut outcome = Outcome::new(path, arch);
    outcome.add(Finding::error(kinds::UNREADABLE, format!("{error:#}")));
    outcome
}

/// One outcome for each slice.
fn check_file(arguments: &Arguments, requirements: &Requirements, path: &Path) -> Result<Vec<Outcome>> {
    let files = Files::default();
    let mut outcomes = Vec::new();
    for (arch, bytes) in slices(path, files.map(&file_of_bundle(path))?, arguments.arch.as_deref())? {
        let mut outcome = Outcome::new(path, arch.clone());
        match inspect(arguments, &files, path, bytes, &mut outcome) {
            Ok(contents) => requirements.apply(&contents, &mut outcome),
            Err(error) => outcome = unreadable(path, arch, error),
        }
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

fn print(outcomes: &[Outcome], out: &mut Out) -> io::Result<()> {
    for outcome in outcomes {
        let name = outcome.name();
        for finding in outcome.findings() {
            match finding.severity {
                // Its message names the file.
                _ if finding.kind == kinds::UNREADABLE => report_error(&finding.message),
                Severity::Warning => warn(format_args!("{name}: {}", finding.message)),
                Severity::Error => report_error(format_args!("{name}: {}", finding.message)),
            }
        }
    }
    for outcome in outcomes.iter().filter(|outcome| outcome.is_ok()) {
        writeln!(out, "{}: {}", outcome.name(), outcome.summary())?;
    }
    Ok(())
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<ExitCode> {
    let mut outcomes = Vec::new();
    match Requirements::new(arguments) {
        Ok(requirements) => {
            for path in &arguments.files {
                let checked = check_file(arguments, &requirements, path);
                outcomes.extend(checked.unwrap_or_else(|error| vec![unreadable(path, None, error)]));
            }
        }
        Err((provider_file, error)) => outcomes.push(unreadable(provider_file, None, error)),
    }
    let is_ok = outcomes.iter().all(Outcome::is_ok);
    let printed = if arguments.json {
        output::json(out, &json!({"ok": is_ok, "files": outcomes}))
    } else {
        print(&outcomes, out)
    };
    if !is_ok {
        // Whatever has become of the output. A closed pipe would otherwise count as success.
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
