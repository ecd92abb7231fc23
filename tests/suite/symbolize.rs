//! `probelink symbolize`, against llvm-symbolizer's recorded answers.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use testkit::{Fixture, Target, Work};

use crate::{Product, as_people_save, section};

fn image(target: &str) -> Work {
    Work::with(["image", "symbolizer.txt"].map(|name| Fixture::named("inlining").built(Target(target), name)))
}

#[test]
fn every_instruction_gets_llvm_symbolizers_answer() {
    for target in Fixture::named("inlining").targets() {
        let work = image(target.0);
        let wanted = work.text("symbolizer.txt");
        let addresses: Vec<_> =
            wanted.lines().filter(|line| line.starts_with("0x")).filter_map(|line| line.split(':').next()).collect();
        assert!(addresses.len() > 30 && wanted.contains("(inlined by) twice"));
        let printed = work.probelink("symbolize --obj=image -a -p").input(addresses.join("\n")).ok();
        printed
            .split("\n\n")
            .zip(wanted.split("\n\n"))
            .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{}", target.0));
        assert_eq!(printed.len(), wanted.len());
    }
}

#[test]
fn a_section_relative_address_is_the_base_plus_the_offset() {
    let cases = [
        ("xcoff32", "TEXT", ".text"),
        ("xcoff64", "TEXT", ".text"),
        ("elf", ".text", ".text"),
        ("coff", ".text", ".text"),
    ];
    for (target, spelled, name) in cases {
        let work = image(target);
        let (wanted, base) = (work.text("symbolizer.txt"), section(&work.read("image"), name).unwrap().0);
        for (offset, written) in [(0x10, "0x10"), (8, "010"), (48, "48")] {
            let printed = work.probelink(&format!("symbolize -e image -a -p ({spelled})(+{written})")).ok();
            assert!(
                printed.starts_with(&format!("{:#x}: ", base + offset)) && wanted.contains(&printed),
                "{target}: {printed}"
            );
        }
    }
    let work = image("xcoff32");
    let data = section(&work.read("image"), ".data").unwrap().0;
    let answer = work.probelink("symbolize -e image").arg("DATA (DATA)(+8)").ok();
    assert!(answer.starts_with(&format!("table\n{data} 16\n")), "{answer}");
}

#[test]
fn a_bad_line_is_reported_and_the_batch_goes_on() {
    let work = image("xcoff32");
    work.write("odd", std::fs::read(Fixture::named("xcoff-sections").built(Target("xcoff32"), "main.o")).unwrap());
    work.write("elf", image("elf").read("image"));
    let cases = [
        ("image (BSS)(+1)", "not accepted"),
        ("image ()(+1)", "not accepted"),
        ("image (TEXT)(1)", "must start with `+`"),
        ("image (TEXT)(-1)", "must start with `+`"),
        ("image (TEXT)()", "must start with `+`"),
        ("image (TEXT)(+123abc)", "not a number"),
        ("image (TEXT)(+-0x10)", "not a number"),
        ("odd (DATA)(+0)", "no DATA section"),
        ("odd (TEXT)(+0)", "several TEXT sections"),
        ("elf (TEXT)(+0)", "needs an XCOFF file"),
        ("missing 0x10", "missing"),
    ];
    let lines: String = cases.iter().map(|case| format!("{}\n", case.0)).collect();
    let finished = work.probelink("symbolize").input(lines + "CODE image (TEXT)(+0)\n").finish();
    assert_eq!((finished.code, finished.stderr.lines().count()), (Some(0), cases.len()));
    finished.stderr.lines().zip(cases).for_each(|(message, case)| assert!(message.contains(case.1), "{message}"));
    assert!(finished.stdout.strip_prefix(&"??\n??:0:0\n\n".repeat(cases.len())).unwrap().starts_with(".entry\n"));
    work.probelink("symbolize --obj missing 0").refuses(&["missing"]);
}

#[test]
fn the_last_address_is_in_no_function() {
    assert_eq!(image("elf").probelink("symbolize -e image 0xffffffffffffffff").ok(), "??\n??:0:0\n\n");
}

#[test]
fn each_binary_is_parsed_once() {
    let work = image("elf");
    work.write("second", work.read("image"));
    let log =
        work.probelink("symbolize -v").input("image 1\nsecond 2\n./image 3\nDATA image 4\n".repeat(50)).finish().stderr;
    assert_eq!((log.matches("opening image").count(), log.matches("debug_info: ").count()), (2, 2), "{log}");
}

#[test]
fn a_pipe_gets_each_answer_at_once() {
    let work = image("xcoff64");
    let mut command = work.probelink("symbolize -e image --output-style=JSON");
    let mut child = command.0.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answers) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (line, wanted) in [("(TEXT)(+0)", "\"FunctionName\":\".entry\""), ("nonsense", "\"Error\"")] {
        writeln!(input, "{line}").unwrap();
        assert!(answers.next().unwrap().unwrap().contains(wanted));
    }
    drop(input);
    assert!(testkit::wait(&mut child).success());
}

#[test]
fn an_address_list_works_as_people_save_it() {
    let (work, clean) = (image("elf"), "(.text)(+0)\n(.text)(+16)\n");
    let answers = |list: &str| work.probelink("symbolize -e image").input(list).ok();
    // As with llvm-symbolizer, a blank line gets an answer of its own.
    as_people_save(clean)
        .iter()
        .for_each(|saved| assert_eq!(answers(saved).replace("??\n??:0:0\n\n", ""), answers(clean)));
    work.probelink("symbolize -e image").input(b"\xff\xfe0\0x\0").refuses(&["UTF-16"]);
    work.probelink("symbolize -e image").input(clean.replace('\n', "\r")).refuses(&["CR alone"]);
    assert_eq!(work.probelink("symbolize -e image").input("\n \n").finish().stderr.matches("blank line").count(), 1);
}
