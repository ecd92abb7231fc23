//! Commands.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A command being put together.
pub struct Run(pub Command);

/// A command that has ended.
#[derive(Debug, PartialEq, Eq)]
pub struct Finished {
    /// None if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// Starts a command that reads nothing.
pub fn run(program: impl AsRef<OsStr>) -> Run {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    Run(command)
}

impl Run {
    /// Adds one argument.
    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    /// Adds arguments.
    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(words);
        self
    }

    /// Adds the arguments that blanks separate in `text`.
    pub fn words(self, text: &str) -> Self {
        self.args(text.split_whitespace())
    }

    /// Sets the working folder.
    pub fn inside(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.current_dir(folder);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sets the standard input.
    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.0.stdin(file);
        self
    }

    fn try_finish(&mut self) -> Result<Finished> {
        let output = self.0.output().with_context(|| format!("cannot run {}", self.0.get_program().display()))?;
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Finished { code: output.status.code(), stdout, stderr })
    }

    /// Runs it, however it ends.
    pub fn finish(mut self) -> Finished {
        self.try_finish().unwrap()
    }

    /// Runs it, and gives its output if it succeeds.
    pub fn text(mut self) -> Result<String> {
        let Finished { code, stdout, stderr } = self.try_finish()?;
        ensure!(code == Some(0), "{:?} ended with {code:?}:\n{stderr}{stdout}", self.0);
        Ok(stdout)
    }

    /// Runs it with its output on the terminal.
    pub fn show(mut self) -> Result<()> {
        eprintln!("+ {:?}", self.0);
        let status = self.0.status().with_context(|| format!("cannot run {}", self.0.get_program().display()))?;
        ensure!(status.success(), "{:?} failed ({status})", self.0);
        Ok(())
    }

    /// Asserts that it succeeds, and gives its output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.text().unwrap()
    }

    /// Asserts that it ends with status 1 and a message that holds each of `parts`.
    #[track_caller]
    pub fn refuses(self, parts: &[&str]) {
        let Finished { code, stderr, .. } = self.finish();
        assert_eq!(code, Some(1), "{stderr}");
        assert!(parts.iter().all(|part| stderr.contains(part)), "{stderr:?} lacks one of {parts:?}");
    }
}
