//! DOF sections.

#![no_main]

use probelink::SiteKind;
use probelink::dtrace::dof::Dof;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(dof) = Dof::parse(bytes) else { return };
    dof.problems();
    for record in dof.providers.iter().flat_map(|provider| &provider.records) {
        record.arguments().for_each(drop);
        record.sites(SiteKind::Probe).chain(record.sites(SiteKind::IsEnabled)).for_each(drop);
    }
});
