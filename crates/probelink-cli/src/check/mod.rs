//! `probelink check`

mod arguments;
mod folder;
mod inspect;
mod outcome;
mod requirements;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
pub use arguments::Arguments;
use inspect::{Contents, inspect};
use outcome::{FileType, Finding, Outcome, Severity, kinds};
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

/// A thin file or a slice, judged by itself.
struct Inspected {
    outcome: Outcome,
    /// None if it cannot be read.
    contents: Option<Contents>,
}

fn inspect_slices(arguments: &Arguments, path: &Path) -> Result<Vec<Inspected>> {
    let files = Files::default();
    let mut all = Vec::new();
    for (arch, bytes) in slices(path, files.map(&file_of_bundle(path))?, arguments.arch.as_deref())? {
        let mut outcome = Outcome::new(path, arch.clone());
        all.push(match inspect(arguments, &files, path, bytes, &mut outcome) {
            Ok(contents) => Inspected { outcome, contents: Some(contents) },
            Err(error) => Inspected { outcome: unreadable(path, arch, error), contents: None },
        });
    }
    Ok(all)
}

fn inspect_file(arguments: &Arguments, path: &Path) -> Vec<Inspected> {
    let failure = |error| vec![Inspected { outcome: unreadable(path, None, error), contents: None }];
    inspect_slices(arguments, path).unwrap_or_else(failure)
}

/// One outcome for each slice.
fn check_file(arguments: &Arguments, requirements: &Requirements, path: &Path) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for Inspected { mut outcome, contents } in inspect_file(arguments, path) {
        if let Some(contents) = contents {
            requirements.apply(&contents, &mut outcome);
        }
        outcomes.push(outcome);
    }
    outcomes
}

/// The outcomes of its files, and then its own. What is required may be in any of its files, for each architecture.
fn check_folder(arguments: &Arguments, requirements: &Requirements, path: &Path) -> Vec<Outcome> {
    let mut files = Vec::new();
    for found in folder::images_and_libraries(path) {
        match found {
            Ok(file) => files.extend(inspect_file(arguments, &file)),
            Err(error) => files.push(Inspected { outcome: unreadable(path, None, error), contents: None }),
        }
    }
    if files.is_empty() {
        return vec![unreadable(path, None, anyhow!("{}: it has no image or library", path.display()))];
    }
    let named = BTreeSet::from_iter(files.iter().filter_map(|file| file.outcome.arch.clone()));
    let architectures = if named.is_empty() { vec![None] } else { named.into_iter().map(Some).collect() };

    let mut totals = Vec::new();
    for arch in architectures {
        let mut total = Outcome::new(path, arch.clone());
        total.file_type = Some(FileType::Folder);
        let mut all = Contents::empty();
        for file in files.iter().filter(|file| file.outcome.arch.is_none() || file.outcome.arch == arch) {
            total.include(&file.outcome);
            if let Some(contents) = &file.contents {
                all.include(contents);
            }
        }
        total.counts.probes = all.count_of_probes();
        requirements.apply(&all, &mut total);
        totals.push(total);
    }
    files.into_iter().map(|file| file.outcome).chain(totals).collect()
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
                // A dSYM is a folder too.
                let check = if file_of_bundle(path).is_dir() { check_folder } else { check_file };
                outcomes.extend(check(arguments, &requirements, path));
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
