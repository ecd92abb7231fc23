//! The sites of an ELF image, as gdb and bpftrace find them.

use std::sync::Arc;

use probelink::SiteKind;
use probelink_formats::stapsdt::{self, Layout};

use crate::dtrace::DtraceSite;
use crate::error::Fallible;
use crate::load::Loaded;

pub(crate) fn sites(loaded: &Loaded) -> Fallible<Vec<DtraceSite>> {
    let Some(file) = &loaded.file else { return Ok(Vec::new()) };
    let notes = stapsdt::of_image(file)?;
    if notes.is_empty() {
        return Ok(Vec::new());
    }
    let layout = Layout::of(loaded.bytes)?;
    let text = |bytes| Arc::<str>::from(String::from_utf8_lossy(bytes));
    let mut sites = Vec::new();
    for note in notes {
        let address = layout.adjust(&note, note.site);
        sites.push(DtraceSite {
            provider: text(note.provider),
            probe: text(note.probe),
            function: loaded.symbols().at(address).map_or("??".into(), |symbol| symbol.name.into()),
            kind: SiteKind::Probe,
            address,
            origin: address,
            arguments: note.argument_types().into(),
        });
    }
    sites.sort_by_key(|site| site.address);
    Ok(sites)
}
