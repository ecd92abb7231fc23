//! The backend of `Link::run`: the linker as a child process.
//!
//! The child stays in our process group, so whatever the terminal or a build tool sends to the job reaches it as it
//! would reach a bare linker. A signal that comes to this process alone is passed on.

mod family;
mod find;
mod signals;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::process::{Child, Command, Stdio};

use family::Family;
pub use find::find_tool;
pub(crate) use find::{Program, find_linker};
use probelink_files::At;
use signals::{Event, Signals};
use tempfile::NamedTempFile;

use crate::arguments::{Quoting, fit_a_command};
use crate::scratch::Traces;
use crate::{Backend, Error, LinkerCommand};

pub(crate) struct Process<'p> {
    linker: &'p Program,
    /// Caught from the first use on, which a link without probes never makes.
    signals: Option<Signals>,
}

/// Gives `child` its arguments, in a response file if they are too long. The file must outlive the child.
fn pass_arguments(child: &mut Command, command: &LinkerCommand) -> io::Result<Option<NamedTempFile>> {
    let words = command.arguments();
    if fit_a_command(words) {
        child.args(words);
        return Ok(None);
    }
    // zig's subcommand and lld's flavor must come before any response file, and its quoting must be outside one.
    let (leading, rest) = words.split_at(match words[0].to_str() {
        Some("-flavor") => words.len().min(2),
        Some("cc" | "c++") => 1,
        _ => 0,
    });
    let mut file = tempfile::Builder::new().suffix(".rsp").tempfile()?;
    file.write_all(&command.quoting.join(rest))?;
    child.args(leading);
    if Quoting::asked_for(rest).is_some() {
        child.arg(command.quoting.flag());
    }
    child.arg(OsString::from_iter(["@".as_ref(), file.path().as_os_str()]));
    Ok(Some(file))
}

/// Holds a stream of the linker's messages, unless it is a terminal, on which the linker would use colours.
fn capture(stream: &impl IsTerminal, command: &LinkerCommand) -> io::Result<Option<File>> {
    if command.is_quiet || command.traces.is_none() || stream.is_terminal() {
        return Ok(None);
    }
    tempfile::tempfile().map(Some)
}

fn destination(captured: &Option<File>, command: &LinkerCommand) -> io::Result<Stdio> {
    Ok(match captured {
        Some(file) => file.try_clone()?.into(),
        None if command.is_quiet => Stdio::null(),
        None => Stdio::inherit(),
    })
}

fn pass_on(captured: Option<File>, traces: Option<&Traces>, mut stream: impl Write) -> io::Result<()> {
    let (Some(mut file), Some(traces)) = (captured, traces) else { return Ok(()) };
    let mut text = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut text)?;
    // A reader that has gone away is no fault of the link.
    _ = stream.write_all(&traces.remove_from_messages(&text));
    Ok(())
}

impl<'p> Process<'p> {
    pub fn new(linker: &'p Program) -> Self {
        Self { linker, signals: None }
    }

    fn signals(&mut self) -> Result<&mut Signals, Error> {
        Ok(match &mut self.signals {
            Some(signals) => signals,
            none => none.insert(Signals::catch().at(&self.linker.path)?),
        })
    }

    fn wait(&mut self, child: &mut Child) -> Result<(), Error> {
        loop {
            match child.try_wait().at(&self.linker.path)? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(Error::LinkerFailed(status)),
                None => {}
            }
            match self.signals()?.wait() {
                Event::None => {}
                Event::Stop => Family::of(child).pause_during(signals::stop_this_process),
                Event::End(signal) => {
                    Family::of(child).end(signal, child);
                    return Err(Error::Interrupted(signal));
                }
            }
        }
    }
}

impl Backend for Process<'_> {
    fn run(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        let linker = &self.linker.path;
        let mut child = self.linker.command();
        let _response_file = pass_arguments(&mut child, command).at(&std::env::temp_dir())?;
        let output = capture(&io::stdout(), command).at(&std::env::temp_dir())?;
        let errors = capture(&io::stderr(), command).at(&std::env::temp_dir())?;
        child.stdout(destination(&output, command).at(linker)?);
        child.stderr(destination(&errors, command).at(linker)?);
        if command.waits_for_us {
            family::end_with_this_process(&mut child);
        }
        let result = self.wait(&mut child.spawn().at(linker)?);
        pass_on(output, command.traces.as_ref(), io::stdout()).at(linker)?;
        pass_on(errors, command.traces.as_ref(), io::stderr()).at(linker)?;
        result
    }

    fn check_cancelled(&mut self) -> Result<(), Error> {
        match self.signals()?.pending() {
            Event::None => {}
            Event::Stop => signals::stop_this_process(),
            Event::End(signal) => return Err(Error::Interrupted(signal)),
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Option<OsString> {
        std::env::var_os(name)
    }
}
