//! The backend of `Link::run`: the linker as a child process.

mod find;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::process::{Command, Stdio};

pub use find::find_tool;
pub(crate) use find::{Program, find_linker};
use probelink_files::At;
use probelink_files::os::{self, Interrupted, Supervisor};
use tempfile::NamedTempFile;

use crate::arguments::{Quoting, fit_a_command};
use crate::backend::{Backend, LinkerCommand};
use crate::error::Error;

pub(crate) struct Process<'p> {
    linker: &'p Program,
    /// It catches signals from the first use on, which a link without probes never makes.
    supervisor: Option<Supervisor>,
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

/// Holds back a stream of the linker's messages, unless it is a terminal, on which the linker would use colours.
fn capture(stream: &impl IsTerminal, command: &LinkerCommand) -> io::Result<Option<File>> {
    let needs_editing = command.optional.is_some() || command.scratch_paths.is_some() && !stream.is_terminal();
    (needs_editing && !command.is_quiet).then(tempfile::tempfile).transpose()
}

fn destination(captured: &Option<File>, command: &LinkerCommand) -> io::Result<Stdio> {
    Ok(match captured {
        Some(file) => file.try_clone()?.into(),
        None if command.is_quiet => Stdio::null(),
        None => Stdio::inherit(),
    })
}

fn pass_on(captured: Option<File>, command: &LinkerCommand, mut stream: impl Write) -> io::Result<()> {
    let Some(mut file) = captured else { return Ok(()) };
    let mut text = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut text)?;
    if let Some(paths) = &command.scratch_paths {
        text = paths.remove_from_messages(&text);
    }
    // A reader that has gone away is no fault of the link.
    _ = stream.write_all(&text);
    Ok(())
}

fn interrupted(Interrupted { signal }: Interrupted) -> Error {
    Error::Interrupted(signal)
}

impl<'p> Process<'p> {
    pub fn new(linker: &'p Program) -> Self {
        Self { linker, supervisor: None }
    }

    fn supervisor(&mut self) -> Result<&mut Supervisor, Error> {
        Ok(match &mut self.supervisor {
            Some(supervisor) => supervisor,
            none => none.insert(Supervisor::new().at(&self.linker.path)?),
        })
    }
}

impl Backend for Process<'_> {
    fn run(&mut self, command: &LinkerCommand) -> Result<(), Error> {
        let linker = &self.linker.path;
        let mut child = self.linker.command();
        let _response_file = pass_arguments(&mut child, command).at(&std::env::temp_dir())?;
        let output = capture(&io::stdout(), command).at(&std::env::temp_dir())?;
        let errors = capture(&io::stderr(), command).at(&std::env::temp_dir())?;
        child.envs(command.environment.iter().cloned());
        child.stderr(destination(&errors, command).at(linker)?);
        match &command.standard_output {
            Some(path) => child.stdout(File::create(path).at(path)?),
            None => child.stdout(destination(&output, command).at(linker)?),
        };
        // An orphan could write into the scratch directory of the next link.
        os::end_with_this_process(&mut child);
        let ended = self.supervisor()?.wait(&mut child.spawn().at(linker)?).at(linker)?;

        let has_refused = ended.is_ok_and(|status| status.code().is_some_and(|code| code != 0));
        let will_run_again = has_refused && command.has_unused_optional_arguments();
        if !will_run_again {
            pass_on(output, command, io::stdout()).at(linker)?;
            pass_on(errors, command, io::stderr()).at(linker)?;
        }
        match ended.map_err(interrupted)? {
            status if status.success() => Ok(()),
            status => Err(Error::LinkerFailed(status)),
        }
    }

    fn check_cancelled(&mut self) -> Result<(), Error> {
        self.supervisor()?.check().map_err(interrupted)
    }

    fn variable(&mut self, name: &str) -> Option<OsString> {
        std::env::var_os(name)
    }
}
