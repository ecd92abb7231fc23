//! Standing in for the program that a compiler starts to link.
//!
//! Compilers choose their flags by the linker's name, so a shim has that very name. It is a link to this program in a
//! temporary directory, which the compiler is made to search first. A hidden file beside it names the real program.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use probelink_files::os::{self, Interrupted, Supervisor};
use probelink_files::{At, directory_of, has_directory, in_temporary_directory, path_of, program_file, read_text};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::tool::{become_command, own_path};

const DIRECTORY_PREFIX: &str = "probelink-shims-";
/// A shim makes this file when it runs.
const HAS_RUN: &str = ".has-run";
/// The variables through which a compiler may find shims.
const SEARCH_PATHS: [&str; 2] = ["COMPILER_PATH", "PATH"];

/// What the real program is.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Role {
    Linker,
    /// It starts a linker in turn.
    Compiler,
    /// Either, as the arguments from rustc show.
    OfRustc,
}

#[derive(Serialize, Deserialize)]
struct Real {
    program: OsString,
    role: Role,
    /// This program, under a name that is no shim's.
    probelink: OsString,
}

fn description_of(shim: &Path) -> PathBuf {
    shim.with_file_name(OsString::from_iter([
        ".".as_ref(),
        shim.file_name().unwrap_or(shim.as_os_str()),
        ".json".as_ref(),
    ]))
}

/// A directory of shims, which is removed even if a signal ends the command.
pub struct Shims {
    directory: TempDir,
    supervisor: Supervisor,
    /// The path of each shim, and what a message should say in its place.
    real_paths: Vec<(PathBuf, OsString)>,
}

/// How a command ended.
pub enum Ending {
    Exited(ExitCode),
    Signal(i32),
}

impl Ending {
    pub fn of(waited: Result<ExitStatus, Interrupted>) -> Self {
        match waited {
            Err(Interrupted { signal }) => Self::Signal(signal),
            Ok(status) => {
                os::fatal_signal(status).map_or(Self::Exited(os::shell_exit_code(status).into()), Self::Signal)
            }
        }
    }

    pub fn is_success(&self) -> bool {
        matches!(self, Self::Exited(code) if *code == ExitCode::SUCCESS)
    }

    /// Ends this process in the same way. No destructor runs after a signal.
    pub fn imitate(self) -> Result<ExitCode> {
        match self {
            Self::Exited(code) => Ok(code),
            Self::Signal(signal) => Ok(os::end_by_signal(signal).map(|()| ExitCode::FAILURE)?),
        }
    }
}

impl Shims {
    pub fn new(supervisor: Supervisor) -> Result<Self> {
        let directory = in_temporary_directory(|parent| {
            // It has to be part of a search path, which has no way to escape its separator.
            env::join_paths([parent]).map_err(io::Error::other)?;
            tempfile::Builder::new().prefix(DIRECTORY_PREFIX).tempdir_in(parent)
        })?;
        Ok(Self { directory, supervisor, real_paths: Vec::new() })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Adds a shim called `name`, and gives its path.
    pub fn add(&mut self, name: &OsStr, program: &OsStr, role: Role) -> Result<PathBuf> {
        let shim = self.directory().join(program_file(name));
        let probelink = own_path()?;
        os::link_program(&probelink, &shim).at(&shim)?;
        fs::write(
            description_of(&shim),
            serde_json::to_vec(&Real { program: program.into(), role, probelink: probelink.into() })?,
        )
        .at(&shim)?;
        self.real_paths.push((shim.clone(), program.into()));
        Ok(shim)
    }

    /// Puts the directory first in the search path `variable`.
    pub fn put_first(&self, variable: &str, command: &mut Command) -> Result<()> {
        let others = env::var_os(variable).filter(|others| !others.is_empty());
        let directories = [self.directory().to_owned()].into_iter().chain(others.iter().flat_map(env::split_paths));
        command.env(variable, env::join_paths(directories)?);
        Ok(())
    }

    pub fn has_run(&self) -> bool {
        self.directory().join(HAS_RUN).exists()
    }

    /// A signal that has come since the last wait.
    pub fn pending_signal(&mut self) -> Option<Ending> {
        self.supervisor.check().err().map(|Interrupted { signal }| Ending::Signal(signal))
    }

    /// With `shows_commands`, [`wait`](Self::wait) takes the shims out of the child's messages.
    pub fn spawn(command: &mut Command, shows_commands: bool) -> Result<Child> {
        if shows_commands {
            command.stderr(Stdio::piped());
        }
        os::end_with_this_process(command);
        command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    pub fn wait(&mut self, mut child: Child) -> Result<Ending> {
        let directory = self.directory().as_os_str().as_encoded_bytes().to_vec();
        let mut replacements = Vec::new();
        // The longest first, since one name may start with another.
        self.real_paths.sort_by_key(|(shim, _)| std::cmp::Reverse(shim.as_os_str().len()));
        for (shim, real) in &self.real_paths {
            replacements.push((shim.as_os_str().as_encoded_bytes().to_vec(), real.as_encoded_bytes()));
        }
        replacements.extend([&b"/:"[..], b":", b";"].map(|separator| ([&directory[..], separator].concat(), &b""[..])));

        let messages = child.stderr.take();
        let ended = std::thread::scope(|scope| {
            if let Some(messages) = messages {
                // A reader that has gone away is no fault of the command.
                scope.spawn(|| _ = pass_on(BufReader::new(messages), &replacements));
            }
            self.supervisor.wait(&mut child)
        });
        Ok(Ending::of(ended?))
    }
}

fn pass_on(mut messages: impl BufRead, replacements: &[(Vec<u8>, &[u8])]) -> io::Result<()> {
    let mut line = Vec::new();
    while messages.read_until(b'\n', &mut line)? > 0 {
        for (from, to) in replacements {
            line = line.replace(from, to);
        }
        io::stderr().write_all(&line)?;
        line.clear();
    }
    Ok(())
}

fn is_directory_of_shims(directory: &Path) -> bool {
    directory.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DIRECTORY_PREFIX.as_bytes()))
}

