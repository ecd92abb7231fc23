//! All that can be seen of a command from outside, so that a bare and a wrapped one can be compared.

use std::collections::BTreeMap;
use std::fs;

use testkit::{Run, Work};

/// Preloaded into every process, it has each linker write down its arguments. No flag of the command has to change.
const RECORDER: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
__attribute__((constructor)) static void record(int count, char **words) {
    char *path = realpath((const char *)getauxval(AT_EXECFN), NULL), *name = path ? strrchr(path, '/') : "";
    if (!strstr(name, "lld") && !strstr(name, "-ld") && !strstr(name, "mold") && !strstr(name, "/ld")) return;
    /* A linker that is only asked what it is links nothing. */
    if (count == 2 && (!strcmp(words[1], "--version") || !strcmp(words[1], "-v"))) return;
    FILE *log = fopen(getenv("LINKERS_LOG"), "a");
    for (int index = 0; index < count; index++) fprintf(log, "%s ", words[index]);
    fputs("\n", log);
    fclose(log);
}
"#;

#[derive(Debug, PartialEq, Eq)]
pub struct Observation {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The command line of each linker.
    pub links: Vec<String>,
    /// A hash of each file that is left, also in TMPDIR.
    pub files: BTreeMap<String, String>,
}

/// It has no space in its path, at which `LD_PRELOAD` would split it.
pub struct Observer(tempfile::TempDir);

/// `text` without the rest of each name that starts with `prefix`.
pub fn masked(text: &str, prefix: &str) -> String {
    let mut parts = text.split(prefix);
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |all, part| all + prefix + part.trim_start_matches(|c: char| c.is_alphanumeric() || c == '-'))
}

impl Observer {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        testkit::run("gcc").words("-shared -fPIC -xc - -o recorder.so").inside(&directory).input(RECORDER).ok();
        Self(directory)
    }

    /// Runs `command` in `run`, a fresh copy of the directory `start` of `work`.
    pub fn observe(&self, work: &Work, command: Run) -> Observation {
        let [log, temporary] = ["log", "tmp"].map(|name| self.0.path().join(name));
        fs::write(&log, "").unwrap();
        work.run("rm").args(["-rf".as_ref(), temporary.as_path(), "run".as_ref()]).ok();
        fs::create_dir(&temporary).unwrap();
        work.run("cp").words("-a start run").ok();
        let command = command.inside(work.path("run")).env("TMPDIR", &temporary).env("LINKERS_LOG", &log);
        let finished = command.env("LD_PRELOAD", self.0.path().join("recorder.so")).finish();

        let mask = |text: &str| masked(text, &format!("{}/", temporary.display()));
        let hashes = work.run("find").arg("run").arg(&temporary).words("! -type d -exec md5sum {} +").ok();
        let files = hashes.lines().map(|line| line.split_once("  ").unwrap());
        Observation {
            status: finished.code,
            stdout: mask(&finished.stdout),
            stderr: mask(&finished.stderr),
            links: fs::read_to_string(log).unwrap().lines().map(mask).collect(),
            files: files.map(|(hash, name)| (mask(name), hash.to_owned())).collect(),
        }
    }
}
