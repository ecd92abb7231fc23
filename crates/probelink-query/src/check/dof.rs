//! What dyld and the kernel demand of a Mach-O image with DTrace probes.

use std::collections::BTreeSet;

use probelink::dtrace::Symbol;
use probelink::{Address, SiteKind};
use probelink_formats::macho::{Cpu, MachO, S_DTRACE_DOF, Section, signature_problem};
use rayon::prelude::*;

use super::{CheckOptions, FindingKind, Verdict};
use crate::dtrace::{self, dof_sections};
use crate::error::Fallible;

/// dyld's list has room for about this many in one image, and no bounds check.
const DYLD_SECTIONS: usize = 16;
/// The kernel instantiates no more in a process by default.
const KERNEL_SECTIONS: usize = 64;
/// On arm64, later arguments read as zero.
const ARM64_ARGUMENTS: usize = 5;

/// What one DOF section holds.
#[derive(Default)]
struct Checked {
    verdict: Verdict,
    sites: Vec<Address>,
    with_lost_arguments: BTreeSet<String>,
}

pub(super) fn check(image: &MachO, options: CheckOptions, verdict: &mut Verdict) {
    let count = dof_sections(image).count();
    verdict.dof_sections = count;
    if count > KERNEL_SECTIONS {
        let message = format!("the kernel instantiates {KERNEL_SECTIONS} DOFs, and there are {count}");
        verdict.problem(FindingKind::TooManyDofs, message);
    } else if count > DYLD_SECTIONS {
        let message = format!("{count} DOF sections may overrun dyld's list, which has room for about {DYLD_SECTIONS}");
        verdict.warning(FindingKind::TooManyDofs, message);
    }
    match dtrace::require_disjoint(image) {
        Ok(()) => check_sections(image, verdict),
        Err(cause) => verdict.problem(FindingKind::Dof, cause.0),
    }
    for section in image.sections() {
        if section.name.starts_with(b"__dof") && section.kind() != S_DTRACE_DOF && section.size > 0 {
            let message = format!("{} is not of type S_DTRACE_DOF, so dyld will not see it", section.full_name());
            verdict.problem(FindingKind::Dof, message);
        }
    }
    for symbol in image.symbols().filter(|symbol| symbol.is_undefined() && Symbol::is_dtrace(symbol.name())) {
        verdict
            .problem(FindingKind::UnboundSymbol, format!("{} is left for dyld to bind", symbol.name().escape_ascii()));
    }
    if let Some(segment) = image.segments().iter().find(|own| own.offset.0.saturating_add(own.file_size) > image.size())
    {
        verdict.problem(
            FindingKind::File,
            format!("the file is cut: segment {} ends past its end", segment.name.escape_ascii()),
        );
    }
    if !options.trust_signature
        && let Some(problem) = signature_problem(image)
    {
        verdict.problem(FindingKind::Signature, problem.to_string());
    }
}

fn check_sections(image: &MachO, verdict: &mut Verdict) {
    let check_one = |section: &&Section| {
        let mut checked = Checked::default();
        if let Err(cause) = check_section(image, section, &mut checked) {
            checked.verdict.problem(FindingKind::Dof, cause.0);
        }
        checked
    };
    let sections: Vec<&Section> = dof_sections(image).collect();
    let mut sites = Vec::new();
    let mut with_lost_arguments = BTreeSet::new();
    for checked in sections.par_iter().map(check_one).collect::<Vec<_>>() {
        verdict.findings.extend(checked.verdict.findings);
        sites.extend(checked.sites);
        with_lost_arguments.extend(checked.with_lost_arguments);
    }
    verdict.dtrace_sites = sites.len();
    sites.par_sort_unstable();
    for [address, _] in sites.array_windows().filter(|[first, second]| first == second) {
        verdict.problem(FindingKind::Site, format!("two sites share the address {address}"));
    }
    if !with_lost_arguments.is_empty() {
        let probes = Vec::from_iter(with_lost_arguments).join(", ");
        let message = format!("arm64's kernel delivers only the first {ARM64_ARGUMENTS} arguments of {probes}");
        verdict.warning(FindingKind::TooManyArguments, message);
    }
}

fn check_section(image: &MachO, section: &Section, checked: &mut Checked) -> Fallible<()> {
    let name = section.full_name();
    let mut segments = image.segments().iter();
    if !segments.any(|segment| segment.name == section.segment && segment.offset.0 == 0 && segment.file_size > 0) {
        let message = format!("{name} is not in the segment that starts with the header, where dyld looks for it");
        checked.verdict.problem(FindingKind::Dof, message);
    }
    let dof = dtrace::read_dof(image, section)?;
    let handler = dtrace::handler(image)?;
    for problem in dof.problems() {
        checked.verdict.problem(FindingKind::Dof, format!("{name}: {problem}"));
    }
    for provider in &dof.providers {
        for record in &provider.records {
            let probe = || format!("{}:{}", provider.name.escape_ascii(), record.probe.escape_ascii());
            if image.cpu().family == Cpu::ARM64 && record.arguments().count() > ARM64_ARGUMENTS {
                checked.with_lost_arguments.insert(probe());
            }
            for kind in [SiteKind::Probe, SiteKind::IsEnabled] {
                for distance in record.sites(kind) {
                    let (address, mode) = dtrace::site_at(handler, section, distance);
                    checked.sites.push(address);
                    if !image.code_at(address).is_some_and(|(_, code)| code.starts_with(&handler.no_op(mode, kind))) {
                        let site =
                            format!("the {} site of {} in {}", kind.name(), probe(), record.function.escape_ascii());
                        checked.verdict.problem(FindingKind::Site, format!("{site}, at {address}, holds other code"));
                    }
                }
            }
        }
    }
    Ok(())
}
