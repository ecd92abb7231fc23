//! Holds each linker's table of options against its own help.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use testkit::{Finished, Work, tools};

use crate::command::compiler::CompilerCommand;
use crate::command::gnu_options::{OptionTable, Reader};
use crate::command::windows::Argument;
use crate::linkers::interface::MachOLinker;
use crate::linkers::{gnu_ld, gold, ld_lld, ld_prime, ld64, ld64_lld, mold, wild};

fn messages(program: impl AsRef<OsStr>, words: &[&str]) -> String {
    let Finished { stdout, stderr, .. } = Work::default().run(program).args(words).finish();
    stdout + &stderr
}

/// The part of each line of a help text that spells an option, with its operands.
fn spellings(help: &str) -> impl Iterator<Item = &str> {
    let lines = help.lines().filter(|line| ["  -", "    -", "  /"].iter().any(|start| line.starts_with(start)));
    lines.map(|line| line.trim_start().split("  ").next().unwrap())
}

/// The linker is the judge: an option takes the next word if the linker refuses it without one.
#[track_caller]
fn agrees_with_gnu_linker(table: &'static OptionTable, program: &Path, first: &[&str], exceptions: &[&str]) {
    let say = |words: &[&str]| messages(program, &[first, words].concat());
    let help = say(&["--help"]);
    let forms = spellings(&help).flat_map(|spelling| spelling.split(", "));
    let flags: BTreeSet<&str> = forms.filter_map(|form| form.split([' ', '=', '[', '<']).next()).collect();
    let flags = Vec::from_iter(flags.into_iter().filter(|flag| flag.starts_with('-') && !exceptions.contains(flag)));
    assert!(flags.len() > 50, "{flags:?}");

    let mut wrong = Vec::new();
    for flag in flags {
        let is_unknown = |said: &str| ["unknown", "unrecognized"].iter().any(|word| said.contains(word));
        let said = say(&[flag]);
        let is_missing = ["issing argument", "argument missing"].iter().any(|words| said.contains(words))
            || said.contains("unrecognized option") && !is_unknown(&say(&[flag, "1"]));
        let words = [flag, "next"].map(OsString::from);
        let takes_next_word = Reader::new(table).read(&words).arguments.len() == 1;
        // An option that is refused either way fails the link, however we read it.
        if is_missing != takes_next_word && (is_missing || !is_unknown(&said)) {
            wrong.push(flag);
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
#[ignore = "needs reference tools"]
fn gnu_ld() {
    // Alone, `--undefined` is short for `--undefined-version`.
    for program in ["ld.bfd", "x86_64-w64-mingw32-ld"] {
        agrees_with_gnu_linker(&gnu_ld::OPTIONS, program.as_ref(), &[], &["--undefined"]);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn gold() {
    agrees_with_gnu_linker(&gold::OPTIONS, "ld.gold".as_ref(), &[], &[]);
}

#[test]
#[ignore = "needs reference tools"]
fn mold() {
    // All words after `--run` are another program's.
    agrees_with_gnu_linker(&mold::OPTIONS, "mold".as_ref(), &[], &["--run"]);
}

#[test]
#[ignore = "needs reference tools"]
fn wild() {
    agrees_with_gnu_linker(&wild::OPTIONS, &tools::wild(), &[], &[]);
}

#[test]
#[ignore = "needs reference tools"]
fn ld_lld() {
    for first in [&[][..], &["-m", "i386pep"]] {
        agrees_with_gnu_linker(&ld_lld::OPTIONS, "ld.lld-22".as_ref(), first, &[]);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn lld_link() {
    let help = messages("lld-link-22", &["/?"]);
    let options = Vec::from_iter(spellings(&help).map(|spelling| spelling.split(' ').next().unwrap()));
    assert!(options.len() > 100, "{options:?}");
    for option in options {
        let name = option.trim_start_matches(['/']).split([':', '=']).next().unwrap().to_ascii_lowercase();
        let read = Argument::of(option.as_ref()).name;
        assert!(!read.is_empty() && (read == name || option.starts_with("--")), "{option}");
    }
}

/// `wanted` has each flag with the number of its operands.
#[track_caller]
fn agrees_with_darwin_linker(linker: &dyn MachOLinker, mut wanted: Vec<(String, usize)>) {
    assert!(wanted.len() > 150, "{wanted:?}");
    let table = linker.flags();
    wanted.retain(|(flag, count)| table.operand_count(flag) != *count);
    assert_eq!(wanted, []);
}

#[test]
#[ignore = "needs reference tools"]
fn ld64_lld() {
    let help = messages("ld64.lld-22", &["--help-hidden"]);
    let mut wanted = Vec::new();
    for spelling in spellings(&help) {
        let mut words = spelling.split(' ');
        let flag = words.next().unwrap();
        wanted.push((flag.to_owned(), words.take_while(|word| word.starts_with('<')).count()));
    }
    agrees_with_darwin_linker(&ld64_lld::Ld64Lld, wanted);
}

/// ld64's help only points to its manual page. The newer linker has these flags too, and its own page is only on a Mac.
#[test]
#[ignore = "needs reference tools"]
fn ld64_and_ld_prime() {
    let page = tools::installed("ld64/share/man/man1/x86_64-apple-darwin13.4.0-ld-classic.1");
    let mut wanted = Vec::new();
    for item in std::fs::read_to_string(page).unwrap().lines().filter_map(|line| line.strip_prefix(".It Fl ")) {
        let words: Vec<&str> = item.split_whitespace().filter(|word| *word != "Ar").collect();
        // `Ns` joins the operand to the flag.
        if !words.contains(&"Ns") {
            wanted.push((format!("-{}", words[0]), words.len() - 1));
        }
    }
    agrees_with_darwin_linker(&ld64::Ld64, wanted.clone());
    agrees_with_darwin_linker(&ld_prime::LdPrime, wanted);
}

#[test]
#[ignore = "needs reference tools"]
fn zig() {
    let help = messages(tools::zig(), &["cc", "--help"]);
    let mut wrong = Vec::new();
    let mut with_operand = 0;
    for spelling in spellings(&help).filter(|spelling| spelling.starts_with('-')) {
        let mut words = spelling.split(' ');
        let flag = words.next().unwrap();
        // These have an operand joined to them as well.
        if flag.contains(['<', '=']) {
            continue;
        }
        let has_operand = words.next().is_some_and(|word| word.starts_with('<'));
        let takes_next_word = CompilerCommand::parse(&[flag, "next.c"].map(OsString::from)).sources.is_empty();
        with_operand += usize::from(has_operand);
        if has_operand != takes_next_word {
            wrong.push(flag);
        }
    }
    assert!(with_operand > 50, "{with_operand}");
    assert_eq!(wrong, [""; 0]);
}
