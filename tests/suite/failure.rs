//! A link that goes wrong leaves no temporary file, no running child and no image that only looks finished.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use testkit::Linker::RustLld;
use testkit::{Fixture, Run, Work};

use crate::{ARM64, PROBELINK, Product};

/// A folder in which `linker` links truly and then runs `afterwards`.
fn with_linker(afterwards: &str) -> Work {
    let work = Work::with(Fixture::named("basic").inputs(ARM64));
    work.script("linker", &format!("\"$REAL\" \"$@\"\n{afterwards}"));
    work
}

fn link(command: Run) -> Run {
    let command = command.words("link --linker ./linker --").args(RustLld.arguments(ARM64, "main.o -o out"));
    command.env("REAL", RustLld.program())
}

#[test]
fn a_failing_linkers_status_and_messages_pass_through() {
    let work = with_linker("echo the reason >&2; exit 7");
    let finished = link(work.run(PROBELINK)).finish();
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(7), "the reason\n"));
    assert_eq!(work.names(), ["linker", "main.o"]);
}

#[test]
fn a_linker_that_crashes_leaves_nothing() {
    let work = with_linker("kill -KILL $$");
    let finished = link(work.run(PROBELINK)).finish();
    assert!(finished.code == Some(137) && finished.stderr.contains("SIGKILL"), "{finished:?}");
    assert_eq!(work.names(), ["linker", "main.o"]);
}

#[test]
fn a_map_that_lies_is_an_error_and_not_a_wrong_dof() {
    let work = with_linker(r"sed -i.old 's/_price$/_x/; s/_drain$/_price/; s/_x$/_drain/' .probelink-*/map");
    link(work.run(PROBELINK)).refuses(&["main.o", "other code"]);
    assert_eq!(work.names(), ["linker", "main.o"]);
}

#[test]
fn a_signal_stops_the_linker_and_cleans_up() {
    for signal in [Signal::INT, Signal::TERM] {
        let work = with_linker("trap '' TERM; echo $$ > new; mv new pid; exec sleep 600");
        let mut child = link(work.run(PROBELINK)).0.spawn().unwrap();
        while !work.path("pid").exists() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert!(test_kill_process(Pid::from_raw(work.text("pid").trim().parse().unwrap()).unwrap()).is_err());
        assert_eq!(work.names(), ["linker", "main.o", "pid"]);
    }
}

/// A limit on file size stands in for a full disk. The linker lifts it for itself, so that our own writes meet it.
#[test]
fn a_full_disk_leaves_nothing() {
    let work = with_linker("");
    work.script("linker", "ulimit -S -f unlimited; exec \"$REAL\" \"$@\"");
    let limited = |blocks: u32| {
        work.run("sh").arg("-c").arg(format!("ulimit -S -f {blocks}; exec \"$@\"")).args(["sh", PROBELINK])
    };
    for blocks in [0, 8] {
        link(limited(blocks)).refuses(&["out", "too large"]);
    }
    limited(1).words("apply main.o -o out").refuses(&["out", "too large"]);
    assert_eq!(work.names(), ["linker", "main.o"]);
}

#[test]
fn links_in_one_folder_do_not_collide() {
    let work = with_linker("");
    let outputs = ["a", "b", "same", "same", "same"];
    let children = outputs.map(|output| link(work.run(PROBELINK)).args(["-o", output]).0.spawn().unwrap());
    assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 5]);
    outputs.iter().for_each(|output| assert!(work.probelink("check").arg(output).ok().contains("3 sites")));
    assert_eq!(work.names(), ["a", "b", "linker", "main.o", "same"]);
}