/// The path of the shim that this process is, if it is one. `called` is the name by which it was started.
pub fn find(called: &OsStr) -> Option<PathBuf> {
    let called = Path::new(called);
    if has_directory(called) {
        return is_directory_of_shims(directory_of(called)).then(|| called.to_owned());
    }
    let directories = Vec::from_iter(env::split_paths(&env::var_os("PATH")?).filter(|it| is_directory_of_shims(it)));
    directories.into_iter().map(|directory| directory.join(called)).find(|shim| shim.exists())
}

/// rustc gives a compiler one of these flags for every target, and never a linker.
fn is_for_compiler(arguments: &[OsString]) -> Result<bool> {
    let has_flag =
        |text: &[u8]| text.split_str("\n").any(|word| word.starts_with(b"-Wl,") || word == b"-nodefaultlibs");
    Ok(match arguments {
        [only] if let Some(path) = only.as_encoded_bytes().strip_prefix(b"@") => has_flag(&read_text(path_of(path))?),
        _ => arguments.iter().any(|word| has_flag(word.as_encoded_bytes())),
    })
}

/// Becomes `probelink link` or `probelink wrap` around the real program, which sees no shim.
pub fn run(shim: &Path, arguments: &[OsString]) -> Result<ExitCode> {
    let description = description_of(shim);
    let Real { program, role, probelink } = serde_json::from_slice(&fs::read(&description).at(&description)?)?;
    fs::write(shim.with_file_name(HAS_RUN), "").at(shim)?;

    let mut command = Command::new(probelink);
    match role {
        Role::Compiler => command.arg("wrap").arg(program),
        Role::OfRustc if is_for_compiler(arguments)? => command.arg("wrap").arg(program),
        Role::Linker | Role::OfRustc => command.args(["link", "--linker"]).arg(program).arg("--"),
    };
    for variable in SEARCH_PATHS {
        let Some(path) = env::var_os(variable) else { continue };
        let others = Vec::from_iter(env::split_paths(&path).filter(|directory| !is_directory_of_shims(directory)));
        if others.is_empty() {
            command.env_remove(variable)
        } else {
            command.env(variable, env::join_paths(others)?)
        };
    }
    become_command(command.args(arguments))
}

/// Whether a target's images are in a format that has probes. `target` is a triple of clang's or rustc's.
pub fn can_have_probes(target: &str) -> bool {
    const OTHERS: [&str; 9] = ["wasm", "nvptx", "amdgcn", "r600", "spir", "dxil", "bpf", "aix", "zos"];
    !target.split('-').any(|part| OTHERS.iter().any(|other| part.starts_with(other)))
}
