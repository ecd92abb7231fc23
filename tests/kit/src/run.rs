//! Commands.

use std::ffi::OsStr;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// A command of a test that takes this long hangs. The slowest build whole projects on a busy machine.
const TEST_TIMEOUT: Duration = Duration::from_secs(600);
/// The same for a step of installing tools.
const TASK_TIMEOUT: Duration = Duration::from_secs(3600);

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

/// Waits for a child that a test has started itself, and panics if it hangs.
#[track_caller]
pub fn wait(child: &mut Child) -> ExitStatus {
    wait_until(child, Instant::now() + TEST_TIMEOUT).unwrap()
}

fn wait_until(child: &mut Child, deadline: Instant) -> Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if Instant::now() >= deadline {
            child.kill()?;
            child.wait()?;
            bail!("it did not end in time");
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn read_in_background(mut stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        // Nobody listens after a timeout.
        _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
    });
    receiver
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

    /// Sets the working directory.
    pub fn inside(mut self, directory: impl AsRef<Path>) -> Self {
        self.0.current_dir(directory);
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

    fn finish_within(&mut self, timeout: Duration) -> Result<Finished> {
        let deadline = Instant::now() + timeout;
        let spawned = self.0.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {}", self.0.get_program().display()))?;
        let stdout = read_in_background(child.stdout.take().unwrap());
        let stderr = read_in_background(child.stderr.take().unwrap());
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let stdout = stdout.recv_timeout(time_left());
        let stderr = stderr.recv_timeout(time_left());
        let status = wait_until(&mut child, deadline).with_context(|| format!("{:?}", self.0))?;
        let still_open = || format!("{:?} left a process that holds its output open", self.0);
        Ok(Finished {
            code: status.code(),
            stdout: stdout.with_context(still_open)?,
            stderr: stderr.with_context(still_open)?,
        })
    }

    fn text_within(mut self, timeout: Duration) -> Result<String> {
        let Finished { code, stdout, stderr } = self.finish_within(timeout)?;
        ensure!(code == Some(0), "{:?} ended with {code:?}:\n{stderr}{stdout}", self.0);
        Ok(stdout)
    }

    /// Runs it, however it ends.
    pub fn finish(mut self) -> Finished {
        self.finish_within(TEST_TIMEOUT).unwrap()
    }

    /// Runs it, and gives its output if it succeeds.
    pub fn text(self) -> Result<String> {
        self.text_within(TASK_TIMEOUT)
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
        self.text_within(TEST_TIMEOUT).unwrap()
    }

    /// Asserts that it ends with status 1 and a message that holds each of `parts`.
    #[track_caller]
    pub fn refuses(self, parts: &[&str]) {
        let Finished { code, stderr, .. } = self.finish();
        assert_eq!(code, Some(1), "{stderr}");
        assert!(parts.iter().all(|part| stderr.contains(part)), "{stderr:?} lacks one of {parts:?}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_killed() {
        let error = run("sleep").arg("600").finish_within(Duration::from_millis(20)).unwrap_err();
        assert_eq!(error.root_cause().to_string(), "it did not end in time");
    }
}
