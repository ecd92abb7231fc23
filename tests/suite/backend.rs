//! `Link::run_with`, for a host that runs the linker itself.

use probelink_driver::{Backend, Dialect, Error, Link, LinkerCommand, WarningKind};
use probelink_query::FindingKind;
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, run, tools};

use crate::{ARM64, Product};

#[derive(Default)]
struct Host {
    runs: usize,
    cancel_after_runs: Option<usize>,
    /// Added to the linker's arguments behind the driver's back.
    extra: Vec<std::path::PathBuf>,
    is_spent: bool,
    /// Which of lld's linkers it runs, if not the one for Mach-O.
    lld: Option<&'static str>,
}

impl Backend for Host {
    fn run(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        self.runs += 1;
        let linker = self.lld.map_or_else(|| RustLld.program(), tools::rust_lld);
        match run(linker).args(command.arguments()).args(&self.extra).finish().code {
            Some(0) => Ok(()),
            code => Err(Error::linker_failed(code.unwrap())),
        }
    }

    fn can_run_again(&mut self) -> bool {
        !self.is_spent
    }

    fn check_cancelled(&mut self) -> Result<(), Error> {
        if self.cancel_after_runs == Some(self.runs) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

fn link_of(work: &Work, inputs: Vec<std::path::PathBuf>) -> Link {
    let mut link = Link::default();
    link.dialect = Some(Dialect::Ld64Lld);
    link.arguments = RustLld.arguments(ARM64, "-o");
    link.arguments.insert(link.arguments.len() - 1, work.path("out").into());
    link.arguments.extend(inputs.into_iter().map(Into::into));
    link
}

#[test]
fn gives_the_image_of_the_command_in_one_run() {
    for name in ["basic", "thin-lto", "archive"] {
        let (work, inputs) = (Work::default(), Fixture::named(name).inputs(ARM64));
        let host = &mut Host::default();
        let outcome = link_of(&work, inputs.clone()).run_with(host).unwrap();
        assert_eq!((host.runs, outcome.output), (1, work.path("out")));
        let ours = work.read("out");
        work.link(RustLld, ARM64, "").args(inputs).ok();
        assert!(ours == work.read("out"), "{name}");
    }
}

#[test]
fn probes_that_no_argument_names_get_the_pass_in_each_format() {
    let for_mach_o = "-arch arm64 -platform_version macos 11 11 -dead_strip -e _entry -o";
    for (dialect, lld, target, flags) in [
        (Dialect::Ld64Lld, "ld64.lld", "arm64-23", for_mach_o),
        (Dialect::LdLld, "ld.lld", "elf", "--gc-sections -e entry -o"),
        (Dialect::LldLink, "lld-link", "coff", "/opt:ref /debug:dwarf /brepro /entry:entry /subsystem:console /out:"),
    ] {
        let (work, inputs) = (Work::default(), Fixture::named("pseudo").inputs(Target(target)));
        let mut link = Link::default();
        link.dialect = Some(dialect);
        link.profile_dir = Some(work.path("profile"));
        link.arguments = flags.split(' ').map(Into::into).collect();
        match link.arguments.last_mut().filter(|flag| *flag == "/out:") {
            Some(flag) => flag.push(work.path("out")),
            None => link.arguments.push(work.path("out").into()),
        }
        link.run_with(&mut Host { lld: Some(lld), extra: inputs.clone(), ..Host::default() }).unwrap();
        let unforeseen = work.read("profile/pseudo_probe_descs");
        link.arguments.extend(inputs.into_iter().map(Into::into));
        link.run_with(&mut Host { lld: Some(lld), ..Host::default() }).unwrap();
        assert!(!unforeseen.is_empty() && unforeseen == work.read("profile/pseudo_probe_descs"), "{lld}");
    }
}

#[test]
fn a_cancelled_link_leaves_nothing() {
    for runs in [0, 1] {
        let work = Work::default();
        let host = &mut Host { cancel_after_runs: Some(runs), ..Host::default() };
        let result = link_of(&work, Fixture::named("basic").inputs(ARM64)).run_with(host);
        assert!(matches!(result, Err(Error::Cancelled)) && host.runs == runs, "{result:?}");
        assert_eq!(work.names(), [""; 0]);
    }
}

#[test]
fn an_input_that_only_the_linker_knows_of_costs_a_second_run() {
    let fixture = Fixture::named("two-signatures");
    for is_spent in [false, true] {
        let work = Work::default();
        let host = &mut Host { extra: vec![fixture.built(ARM64, "other.o")], is_spent, ..Host::default() };
        match link_of(&work, vec![fixture.built(ARM64, "main.o")]).run_with(host) {
            Ok(outcome) => {
                assert_eq!((is_spent, host.runs, work.sites("out").len()), (false, 2, 2));
                assert!(outcome.diagnostics.iter().all(|warning| warning.kind == WarningKind::Provider));
                assert!(outcome.diagnostics.iter().any(|warning| warning.to_string().contains("two signatures")));
            }
            Err(error) => {
                assert!(matches!(error, Error::CannotRunAgain) && is_spent && work.names().is_empty(), "{error}")
            }
        }
    }
}

#[test]
fn errors_and_warnings_have_kinds() {
    let work = Work::default();
    let lacking = link_of(&work, vec![Fixture::named("weak").built(ARM64, "main.o")]).run_with(&mut Host::default());
    assert!(matches!(lacking, Err(Error::LinkerFailed(status)) if status.code() == Some(1)));
    let outcome = link_of(&work, Fixture::named("too-much").inputs(ARM64)).run_with(&mut Host::default()).unwrap();
    let kinds: Vec<_> = outcome.diagnostics.iter().map(|warning| warning.kind).collect();
    assert_eq!(kinds, [FindingKind::TooManyDofs, FindingKind::TooManyArguments].map(WarningKind::Check));
}
