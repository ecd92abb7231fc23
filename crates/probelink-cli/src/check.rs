//! `probelink check`

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use probelink::dtrace::display_name;
use probelink_files::Files;
use probelink_query::{CheckOptions, DtraceSite, Report};

use crate::options::{ImageFlags, slices};
use crate::output::{Out, count, report_error, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// Linked Mach-O, ELF or PE images
    #[arg(required = true)]
    images: Vec<PathBuf>,
    /// Check only this slice of a universal file
    #[arg(long)]
    arch: Option<String>,
    /// Fail unless every slice has this provider, or this probe of it
    #[arg(long, value_name = "PROVIDER[:PROBE]", value_parser = Requirement::parse)]
    require: Vec<Requirement>,
    /// Accept pseudo-probe descriptors that no record mentions
    #[arg(long)]
    keep_unused_descriptors: bool,
    /// Accept arguments of Linux probes that only some tracers can read
    #[arg(long)]
    allow_unreadable_arguments: bool,
}

#[derive(Clone)]
struct Requirement {
    provider: String,
    probe: Option<String>,
}

impl Requirement {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (provider, probe) = text.split_once(':').map_or((text, None), |(provider, probe)| (provider, Some(probe)));
        if provider.is_empty() || probe.is_some_and(|probe| probe.is_empty() || probe.contains(':')) {
            return Err("it is neither PROVIDER nor PROVIDER:PROBE");
        }
        Ok(Self { provider: provider.to_owned(), probe: probe.map(str::to_owned) })
    }

    /// A probe may be spelled with `__`, as in its provider file, or with `-`, as DTrace shows it.
    fn is_met_by(&self, site: &DtraceSite) -> bool {
        *site.provider == self.provider
            && self.probe.as_ref().is_none_or(|probe| display_name(probe) == display_name(&site.probe))
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.probe {
            Some(probe) => write!(f, "probe {}:{probe}", self.provider),
            None => write!(f, "provider {}", self.provider),
        }
    }
}

fn summary(report: &Report) -> String {
    let mut parts = Vec::new();
    if !report.sites.is_empty() {
        let probes: BTreeSet<_> = report.sites.iter().map(|site| (&site.provider, &site.probe)).collect();
        parts.extend([count(probes.len(), "probe"), count(report.sites.len(), "site")]);
    }
    if report.sections > 0 {
        parts.push(count(report.sections, "DOF section"));
    }
    if report.verdict.pseudo_probes > 0 {
        parts.push(count(report.verdict.pseudo_probes, "pseudo probe"));
    }
    if report.verdict.unjudged_records > 0 {
        parts.push(format!("{} without a symbol to judge it by", count(report.verdict.unjudged_records, "record")));
    }
    if parts.is_empty() {
        return "ok, but it has no DOF section or other probes, so nothing in it can be traced".to_owned();
    }
    format!("ok: {}", parts.join(", "))
}

/// Returns whether every slice passes.
fn check_file(arguments: &Arguments, path: &Path, out: &mut Out) -> Result<bool> {
    let files = Files::default();
    let mut options = CheckOptions::default();
    options.allow_unused_descriptors = arguments.keep_unused_descriptors;
    options.allow_unreadable_arguments = arguments.allow_unreadable_arguments;
    let mut passes = true;
    for (slice, _) in slices(path, files.map(path)?, arguments.arch.as_deref())? {
        let name = format!("{}{}", path.display(), slice.as_ref().map_or(String::new(), |arch| format!(" ({arch})")));
        let flags = ImageFlags { arch: slice.or(arguments.arch.clone()), ..ImageFlags::default() };
        let mut report = flags.open(path)?.check_with(options)?;
        for requirement in &arguments.require {
            if !report.sites.iter().any(|site| requirement.is_met_by(site)) {
                report.problems.push(format!("it lacks the required {requirement}"));
            }
        }
        for warning in &report.warnings {
            warn(format_args!("{name}: {warning}"));
        }
        for problem in &report.problems {
            report_error(format_args!("{name}: {problem}"));
        }
        if report.problems.is_empty() {
            writeln!(out, "{name}: {}", summary(&report))?;
        }
        passes &= report.problems.is_empty();
    }
    Ok(passes)
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for path in &arguments.images {
        match check_file(arguments, path, out) {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => report_error(format_args!("{error:#}")),
        }
        status = ExitCode::FAILURE;
    }
    Ok(status)
}
