//! A small program that shows whether its link had the pass, for the tests of `run` and of scripts.

use testkit::{Installation, Run, Work};

use crate::PROBELINK;
use crate::reference::uprobes::names_of_notes;

const PROBES: &str = "#include <sys/sdt.h>\n\
    __attribute__((visibility(\"hidden\"))) void unused(void) { STAP_PROBE(app, dead); }\n\
    void work(void) { STAP_PROBE(app, live); }\n";
/// With these, a bare link leaves the note of the dead function.
pub const LLD: &str = "-fuse-ld=lld -Wl,--gc-sections";
pub const WITH_PASS: [&str; 1] = ["app:live"];
pub const BARE: [&str; 2] = ["app:dead", "app:live"];

pub struct Project {
    pub installation: Installation,
    pub work: Work,
}

impl Project {
    /// It has `main.c` and `probes.c`, and their objects.
    pub fn new() -> Self {
        let work = Work::default();
        work.write("probes.c", PROBES);
        work.write("main.c", "void work(void);\nint main(void) { work(); return 0; }\n");
        work.run("gcc").words("-O1 -fPIC -ffunction-sections -c main.c probes.c").ok();
        Self { installation: Installation::for_this_machine(PROBELINK.as_ref()), work }
    }

    /// A command whose PATH starts with the folder `bin` of the project.
    pub fn command(&self, words: &str) -> Run {
        let shell = self.installation.run("sh").inside(self.work.path(""));
        shell.args(["-c", "PATH=$PWD/bin:$PATH exec env \"$@\"", "sh"]).words(words)
    }

    pub fn notes(&self, image: &str) -> Vec<String> {
        names_of_notes(&self.work, image)
    }

    /// Has `compiler` link the two objects, which it must do in silence, and gives the notes.
    #[track_caller]
    pub fn link(&self, compiler: &str) -> Vec<String> {
        let finished = self.command(compiler).words(LLD).words("main.o probes.o -o out").finish();
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""), "{compiler}");
        self.notes("out")
    }
}
