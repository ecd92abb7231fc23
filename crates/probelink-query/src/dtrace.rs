//! The sites of an image, as the kernel finds them.

use std::sync::Arc;

use probelink::arch::{self, ArchHandler, Mode};
use probelink::dtrace::dof::{Distance, Dof};
use probelink::{Address, SiteKind, THUNK_SECTION};
use probelink_formats::macho::{MachO, S_DTRACE_DOF, Section};

use crate::error::{Cause, Fallible};

/// A site that a DOF or a SystemTap note describes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DtraceSite {
    /// The provider.
    pub provider: Arc<str>,
    /// The probe, as a tracer shows it: with `-` for `__` in a DOF, and unchanged in a note.
    pub probe: Arc<str>,
    /// The function, as the DOF names it.
    pub function: Arc<str>,
    /// Whether it fires or tests the probe.
    pub kind: SiteKind,
    /// The first byte of its no-op.
    pub address: Address,
    /// Its place in the function: `address`, unless the no-op is in a thunk, and then the branch to that.
    pub origin: Address,
    /// The probe's argument types. A note has only their sizes and signs.
    pub arguments: Arc<[String]>,
}

pub(crate) fn dof_sections<'m, 'a>(image: &'m MachO<'a>) -> impl Iterator<Item = &'m Section<'a>> {
    image.sections().iter().filter(|section| section.kind() == S_DTRACE_DOF)
}

pub(crate) fn handler(image: &MachO) -> Fallible<&'static dyn ArchHandler> {
    arch::for_cpu_type(image.cpu().family).ok_or_else(|| Cause(format!("probes of {} are not supported", image.cpu())))
}

pub(crate) fn read_dof<'a>(image: &MachO<'a>, section: &Section) -> Fallible<Dof<'a>> {
    Dof::parse(image.contents(section)?).map_err(|error| Cause(format!("{}: {error}", section.full_name())))
}

/// The first byte and the instruction set of the site that a slot of the DOF in `section` stands for.
pub(crate) fn site_at(handler: &dyn ArchHandler, section: &Section, distance: Distance) -> (Address, Mode) {
    handler.site_address(Address(section.address.0.wrapping_add_signed(distance.0.into())))
}

/// Refuses sections that share bytes, with which a small file could list sites without end.
pub(crate) fn require_disjoint(image: &MachO) -> Fallible<()> {
    let mut ranges: Vec<_> = dof_sections(image).map(|section| (section.offset.0, section.size)).collect();
    ranges.sort_unstable();
    if ranges.windows(2).any(|pair| pair[0].0.saturating_add(pair[0].1) > pair[1].0) {
        Err(Cause::new("DOF sections overlap"))
    } else {
        Ok(())
    }
}

pub(crate) fn sites_of(image: &MachO, section: &Section, dof: &Dof) -> Fallible<Vec<DtraceSite>> {
    let (handler, mut sites) = (handler(image)?, Vec::new());
    let thunks = image.sections().iter().find(|section| section.name == THUNK_SECTION.as_bytes());
    let text = |bytes| Arc::<str>::from(String::from_utf8_lossy(bytes));
    for provider in &dof.providers {
        let name = text(provider.name);
        for records in provider.records.chunk_by(|a, b| a.probe == b.probe && a.arguments().eq(b.arguments())) {
            let probe = text(records[0].probe);
            let arguments: Arc<[String]> =
                records[0].arguments().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect();
            for (record, kind) in
                records.iter().flat_map(|record| [(record, SiteKind::Probe), (record, SiteKind::IsEnabled)])
            {
                let function = text(record.function);
                for distance in record.sites(kind) {
                    let (address, _) = site_at(handler, section, distance);
                    let thunk =
                        thunks.and_then(|thunks| thunks.offset_of(address)).and_then(|_| image.code_at(address));
                    let origin = thunk.and_then(|(_, code)| probelink::thunk_origin(address, code)).unwrap_or(address);
                    let (provider, probe, function, arguments) =
                        (name.clone(), probe.clone(), function.clone(), arguments.clone());
                    sites.push(DtraceSite { provider, probe, function, kind, address, origin, arguments });
                }
            }
        }
    }
    Ok(sites)
}

pub(crate) fn sites(image: &MachO) -> Fallible<Vec<DtraceSite>> {
    let mut sites = Vec::new();
    if image.is_dsym() {
        // It has the headers of the image's sections, and none of their bytes.
        return Ok(sites);
    }
    require_disjoint(image)?;
    for section in dof_sections(image) {
        sites.append(&mut sites_of(image, section, &read_dof(image, section)?)?);
    }
    sites.sort_by_key(|site| site.address);
    Ok(sites)
}
