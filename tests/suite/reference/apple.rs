//! The linker of Xcode 15 and later, as far as its stand-in `tests/kit/ld_prime.py` can show.

use testkit::Linker::Ld64;
use testkit::{Fixture, Run, Target, Work, emulate, repository, tools};

use crate::{ARM64, Product};

const TARGETS: [Target; 2] = [ARM64, Target("x86_64")];

/// Writes the stand-in as the program `ld`. The arguments of each link become a line of `runs`.
fn install(work: &Work, habits: &str) {
    let plugin = std::env::current_exe().unwrap().with_file_name("libprobelink_plugin.so");
    let words =
        [repository("tests/kit/ld_prime.py"), tools::ld64(), plugin].map(|path| format!("'{}'", path.display()));
    let log = "[ \"$*\" = -v ] || echo \"$*\" >> \"${0%/*}/runs\"";
    work.script("ld", &format!("{log}\nexec python3 {} '{habits}' \"$@\"", words.join(" ")));
    work.write("runs", "");
}

fn link(work: &Work, habits: &str, target: Target, flags: &str) -> Run {
    install(work, habits);
    work.probelink("link --linker ./ld --").args(Ld64.arguments(target, flags)).words("-Z -o out")
}

#[test]
#[ignore = "needs reference tools"]
fn a_plain_program_links_and_fires() {
    let fixture = Fixture::named("basic");
    for target in TARGETS {
        for habits in ["", "xcode-15"] {
            let work = Work::default();
            link(&work, habits, target, "").args(fixture.inputs(target)).ok();
            assert_eq!(Some(emulate(&work.path("out"))), fixture.native_output());
            work.probelink("check out").ok();
        }
    }
}
