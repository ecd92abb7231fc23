//! Real programs: Node as linked on a Mac, and Tcl. The figures are those of Apple's tools.

use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Work, tools};

use crate::{ARM64, Product, section};

#[test]
#[ignore = "needs reference tools"]
fn node_as_linked_on_a_mac() {
    for name in ["node/arm64", "node/x64"] {
        let (work, node) = (Work::default(), tools::installed(name));
        assert!(work.probelink("list").arg(&node).ok().ends_with("8 probes: 8 probe sites, 6 is-enabled sites\n"));
        work.probelink("check").arg(&node).ok();
    }
}

#[test]
#[ignore = "needs reference tools"]
fn tcl_has_the_same_sites_through_each_linker() {
    let listings = [Lld, Ld64, Zig].map(|linker| {
        let work = Work::default();
        let link =
            work.link(linker, ARM64, "-undefined dynamic_lookup").arg(if linker == Zig { "-shared" } else { "-dylib" });
        link.args(tools::objects("tcl")).ok();
        work.probelink("check out").ok();
        assert!(work.probelink("list out").ok().ends_with("15 probes: 889 probe sites, 21 is-enabled sites\n"));
        assert_eq!(section(&work.read("out"), "__dof_tcl").unwrap().1.len(), 40_721);
        work.sites("out")
    });
    assert!(listings[0] == listings[1] && listings[0] == listings[2]);
}
