//! A directory for one test.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::paths::{files_in, name_of};
use crate::run::{Run, run};

/// A temporary directory, with a space and an accent in its name.
pub struct Work(tempfile::TempDir);

impl Default for Work {
    fn default() -> Self {
        Self(tempfile::Builder::new().prefix("probelink tést ").tempdir().unwrap())
    }
}

/// With `PROBELINK_KEEP` set, the directory of a test that fails stays.
impl Drop for Work {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("PROBELINK_KEEP").is_some() {
            eprintln!("kept {}", self.0.path().display());
            self.0.disable_cleanup(true);
        }
    }
}

impl Work {
    /// A directory with copies of `files`.
    pub fn with(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let work = Self::default();
        files.into_iter().for_each(|file| work.write(&name_of(file.as_ref()), fs::read(file).unwrap()));
        work
    }

    /// The path of a file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Starts a command in it.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        run(program).inside(self.0.path())
    }

    /// Writes a file, and the directories that lead to it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }

    /// Writes a shell script.
    pub fn script(&self, name: &str, body: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        // A child writes it, since a fork in another test would inherit an open file and make it too busy to run.
        self.run("tee").arg(name).input(format!("#!/bin/sh\n{body}\n")).ok();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Reads a text file.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    /// The names in it, hidden ones included.
    pub fn names(&self) -> Vec<String> {
        files_in(self.0.path(), "").iter().map(|path| name_of(path)).collect()
    }
}
