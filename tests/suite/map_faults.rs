//! Each line of a real map is deleted, and then garbled. The link must fail and leave no image, or give the same one.

use testkit::{Fixture, Linker, Target, Work};

use crate::Product;

/// The line with its first number, its file's number or its last word changed, and cut in half.
fn garbled(line: &str) -> Vec<String> {
    let other_digit = |at: usize| {
        let digit = if &line[at..=at] == "2" { "3" } else { "2" };
        format!("{}{digit}{}", &line[..at], &line[at + 1..])
    };
    let mut forms = vec![format!("{line}x"), line[..line.floor_char_boundary(line.len() / 2)].to_owned()];
    if line.starts_with("0x") {
        forms.push(other_digit(line.find('\t').unwrap() - 2));
    }
    if let Some(end) = line.find(']') {
        forms.push(other_digit(end - 1));
    }
    forms
}

pub fn survives_each_fault(linker: Linker, name: &str, target: Target, flags: &str) {
    let fixture = Fixture::named(name);
    let work = Work::with(fixture.inputs(target));
    let script = if linker == Linker::Ld64 { "ld" } else { "ld64.lld" };
    let replace = "if [ -e faulty ]; then cp faulty .probelink-*/map; else cp .probelink-*/map true; fi";
    work.script(script, &format!("\"$REAL\" \"$@\" || exit\n{replace}"));
    let link = || {
        let command = work.probelink(&format!("link --linker ./{script} --")).env("REAL", linker.program());
        let flags = format!("{flags} {} -o out", fixture.directive("ldflags"));
        let inputs = fixture.inputs(target).into_iter().map(|path| testkit::name_of(&path));
        command.args(linker.arguments(target, &flags)).args(inputs).finish()
    };
    assert_eq!(link().code, Some(0));
    let (image, map) = (work.read("out"), work.text("true"));
    let lines: Vec<String> = map.lines().map(str::to_owned).collect();
    let mut refusals = 0;
    for (index, line) in lines.iter().enumerate() {
        for replacement in [None].into_iter().chain(garbled(line).into_iter().map(Some)) {
            let mut faulty = lines.clone();
            faulty.splice(index..=index, replacement.clone());
            work.write("faulty", faulty.join("\n") + "\n");
            _ = std::fs::remove_file(work.path("out"));
            let finished = link();
            let case = format!("{name}: {line:?} as {replacement:?}: {finished:?}");
            if finished.code == Some(0) {
                assert!(work.read("out") == image, "{case}");
            } else {
                assert!(finished.code == Some(1) && !work.path("out").exists(), "{case}");
                refusals += 1;
            }
        }
    }
    assert!(refusals >= fixture.sites().min(3), "{name}: the faults did not reach the link");
}

#[test]
fn weak_functions() {
    survives_each_fault(Linker::RustLld, "weak", Target("arm64"), "-dead_strip");
}

#[test]
fn archive_members() {
    survives_each_fault(Linker::RustLld, "archive", Target("x86_64"), "-dead_strip");
}

#[test]
fn thin_lto() {
    survives_each_fault(Linker::RustLld, "thin-lto-unlisted", Target("x86_64"), "-dead_strip");
}

#[test]
#[ignore = "needs reference tools"]
fn the_maps_of_lld_and_ld64() {
    for name in ["weak", "archive", "dead-strip", "same-name", "thin-lto-unlisted"] {
        survives_each_fault(Linker::Ld64, name, Target("x86_64"), "-dead_strip");
    }
    survives_each_fault(Linker::Ld64, "weak", Target("arm64"), "");
    survives_each_fault(Linker::Lld, "icf", Target("arm64"), "");
    survives_each_fault(Linker::Lld, "dead-strip", Target("arm64"), "");
}
