//! The backend of `Link::run`: the linker as a child process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use probelink_files::os::{self, Interrupted, Supervisor};
use probelink_files::{At, FileError, in_temporary_directory};
use tempfile::TempPath;

use crate::command::arguments::fit_a_command;
use crate::error::Error;
use crate::run::backend::{Backend, LinkerCommand};
use crate::run::find::Program;

pub(crate) struct Process<'p> {
    linker: &'p Program,
    /// It catches signals from its first use on.
    supervisor: Option<Supervisor>,
}

/// Gives `child` its arguments, in a response file if they are too long. The file must outlive the child.
fn pass_arguments(child: &mut Command, command: &LinkerCommand) -> Result<Option<TempPath>, FileError> {
    let words = command.arguments();
    if fit_a_command(words) {
        child.args(words);
        return Ok(None);
    }
    let style = command.response_files;
    let (leading, rest) = words.split_at(style.leading_words);
    let mut file = in_temporary_directory(|directory| tempfile::Builder::new().suffix(".rsp").tempfile_in(directory))?;
    file.write_all(&style.quoting.join(rest)).at(file.path())?;
    child.args(leading).args(style.quoting_flag);
    child.arg(OsString::from_iter(["@".as_ref(), file.path().as_os_str()]));
    Ok(Some(file.into_temp_path()))
}

/// Where one of the linker's two streams of messages goes.
enum Stream {
    Shown,
    Hidden,
    /// Into a file, which the user sees afterwards without our paths.
    Held(PathBuf),
    /// Into a file that is evidence.
    Taken(PathBuf),
}

impl Stream {
    fn of(command: &LinkerCommand, taken: &Option<PathBuf>, name: &str) -> Self {
        match (taken, &command.scratch_paths) {
            (Some(path), _) => Self::Taken(path.clone()),
            _ if command.is_quiet => Self::Hidden,
            (None, Some(paths)) => Self::Held(paths.directory().join(name)),
            (None, None) => Self::Shown,
        }
    }

    fn open(&self) -> Result<Stdio, FileError> {
        // Both streams may go to one file, so each appends.
        let create = |path: &Path| File::create(path).and_then(|_| File::options().append(true).open(path)).at(path);
        Ok(match self {
            Self::Shown => Stdio::inherit(),
            Self::Hidden => Stdio::null(),
            Self::Held(path) | Self::Taken(path) => create(path)?.into(),
        })
    }

    fn pass_on(&self, command: &LinkerCommand, mut stream: impl Write) -> Result<(), FileError> {
        if let (Self::Held(path), Some(paths)) = (self, &command.scratch_paths) {
            // A reader that has gone away is no fault of the link.
            _ = stream.write_all(&paths.remove_from_messages(&fs::read(path).at(path)?));
            _ = stream.flush();
        }
        Ok(())
    }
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
        let output = Stream::of(command, &command.standard_output, "output");
        let errors = Stream::of(command, &command.standard_error, "errors");
        let mut process = self.linker.command();
        let _response_file = pass_arguments(&mut process, command)?;
        process.envs(command.environment.iter().cloned()).stdout(output.open()?).stderr(errors.open()?);
        if command.is_question {
            process.stdin(Stdio::null());
        }
        // An orphan could write into the scratch directory of the next link.
        os::end_with_this_process(&mut process);
        let mut child = process.spawn().at(linker)?;
        // This closes our copies of the files.
        drop(process);
        let ended = self.supervisor()?.wait(&mut child).at(linker)?;

        let has_failed = ended.is_ok_and(|status| !status.success() && !os::was_killed(status));
        if !(has_failed && command.may_be_refused) {
            output.pass_on(command, io::stdout())?;
            errors.pass_on(command, io::stderr())?;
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
