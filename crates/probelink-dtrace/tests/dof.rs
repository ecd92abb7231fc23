//! What is written can be read, whatever its size. Apple's bytes are checked in `probelink-plugin`.

use probelink_dtrace::dof::{Builder, Dof, SIZE_LIMIT};
use probelink_dtrace::{DataModel, SiteKind, Symbol};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A site's probe, kind and function.
type Site = (String, SiteKind, String);

/// Writes `sites`, and reads them back by the index that each slot holds. Also gives the number of DOFs.
fn round_trip(sites: &[Site]) -> (Vec<Site>, usize) {
    let spell = |(probe, kind, _): &Site| format!("___dtrace_{}$shop${probe}$v1", kind.name().replace('-', ""));
    let (symbols, functions): (Vec<_>, Vec<_>) = sites.iter().map(|site| (spell(site), format!("_{}", site.2))).unzip();
    let mut builder = Builder::new("shop", DataModel::Lp64);
    for (symbol, function) in symbols.iter().zip(&functions) {
        let Ok(Some(Symbol::Site(symbol))) = Symbol::parse(symbol.as_bytes()) else { panic!("{symbol}") };
        builder.add_site(symbol, function.as_bytes()).unwrap();
    }
    let (built, mut found) = (builder.finish().unwrap(), Vec::new());
    for encoded in &built.dofs {
        let dof = Dof::parse(encoded.bytes()).unwrap();
        assert!(dof.problems().is_empty() && dof.load_size < SIZE_LIMIT);
        for (record, kind) in dof.providers[0]
            .records
            .iter()
            .flat_map(|record| [(record, SiteKind::Probe), (record, SiteKind::IsEnabled)])
        {
            let [probe, function] =
                [record.probe, record.function].map(|text| String::from_utf8_lossy(text).into_owned());
            found.extend(record.sites(kind).map(|index| (index, (probe.clone(), kind, function.clone()))));
        }
    }
    found.sort_by_key(|entry| entry.0);
    (found.into_iter().map(|entry| entry.1).collect(), built.dofs.len())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_site_keeps_its_probe_and_function(sites in prop::collection::vec(("[a-c]{1,2}", any::<bool>(), "[f-h_]{1,2}"), 1..40)) {
        let kind = |fires| if fires { SiteKind::Probe } else { SiteKind::IsEnabled };
        let sites: Vec<Site> = sites.into_iter().map(|(probe, fires, function)| (probe, kind(fires), function)).collect();
        prop_assert_eq!(round_trip(&sites).0, sites);
    }
}

#[test]
fn what_apple_would_wrap_or_lose_is_split() {
    let site = |function: usize| ("sale".to_owned(), SiteKind::Probe, format!("f{function}"));
    for (sites, dofs) in [(vec![site(0); 70_000], 1), (vec![site(0); 140_000], 2), ((0..20_000).map(site).collect(), 4)]
    {
        assert!(round_trip(&sites) == (sites, dofs));
    }
}

#[test]
fn what_the_kernel_cannot_use_is_refused() {
    let describe = |provider: &str, argument: &str| {
        let name = format!("___dtrace_probe${provider}$self$v1${}", hex::encode(argument));
        let Ok(Some(Symbol::Site(symbol))) = Symbol::parse(name.as_bytes()) else { return false };
        let mut builder = Builder::new(provider, DataModel::Lp64);
        builder.add_site(symbol, b"_f").is_ok() && builder.finish().is_ok()
    };
    let tagged = |length: usize| format!("struct {}", "t".repeat(length - 7));
    assert!(describe(&"p".repeat(53), &tagged(127)) && describe("int", "int"));
    assert!(!describe(&"p".repeat(54), "int") && !describe("shop", &tagged(128)) && !describe("pid", "int"));
}

/// Apple looks a function up among the stored names, newest first, and stores 127 bytes.
#[test]
fn a_name_of_127_bytes_joins_the_last_longer_one_that_was_cut_to_it() {
    use probelink_dtrace::dof::{Builder, Dof};
    use probelink_dtrace::{DataModel, SiteKind, Symbol};
    let Ok(Some(Symbol::Site(site))) = Symbol::parse(b"___dtrace_probe$app$go$v1") else { panic!() };
    let exact = format!("_{}", "f".repeat(127));
    let longer = format!("{exact}g");
    let mut builder = Builder::new("app", DataModel::Lp64);
    for function in [&exact, &longer, &longer, &exact] {
        builder.add_site(site, function.as_bytes()).unwrap();
    }
    let built = builder.finish().unwrap();
    let dof = Dof::parse(built.dofs[0].bytes()).unwrap();
    // Until it is filled, each slot holds its site's number.
    let sites: Vec<Vec<i32>> = dof.providers[0]
        .records
        .iter()
        .map(|record| record.sites(SiteKind::Probe).map(|slot| slot.0).collect())
        .collect();
    assert_eq!(sites, [vec![2, 3], vec![1], vec![0]]);
}
