//! `probelink check`

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use probelink_files::Files;

use crate::options::{ImageFlags, slices};
use crate::output::{Out, count, report_error, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// A linked Mach-O image
    image: PathBuf,
    /// Check only this slice of a universal file
    #[arg(long)]
    arch: Option<String>,
}

pub fn run(Arguments { image, arch }: &Arguments, out: &mut Out) -> Result<ExitCode> {
    let (files, mut status) = (Files::default(), ExitCode::SUCCESS);
    for (slice, _) in slices(image, files.map(image)?, arch.as_deref())? {
        let name = format!("{}{}", image.display(), slice.as_ref().map_or(String::new(), |arch| format!(" ({arch})")));
        let report = ImageFlags { arch: slice.or(arch.clone()), dsym: None }.open(image)?.check()?;
        report.warnings.iter().for_each(|warning| warn(format_args!("{name}: {warning}")));
        report.problems.iter().for_each(|problem| report_error(format_args!("{name}: {problem}")));
        if !report.problems.is_empty() {
            status = ExitCode::FAILURE;
        } else if report.sections == 0 {
            writeln!(out, "{name}: ok, but it has no DOF section, so nothing in it can be traced")?;
        } else {
            let probes: BTreeSet<_> = report.sites.iter().map(|site| (&site.provider, &site.probe)).collect();
            let (probes, sites) = (count(probes.len(), "probe"), count(report.sites.len(), "site"));
            writeln!(out, "{name}: ok: {probes}, {sites}, {}", count(report.sections, "DOF section"))?;
        }
    }
    Ok(status)
}
