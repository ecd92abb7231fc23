//! What dyld and the kernel demand of a Mach-O image with DTrace probes.

use std::collections::BTreeSet;

use probelink::arch::Mode;
use probelink::dtrace::Symbol;
use probelink::dtrace::dof::{Provider, Record};
use probelink::{Address, Offset, SiteKind};
use probelink_formats::macho::{Cpu, MachO, S_DTRACE_DOF, Section, signature_problem};
use rayon::prelude::*;

use crate::check::verdict::{CheckOptions, FindingKind, Verdict};
use crate::dtrace::{self, dof_sections};
use crate::error::Fallible;

/// dyld's list has space for about this many in one image, and no bounds check.
const DYLD_SECTIONS: usize = 16;
/// The kernel instantiates no more in a process by default.
const KERNEL_SECTIONS: usize = 64;
/// On arm64, later arguments read as zero.
const ARM64_ARGUMENTS: usize = 5;

const KINDS: [SiteKind; 2] = [SiteKind::Probe, SiteKind::IsEnabled];

/// What one DOF section holds.
#[derive(Default)]
struct Checked {
    verdict: Verdict,
    /// Where its sites are in the file.
    sites: Vec<Offset>,
    last_site: Offset,
    with_lost_arguments: BTreeSet<String>,
}

pub(super) fn check(image: &MachO, options: CheckOptions, verdict: &mut Verdict) {
    let count = dof_sections(image).count();
    verdict.dof_sections = count;
    if count > KERNEL_SECTIONS {
        let message = format!("the kernel instantiates {KERNEL_SECTIONS} DOFs, and there are {count}");
        verdict.problem(FindingKind::TooManyDofs, message);
    } else if count > DYLD_SECTIONS {
        let message =
            format!("{count} DOF sections may overrun dyld's list, which has space for about {DYLD_SECTIONS}");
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
    if let Some(segment) =
        image.segments().iter().find(|segment| segment.offset.0.saturating_add(segment.file_size) > image.size())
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
    let all: Vec<Checked> = sections.par_iter().with_max_len(1).map(check_one).collect();
    // A bit for each byte of the file, up to the last site.
    let last = all.iter().fold(Offset(0), |last, checked| last.max(checked.last_site));
    let mut is_site = vec![0u8; last.0 as usize / 8 + 1];
    let mut shared = Vec::new();
    let mut with_lost_arguments = BTreeSet::new();
    for checked in all {
        verdict.findings.extend(checked.verdict.findings);
        verdict.dtrace_sites += checked.verdict.dtrace_sites;
        with_lost_arguments.extend(checked.with_lost_arguments);
        for offset in checked.sites {
            let bits = &mut is_site[offset.0 as usize / 8];
            let bit = 1 << (offset.0 % 8);
            if *bits & bit != 0 {
                shared.extend(address_at(image, offset));
            }
            *bits |= bit;
        }
    }
    shared.sort_unstable();
    for address in shared {
        verdict.problem(FindingKind::Site, format!("two sites share the address {address}"));
    }
    if !with_lost_arguments.is_empty() {
        let probes = Vec::from_iter(with_lost_arguments).join(", ");
        let message = format!("arm64's kernel delivers only the first {ARM64_ARGUMENTS} arguments of {probes}");
        verdict.warning(FindingKind::TooManyArguments, message);
    }
}

fn address_at(image: &MachO, offset: Offset) -> Option<Address> {
    image.sections().iter().find_map(|section| {
        let address = section.address + Offset(offset.0.checked_sub(section.offset.0)?);
        image.code_at(address).is_some_and(|(found, _)| found == offset).then_some(address)
    })
}

fn check_section(image: &MachO, section: &Section, checked: &mut Checked) -> Fallible<()> {
    let name = section.full_name();
    if image.header_segment().is_none_or(|segment| segment.name != section.segment) {
        let message = format!("{name} is not in the segment that starts with the header, where dyld looks for it");
        checked.verdict.problem(FindingKind::Dof, message);
    }
    let dof = dtrace::read_dof(image, section)?;
    let handler = dtrace::handler(image)?;
    for problem in dof.problems() {
        checked.verdict.problem(FindingKind::Dof, format!("{name}: {problem}"));
    }
    let no_ops = [Mode::Main, Mode::Alternate].map(|mode| KINDS.map(|kind| handler.no_op(mode, kind)));
    let mut code = CodeFinder { image, start: Address(0), offset: Offset(0), code: &[] };
    let mut sites = Vec::with_capacity(dof.providers.iter().map(|provider| provider.records.len()).sum());
    for provider in &dof.providers {
        let mut last_probe: &[u8] = &[];
        for record in &provider.records {
            let is_new_probe = !std::ptr::eq(last_probe, record.probe);
            last_probe = record.probe;
            if is_new_probe && image.cpu().family == Cpu::ARM64 && record.arguments().count() > ARM64_ARGUMENTS {
                checked.with_lost_arguments.insert(full_name(provider, record));
            }
            for kind in KINDS {
                for distance in record.sites(kind) {
                    let (address, mode) = dtrace::site_at(handler, section, distance);
                    sites.push(Described { provider, record, address, mode, kind });
                }
            }
        }
    }

    // Sites are scattered over the code. In a loop of its own, the processor can fetch many of them at once.
    checked.verdict.dtrace_sites = sites.len();
    checked.sites.reserve(sites.len());
    for site in &sites {
        let mut holds_no_op = false;
        if let Some((offset, code)) = code.at(site.address) {
            checked.sites.push(offset);
            checked.last_site = checked.last_site.max(offset);
            holds_no_op = no_ops[site.mode as usize][site.kind as usize].starts(code);
        }
        if !holds_no_op {
            checked.verdict.problem(FindingKind::Site, site.complaint());
        }
    }
    Ok(())
}

fn full_name(provider: &Provider, record: &Record) -> String {
    format!("{}:{}", provider.name.escape_ascii(), record.probe.escape_ascii())
}

/// A site as a DOF describes it.
struct Described<'d> {
    provider: &'d Provider<'d>,
    record: &'d Record<'d>,
    address: Address,
    mode: Mode,
    kind: SiteKind,
}

impl Described<'_> {
    #[cold]
    fn complaint(&self) -> String {
        let probe = full_name(self.provider, self.record);
        let function = self.record.function.escape_ascii();
        format!("the {} site of {probe} in {function}, at {}, holds other code", self.kind.name(), self.address)
    }
}

/// Remembers the section of the last site, in which the next mostly is too.
struct CodeFinder<'f> {
    image: &'f MachO<'f>,
    start: Address,
    offset: Offset,
    code: &'f [u8],
}

impl<'f> CodeFinder<'f> {
    /// Like [`MachO::code_at`].
    #[inline]
    fn at(&mut self, address: Address) -> Option<(Offset, &'f [u8])> {
        if address.0.wrapping_sub(self.start.0) >= self.code.len() as u64 {
            let section = self.image.sections().iter().find(|section| section.offset_of(address).is_some())?;
            *self = Self {
                start: section.address,
                offset: section.offset,
                code: self.image.contents(section).ok()?,
                ..*self
            };
        }
        let distance = address.0 - self.start.0;
        Some((Offset(self.offset.0 + distance), self.code.get(distance as usize..).filter(|code| !code.is_empty())?))
    }
}
