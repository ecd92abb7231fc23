//! DTrace symbols, one on each line: whatever DOF they make must be one that the kernel takes.

#![no_main]

use probelink::dtrace::dof::{Builder, Dof};
use probelink::dtrace::{DataModel, Symbol};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut builder = Builder::new("shop", DataModel::Lp64);
    for line in bytes.split(|&byte| byte == b'\n') {
        match Symbol::parse(line) {
            Ok(Some(Symbol::Site(site))) => _ = (site.arguments(), builder.add_site(site, b"_main")),
            Ok(Some(Symbol::Type(symbol))) => _ = builder.add_type_symbol(symbol),
            _ => {}
        }
    }
    for dof in builder.finish().into_iter().flat_map(|built| built.dofs) {
        assert!(Dof::parse(dof.bytes()).unwrap().problems().is_empty());
    }
});
