//! A link that goes wrong leaves no temporary file, no running child and no image that only looks finished.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use testkit::Linker::RustLld;
use testkit::{Fixture, Run, Target, Work, tools, wait};

use crate::{ARM64, PROBELINK, Product};

/// A directory in which `linker` links truly and then runs `afterwards`.
fn with_linker(afterwards: &str) -> Work {
    let work = Work::with(Fixture::named("basic").inputs(ARM64));
    work.script(
        "linker",
        &format!("case $1 in -v | --version) exec \"$REAL\" \"$@\"; esac\n\"$REAL\" \"$@\"\n{afterwards}"),
    );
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

/// Starts a link whose linker has finished its work, and then waits in a process under it, whose id is in `pid`.
fn start_slow_link(work: &Work, mut command: Run) -> (Child, Pid) {
    let mut child = command.0.spawn().unwrap();
    let start = Instant::now();
    while !work.path("pid").exists() {
        assert!(child.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(5));
    }
    (child, Pid::from_raw(work.text("pid").trim().parse().unwrap()).unwrap())
}

const SLOW: &str = "trap '' TERM; sleep 600 & echo $! > new; mv new pid; wait";

/// Waits for a process to be in one of `states`. One that is gone counts as `Z`.
fn reaches(process: Pid, states: &str) {
    let state = || {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", process.as_raw_nonzero()));
        status.map_or('Z', |status| status.rsplit(") ").next().unwrap().chars().next().unwrap())
    };
    for _ in 0..2000 {
        if states.contains(state()) {
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("the process is in state {}, and not in one of {states}", state());
}

/// A shell that runs the tests in the background would make them ignore some signals.
fn with_default_signals(work: &Work) -> Run {
    work.run("env").words("--default-signal sh -c").arg("ulimit -c 0; exec \"$0\" \"$@\"").arg(PROBELINK)
}

/// A link of each format, whose image needs a repair, with a linker that runs `afterwards`.
fn in_every_format(afterwards: &str) -> Vec<(Run, Work)> {
    let formats =
        [("elf", "ld.lld", "-e entry -o out"), ("coff", "lld-link", "/entry:entry /subsystem:console /out:out")];
    let work = with_linker(afterwards);
    let mut links = vec![(link(with_default_signals(&work)), work)];
    for (target, linker, flags) in formats {
        let work = with_linker(afterwards);
        let command = with_default_signals(&work).words("link --linker ./linker --").words(flags);
        let command =
            command.args(Fixture::named("pseudo").inputs(Target(target))).env("REAL", tools::rust_lld(linker));
        links.push((command, work));
    }
    links
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn after_sigkill_the_old_image_is_still_there_and_the_next_link_cleans_up() {
    for (command, work) in in_every_format(&format!("[ -e pid ] && exit; {SLOW}")) {
        work.write("out", "the old image");
        let mut again = work.run(command.0.get_program()).args(command.0.get_args());
        again.0.envs(command.0.get_envs().map(|(name, value)| (name, value.unwrap())));
        let (mut child, helper) = start_slow_link(&work, command);
        child.kill().unwrap();
        wait(&mut child);
        kill_process(helper, Signal::KILL).unwrap();
        assert_eq!(work.text("out"), "the old image");
        again.ok();
        work.probelink("check out").ok();
        assert_eq!(work.names(), ["linker", "main.o", "out", "pid"]);
    }
}

/// macOS kills a program whose file has changed since it was mapped.
#[test]
fn the_linkers_file_is_never_changed() {
    for (command, work) in in_every_format("ln .probelink-*/image/out same-file; cp same-file copy") {
        command.ok();
        assert!(work.read("same-file") == work.read("copy"));
        assert!(work.read("out") != work.read("copy"), "the image needed no repair");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_link_that_waits_for_another_can_be_ended() {
    let work = with_linker(SLOW);
    let (mut first, helper) = start_slow_link(&work, link(with_default_signals(&work)));
    let mut second = link(with_default_signals(&work)).0.spawn().unwrap();
    // Time to reach the lock. A signal that came sooner would end it too.
    std::thread::sleep(Duration::from_millis(500));
    kill_process(Pid::from_child(&second), Signal::TERM).unwrap();
    assert_eq!(wait(&mut second).signal(), Some(Signal::TERM.as_raw()));
    kill_process(helper, Signal::KILL).unwrap();
    assert!(wait(&mut first).success());
    assert_eq!(work.sites("out").len(), 3);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_signal_ends_the_linker_and_cleans_up_in_every_format() {
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM] {
        for (command, work) in in_every_format(SLOW) {
            let (mut child, helper) = start_slow_link(&work, command);
            kill_process(Pid::from_child(&child), signal).unwrap();
            assert_eq!(wait(&mut child).signal(), Some(signal.as_raw()));
            reaches(helper, "Z");
            assert_eq!(work.names(), ["linker", "main.o", "pid"]);
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn ctrl_z_stops_the_linker_too() {
    let work = with_linker(SLOW);
    let mut command = link(with_default_signals(&work));
    // The kernel ignores the signal in a group that no shell could continue.
    command.0.process_group(0);
    let (mut child, helper) = start_slow_link(&work, command);
    for (signal, states) in [(Signal::TSTP, "T"), (Signal::CONT, "SR")] {
        kill_process(Pid::from_child(&child), signal).unwrap();
        reaches(helper, states);
        reaches(Pid::from_child(&child), states);
    }
    kill_process(helper, Signal::KILL).unwrap();
    assert!(wait(&mut child).success());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_ignored_signal_stays_ignored() {
    let work = with_linker(SLOW);
    let (mut child, helper) = start_slow_link(&work, link(work.run("env").args(["--ignore-signal=HUP", PROBELINK])));
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    kill_process(helper, Signal::KILL).unwrap();
    assert!(wait(&mut child).success());
    assert_eq!(work.sites("out").len(), 3);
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
fn links_in_one_directory_do_not_collide() {
    let work = with_linker("");
    let outputs = ["a", "b", "same", "same", "same"];
    let children = outputs.map(|output| link(work.run(PROBELINK)).args(["-o", output]).0.spawn().unwrap());
    assert!(children.map(|mut child| wait(&mut child).success()) == [true; 5]);
    outputs.iter().for_each(|output| assert!(work.probelink("check").arg(output).ok().contains("3 sites")));
    assert_eq!(work.names(), ["a", "b", "linker", "main.o", "same"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_linker_that_would_wait_for_us_does_not_outlive_us() {
    let work = Work::with(Fixture::named("full-lto").inputs(ARM64));
    work.script("ld64.lld", "echo $$ > new; mv new pid; exec sleep 600");
    let command = work.probelink("link --linker ./ld64.lld --").args(RustLld.arguments(ARM64, "main.o"));
    let (mut child, linker) = start_slow_link(&work, command);
    child.kill().unwrap();
    wait(&mut child);
    reaches(linker, "Z");
}
