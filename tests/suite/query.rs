//! `probelink query`, `list --lines` and the library behind them. Expected lines are those of the sources.

use probelink_query::{Image, OpenOptions};
use serde_json::{Value, json};
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, repository};

use crate::{ARM64, Product, items, text};

/// The README's example, whose debug information stays in its object.
fn shop() -> Work {
    let work = Work::with([repository("examples/shop/shop.o")]);
    work.link(RustLld, ARM64, "shop.o").ok();
    work
}

fn line_of(code: &str) -> usize {
    1 + include_str!("../../examples/shop/shop.c").lines().position(|line| line.contains(code)).unwrap()
}

fn chain(frames: &Value) -> Vec<(&str, usize)> {
    items(frames).iter().map(|frame| (text(&frame["function"]), frame["line"].as_u64().unwrap() as usize)).collect()
}

#[test]
fn a_site_has_its_line_and_chain_of_inlining() {
    let (work, line) = (shop(), line_of("SHOP_ORDER_PLACED"));
    let listing = work.json("list --lines out");
    let site = items(&listing["sites"]).iter().find(|site| site["probe"] == "order-placed").unwrap();
    let wanted = [("take", line), ("order", line_of("take(item, quantity)"))];
    assert_eq!((text(&site["file"]), chain(&site["frames"])), ("/src/shop.c", wanted.to_vec()));
    assert!(
        work.probelink("list --lines out")
            .ok()
            .contains(&format!("take at /src/shop.c:{line}:5, inlined into order at"))
    );

    let address = &site["address"];
    assert_eq!(chain(&work.json(&format!("query out frames {address}"))["frames"]), wanted);
    for place in [address.to_string(), format!("SHOP.C {line}")] {
        let found = work.json(&format!("query out probes {place}"));
        assert_eq!(items(&found["sites"]).iter().map(|site| &site["address"]).collect::<Vec<_>>(), [address]);
    }
    assert!(
        work.probelink(&format!("symbolize --probes -e out {address}"))
            .ok()
            .ends_with("  dtrace probe shop:order-placed(char *, int)\n\n")
    );
}

#[test]
fn lines_and_addresses_are_each_others_inverse() {
    let (work, line) = (shop(), line_of("stock -= quantity"));
    let rows = |question: String| items(&work.json(&format!("query out {question}"))["rows"]).to_vec();
    let of_line = rows(format!("addresses shop.c {line}"));
    let first = &of_line[0];
    assert_eq!(rows(format!("lines {} {}", first["address"], first["size"])), of_line[..1]);
    assert!(rows(format!("addresses shop.c {line} {}", first["column"])).contains(first));
    assert!(rows(format!("addresses shop.c {line} 99")).is_empty() && rows("addresses other.c 1".into()).is_empty());

    let lines_inside =
        |depth| rows(format!("inlinee-lines {} {depth}", first["address"])).into_iter().map(|row| row["line"].clone());
    assert!(
        lines_inside(0).all(|found| [0, line - 1, line].map(Value::from).contains(&found))
            && lines_inside(0).count() >= 2
    );
    assert!(lines_inside(1).any(|found| found == line_of("quantity <= stock")));
    work.probelink(&format!("query out inlinee-lines {} 2", first["address"])).refuses(&["only 2 frames"]);
}

#[test]
fn files_source_functions_and_units() {
    let work = shop();
    let files = work.json("query out files shop.c");
    assert_eq!(files["files"], json!([{"id": files["files"][0]["id"], "path": "/src/shop.c", "embedded": true}]));
    assert_eq!(
        work.probelink(&format!("query out source {}", files["files"][0]["id"])).ok(),
        include_str!("../../examples/shop/shop.c")
    );
    assert_eq!(work.json("query out files SHOP.C --match-case")["files"], json!([]));
    assert_eq!(work.json("query out units")["units"], json!([{"name": "shop.c", "folder": "/src"}]));
    assert_eq!(
        items(&work.json("query out functions")["functions"])
            .iter()
            .map(|function| text(&function["name"]))
            .collect::<Vec<_>>(),
        ["order", "main"]
    );
}

#[test]
fn without_debug_information_symbols_and_probes_remain() {
    let work = shop();
    std::fs::remove_file(work.path("shop.o")).unwrap();
    let finished = work.probelink("list --lines out").finish();
    assert!(
        finished.stderr.contains("shop.o") && finished.stdout.contains("order     shop:order-placed"),
        "{finished:?}"
    );
}

#[test]
fn threads_share_one_image() {
    let path = Fixture::named("inlining").built(Target("elf"), "image");
    let open = || Image::open(&path, &OpenOptions::default()).unwrap();
    let answers = |image: &Image| {
        let entry = &image.functions()[0];
        (0..entry.size)
            .map(|offset| image.frames(entry.address + probelink::Offset(offset)).unwrap())
            .collect::<Vec<_>>()
    };
    let (alone, shared) = (answers(&open()), open());
    assert!(alone.iter().any(|frames| frames.len() == 3));
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(answers(&shared), alone))));
}
