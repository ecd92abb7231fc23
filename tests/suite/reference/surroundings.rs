//! Links in unkind surroundings, which must end as the bare linker's do.

use std::fmt::Write;

use testkit::{Run, Work};

use super::random::naming::Family;
use super::uprobes::{names_of_notes, notes_of};
use crate::{PROBELINK, Product};

/// ld.lld leaves the note of `unused` in such a link.
const LINK: &str = "link --linker ld.lld-22 -- --gc-sections -e main main.o -o out";
const WRAP: &str = "wrap clang-22 -fuse-ld=lld -nostdlib -Wl,--gc-sections,-e,main main.o -o out";

/// Runs probelink at the end of a shell's command, in the folder of the inputs.
fn after(work: &Work, shell_words: &str, command: &str) -> Run {
    let script = format!("{shell_words} \"$0\" {command}");
    work.run("timeout").words("60 bash -c").args([&script, PROBELINK]).inside(work.path("start"))
}

#[track_caller]
fn assert_has_had_the_pass(work: &Work, command: Run) {
    let case = format!("{:?}", command.0);
    let finished = command.finish();
    assert_eq!((finished.code, &*finished.stderr), (Some(0), ""), "{case}");
    assert_eq!(names_of_notes(work, "start/out"), ["app:used"], "{case}");
    std::fs::remove_file(work.path("start/out")).unwrap();
}

#[test]
#[ignore = "needs reference tools"]
fn with_sigchld_blocked_or_ignored() {
    let work = Family::Elf.project();
    for setting in ["env --block-signal=CHLD", "env --ignore-signal=CHLD"] {
        // An ignored SIGCHLD breaks clang itself.
        for command in [LINK, WRAP].into_iter().filter(|command| *command == LINK || setting.contains("block")) {
            assert_has_had_the_pass(&work, after(&work, setting, &format!("{command} probes.o")));
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn with_an_input_from_a_pipe() {
    let work = Family::Elf.project();
    for (before, input) in [
        ("cat probes.o |", "/dev/stdin"),
        ("cat lib/libprobes.a |", "/dev/stdin"),
        ("", "<(cat probes.o)"),
        ("", "@<(echo probes.o)"),
        ("", "<(echo 'INPUT(probes.o)')"),
        ("", "probes.o --version-script <(echo '{ local: *; };')"),
        ("mkfifo pipe; cat probes.o > pipe &", "pipe"),
    ] {
        assert_has_had_the_pass(&work, after(&work, before, &format!("{LINK} {input}")));
    }
}

#[test]
#[ignore = "needs reference tools"]
fn with_an_unusable_tmpdir() {
    let work = Family::Elf.project();
    // Under this name the linker is asked for its version, and the answer needs a file.
    work.script("start/ld", "exec ld.lld-22 \"$@\"");
    for directory in ["/missing", "main.c", "a:b"] {
        for command in [LINK, WRAP, &LINK.replace("ld.lld-22", "./ld")] {
            let command = after(&work, &format!("mkdir -p a:b; TMPDIR={directory}"), &format!("{command} probes.o"));
            assert_has_had_the_pass(&work, command);
        }
    }
}

/// Gives a response file that names `count` copies of an empty object.
fn write_empty_objects(work: &Work, count: usize) -> &'static str {
    work.run("clang-22").words("-c -x assembler /dev/null -o empty.o").ok();
    std::fs::create_dir(work.path("start/many")).unwrap();
    let mut list = String::new();
    for number in 0..count {
        // A file can have only so many names.
        if number % 30_000 == 0 {
            work.write(&format!("model{}.o", number / 30_000), work.read("empty.o"));
        }
        let name = format!("many/{number}.o");
        let model = work.path(&format!("model{}.o", number / 30_000));
        std::fs::hard_link(model, work.path("start").join(&name)).unwrap();
        writeln!(list, "{name}").unwrap();
    }
    work.write("start/many.rsp", list);
    "@many.rsp"
}

#[test]
#[ignore = "needs reference tools"]
fn with_few_open_files() {
    let work = Family::Elf.project();
    let many = write_empty_objects(&work, 500);
    for command in [LINK, WRAP] {
        assert_has_had_the_pass(&work, after(&work, "ulimit -n 16;", &format!("{command} {many} probes.o")));
    }
}

/// Linux allows a process 65,530 mappings.
#[test]
#[ignore = "needs reference tools"]
fn with_seventy_thousand_inputs() {
    let work = Family::Elf.project();
    let many = write_empty_objects(&work, 70_000);
    assert_has_had_the_pass(&work, after(&work, "", &format!("{LINK} {many} probes.o")));
}

#[test]
#[ignore = "needs reference tools"]
fn with_thousands_of_sections_of_one_name() {
    const FUNCTIONS: usize = 4000;
    let work = Work::default();
    let mut source = String::from("#include <sys/sdt.h>\n");
    let mut calls = String::new();
    for number in 0..FUNCTIONS {
        writeln!(source, "void f{number}(void) {{ STAP_PROBE(app, p{number}); }}").unwrap();
        if number % 3 == 0 {
            write!(calls, "f{number}(); ").unwrap();
        }
    }
    work.write("all.c", format!("{source}void _start(void) {{ {calls}}}"));
    work.run("clang-22").words("-ffunction-sections -fno-unique-section-names -c all.c").ok();
    work.probelink("link --linker mold -- --gc-sections all.o -o out").ok();
    let listed = Vec::from_iter(notes_of(&work, "out").into_iter().map(|note| note.name));
    assert_eq!(listed, Vec::from_iter((0..FUNCTIONS).step_by(3).map(|number| format!("app:p{number}"))));
}
