//! `probelink layout`

use serde_json::json;
use testkit::{Fixture, Target, Work};

use crate::Product;

fn inputs(name: &str, target: &str) -> Work {
    Work::with(Fixture::named(name).inputs(Target(target)))
}

#[test]
fn the_summary_counts_what_is_saved() {
    let summary = inputs("coff-largest", "coff").probelink("layout main.o other.o").ok();
    let rows: Vec<Vec<&str>> = summary.lines().map(|line| line.split_whitespace().collect()).collect();
    for wanted in [[".rdata", "1", "2", "1"], [".rdata", "1", "1", "duplicate"], [".xdata", "1", "1", "parent-dropped"]]
    {
        assert!(rows.contains(&wanted.to_vec()), "{summary}");
    }
    assert!(summary.ends_with("kept 4 bytes, saved 2 (33.3%)\n"));
}

#[test]
fn why_names_the_winner_and_the_parent() {
    let work = inputs("coff-largest", "coff");
    let wanted = "key (.rdata$key) in main.o: dropped, since key (.rdata$key) in other.o won\n\
        .xdata in main.o: dropped with its parent key (.rdata$key) in main.o\n\
        key (.rdata$key) in other.o: kept, at .rdata+0x0\n\
        .xdata in other.o: kept, at .xdata+0x0\n";
    assert_eq!(work.probelink("layout main.o other.o --why key").ok(), wanted);
    let winner = json!({"object": "other.o", "section": ".rdata$key", "name": "key", "size": 2});
    let lost = json!({"object": "main.o", "section": ".rdata$key", "name": "key", "size": 1, "reason": "duplicate", "winner": winner});
    assert_eq!(work.json("layout main.o other.o")["dropped"][0], lost);
    work.probelink("layout main.o --why nothing").refuses(&["no input defines nothing"]);
}

#[test]
fn a_dead_function_takes_its_records_and_descriptors() {
    let work = inputs("pseudo", "arm64-23");
    let ask = |flags| work.probelink("layout main.o other.o --why _ZL17only_in_dead_codei").words(flags).ok();
    assert!(ask("").contains("kept"));
    assert!(ask("--dead __Z6unusedi").contains("no live record mentions it"));
    assert!(ask("--dead __Z6unusedi --keep-unused-descriptors").contains("kept"));
}

#[test]
fn two_hashes_are_an_error_only_on_request() {
    let work = inputs("pseudo", "elf");
    let warned = work.probelink("layout main.o other.o --hash-conflicts warn").finish();
    assert!(warned.code == Some(0) && warned.stderr.contains("_ZL5locali"), "{warned:?}");
    work.probelink("layout main.o other.o --hash-conflicts deny").refuses(&["_ZL5locali", "main.o", "other.o"]);
}

#[test]
fn a_damaged_stream_is_an_error_with_its_offset() {
    let work = inputs("pseudo", "arm64-23");
    let mut object = work.read("main.o");
    let name = object.windows(6).position(|window| window == b"\x05entry").unwrap();
    object[name..name + 2].fill(0xff);
    work.write("main.o", object);
    work.probelink("layout main.o").refuses(&["main.o", "__probe_descs", "at offset 0x"]);
}
