//! Other programs: how the environment names them, and how this one hands over to them.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use probelink_files::os::replace_process;
use probelink_files::path_of;

/// The command in a variable such as `CC`, which may hold flags or a wrapper, as in `ccache gcc`. Quotes work as in a
/// shell, and nothing is expanded.
pub fn words_of_variable(name: &str) -> Option<Vec<OsString>> {
    let text = std::env::var_os(name)?;
    if Path::new(&text).is_file() {
        return Some(vec![text]);
    }
    // With an open quote it is one word, which the error of running it will show.
    let words = shlex::bytes::split(text.as_encoded_bytes()).unwrap_or(vec![text.as_encoded_bytes().to_vec()]);
    (!words.is_empty()).then(|| words.iter().map(|word| path_of(word).into()).collect())
}

/// Becomes `command`. It returns only to say why it could not.
pub fn become_command(command: &mut Command) -> Result<ExitCode> {
    Err(replace_process(command)).with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// The last component of a program's path.
pub fn name_of(program: impl AsRef<Path>) -> String {
    let program = program.as_ref();
    program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned()
}
