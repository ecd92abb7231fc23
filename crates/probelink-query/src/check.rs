//! Would dyld and the kernel take an image's probes? Neither tells a program when it does not.

use probelink::dtrace::Symbol;
use probelink_formats::macho::{MachO, S_DTRACE_DOF, Section, signature_problem};

use crate::DtraceSite;
use crate::dtrace::{self, dof_sections};
use crate::error::Fallible;

/// dyld's list has room for about this many in one image, and no bounds check.
const DYLD_SECTIONS: usize = 16;
/// The kernel instantiates no more in a process by default.
const KERNEL_SECTIONS: usize = 64;

/// The verdict on an image.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The number of DOF sections.
    pub sections: usize,
    /// The sites that they describe, by address.
    pub sites: Vec<DtraceSite>,
    /// What would lose a probe or kill the program. The image passes if there is none.
    pub problems: Vec<String>,
    /// What may go wrong.
    pub warnings: Vec<String>,
}

pub(crate) fn check(image: &MachO) -> Report {
    let mut report = Report { sections: dof_sections(image).count(), ..Report::default() };
    if report.sections > KERNEL_SECTIONS {
        report
            .problems
            .push(format!("the kernel instantiates {KERNEL_SECTIONS} DOFs, and there are {}", report.sections));
    } else if report.sections > DYLD_SECTIONS {
        report.warnings.push(format!(
            "{} DOF sections may overrun dyld's list, which has room for about {DYLD_SECTIONS}",
            report.sections
        ));
    }
    match dtrace::require_disjoint(image) {
        Err(cause) => report.problems.push(cause.0),
        Ok(()) => dof_sections(image).for_each(|section| {
            let fault = check_section(image, section, &mut report).err();
            report.problems.extend(fault.map(|cause| cause.0));
        }),
    }
    report.sites.sort_by_key(|site| site.address);
    let shared = report.sites.windows(2).filter(|pair| pair[0].address == pair[1].address);
    report.problems.extend(shared.map(|pair| format!("two sites share the address {}", pair[0].address)));

    let mistyped = image
        .sections()
        .iter()
        .filter(|section| section.name.starts_with(b"__dof") && section.kind() != S_DTRACE_DOF && section.size > 0);
    report.problems.extend(
        mistyped.map(|section| format!("{} is not of type S_DTRACE_DOF, so dyld will not see it", section.full_name())),
    );
    let unbound = image.symbols().filter(|symbol| symbol.is_undefined() && Symbol::is_dtrace(symbol.name()));
    report.problems.extend(unbound.map(|symbol| format!("{} is left for dyld to bind", symbol.name().escape_ascii())));
    let cut = image.segments().iter().find(|segment| segment.offset.0.saturating_add(segment.file_size) > image.size());
    report.problems.extend(
        cut.map(|segment| format!("the file is cut: segment {} ends past its end", segment.name.escape_ascii())),
    );
    report.problems.extend(signature_problem(image).map(|problem| problem.to_string()));
    report
}

fn check_section(image: &MachO, section: &Section, report: &mut Report) -> Fallible<()> {
    let name = section.full_name();
    if !image
        .segments()
        .iter()
        .any(|segment| segment.name == section.segment && segment.offset.0 == 0 && segment.file_size > 0)
    {
        report
            .problems
            .push(format!("{name} is not in the segment that starts with the header, where dyld looks for it"));
    }
    let (dof, handler) = (dtrace::read_dof(image, section)?, dtrace::handler(image)?);
    report.problems.extend(dof.problems().iter().map(|problem| format!("{name}: {problem}")));
    for site in dtrace::sites_of(image, section, &dof)? {
        if !image.code_at(site.address).is_some_and(|(_, code)| code.starts_with(&handler.no_op(site.mode, site.kind)))
        {
            let DtraceSite { provider, probe, function, address, .. } = &site;
            report.problems.push(format!(
                "the {} site of {provider}:{probe} in {function}, at {address}, holds other code",
                site.kind.name()
            ));
        }
        report.sites.push(site);
    }
    Ok(())
}
