//! The probes of what is not linked yet: an object, or the members of an archive.

use std::path::Path;

use anyhow::{Result, bail};
use object::Object as _;
use probelink::comdat::pseudo::ByteOrder;
use probelink::dtrace::display_name;
use probelink::{Object, Reader, SiteKind};
use probelink_files::{At, Member};
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError, stapsdt};
use probelink_query::PseudoProbes;

use crate::list::entries::{Part, SiteEntry};

/// Whether the thin file `bytes` is an image. If not, it is an object or an archive.
pub fn is_linked(path: &Path, bytes: &[u8]) -> Result<bool> {
    Ok(match FileKind::of(bytes) {
        FileKind::MachO => !MachO::parse(bytes).at(path)?.is_object(),
        FileKind::Elf => {
            object::File::parse(bytes).map_err(FormatError::from).at(path)?.kind() != object::ObjectKind::Relocatable
        }
        FileKind::Pe | FileKind::Xcoff => true,
        FileKind::Archive | FileKind::Coff | FileKind::CoffBig | FileKind::Bitcode => false,
        _ => bail!("{}: not an object, an archive or an image", path.display()),
    })
}

#[derive(Default)]
pub struct ObjectProbes {
    pub sites: Vec<SiteEntry>,
    pub pseudo: PseudoProbes,
}

impl ObjectProbes {
    pub fn of(member: &Member, part: &Part) -> Result<Self> {
        let mut found = Self::default();
        if FileKind::of(member.bytes) == FileKind::Elf {
            found.sites = notes_of(member.bytes, part).at(member.label.as_ref())?;
        }
        if let Some(object) = Reader::new().scan(&member.label, member.bytes)? {
            let is_big_endian = object::File::parse(member.bytes).is_ok_and(|file| !file.is_little_endian());
            let order = if is_big_endian { ByteOrder::Big } else { ByteOrder::Little };
            found.sites.extend(sites_of(&object, part));
            found.pseudo = PseudoProbes::of_object(&object, order)?;
        }
        Ok(found)
    }
}

fn sites_of(object: &Object, part: &Part) -> Vec<SiteEntry> {
    let mut sites: Vec<_> = object.sites().iter().collect();
    sites.sort_by_key(|site| (site.piece, site.branch.start));
    let entries = sites.into_iter().map(|site| SiteEntry {
        part: part.clone(),
        provider: site.symbol.provider().to_owned(),
        probe: display_name(site.symbol.probe()),
        function: String::from_utf8_lossy(site.function.strip_prefix(b"_").unwrap_or(site.function)).into_owned(),
        kind: site.symbol.kind().name(),
        address: site.branch.start.0,
        args: site.symbol.arguments(),
        flow: Some(site.branch.flow.name()),
        origin: None,
        source: None,
    });
    entries.collect()
}

fn notes_of(bytes: &[u8], part: &Part) -> Result<Vec<SiteEntry>, FormatError> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let entries = stapsdt::of_object(&object::File::parse(bytes)?)?.into_iter().map(|site| SiteEntry {
        part: part.clone(),
        provider: text(site.note.provider),
        probe: text(site.note.probe),
        function: text(site.function),
        kind: SiteKind::Probe.name(),
        address: site.offset.0,
        args: site.note.argument_types(),
        flow: None,
        origin: None,
        source: None,
    });
    Ok(entries.collect())
}
