//! A Windows image with a PDB. `tests/pdb/symbolizer.txt` has llvm-symbolizer's answers.

use testkit::{Work, files_in, repository};

use crate::{Product, items, sorted, text};

fn built() -> Work {
    Work::with(files_in(&repository("tests/pdb"), ""))
}

#[test]
fn every_address_has_llvm_symbolizers_answer() {
    let work = built();
    let wanted = work.text("symbolizer.txt");
    let requests = wanted.lines().filter(|line| line.starts_with("0x")).map(|line| line.split(':').next().unwrap());
    assert_eq!(work.probelink("symbolize --obj=out.exe -a -p").args(requests).ok(), wanted);
}

#[test]
fn pseudo_probes_get_their_symbols_and_lines() {
    let work = built();
    let finished = work.probelink("list out.exe").finish();
    assert_eq!(finished.stderr, "");
    let listing = work.json("list out.exe");
    let mut symbols = sorted(items(&listing["pseudo_probes"]).iter().map(|probe| text(&probe["symbol"])));
    symbols.dedup();
    // Each of two files has two methods and two static functions, and one has the entry point.
    assert_eq!(symbols.len(), 9, "{symbols:?}");
    let on_line = work.json("query out.exe probes 1.cc 3");
    assert!(text(&on_line["pseudo_probes"][0]["function"]).starts_with("?own1_0@@YAHH@Z"), "{on_line}");
}

#[test]
fn the_pdb_must_match_by_guid_and_age() {
    let work = built();
    let image = work.read("out.exe");
    let entry = image.windows(4).position(|window| window == b"RSDS").unwrap();
    for (field, cause) in [(4, "GUID does not match"), (20, "age does not match")] {
        let mut other = image.clone();
        other[entry + field] ^= 2;
        work.write("other.exe", other);
        let finished = work.probelink("query other.exe files").finish();
        assert!(finished.stdout.is_empty() && finished.stderr.contains(cause), "{finished:?}");
    }
    let files = work.probelink("query out.exe files").ok();
    assert_eq!(files.lines().count(), 4, "{files}");
    work.write("cut.pdb", &work.read("out.pdb")[..9000]);
    work.probelink("query out.exe files --pdb cut.pdb").refuses(&["out.exe: cut.pdb: cut or damaged PDB"]);
    work.run("mv").words("out.pdb moved.pdb").ok();
    assert!(work.probelink("query out.exe files").finish().stderr.contains("out.pdb is not found"));
    assert_eq!(work.probelink("query out.exe files --pdb moved.pdb").ok(), files);
}
