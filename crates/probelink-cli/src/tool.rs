//! Other programs: how the environment names them, and how this one hands over to them.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use probelink_files::{os, path_of, program_file};

/// The command in a variable such as `CC`, which may hold flags or a wrapper, as in `ccache gcc`. Quotes work as in a
/// shell, and nothing is expanded.
pub fn words_of_variable(name: &str) -> Option<Vec<OsString>> {
    let text = std::env::var_os(name)?;
    if Path::new(&text).is_file() {
        return Some(vec![text]);
    }
    let escaped = text.as_encoded_bytes().replace("\\", if os::HAS_WINDOWS_QUOTING { "\\\\" } else { "\\" });
    // With an open quote it is one word, which the error of running it will show.
    let words = shlex::bytes::split(&escaped).unwrap_or(vec![text.as_encoded_bytes().to_vec()]);
    (!words.is_empty()).then(|| words.iter().map(|word| path_of(word).into()).collect())
}

/// Becomes `command`, or where no process can, ends as that does.
pub fn become_command(command: &mut Command) -> Result<ExitCode> {
    let status =
        os::replace_process(command).with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok(os::shell_exit_code(status).into())
}

/// What a program is known by.
pub fn name_of(program: impl AsRef<Path>) -> String {
    os::program_name(program.as_ref())
}

/// The program's own file. macOS names the symbolic link through which it was started.
pub fn own_path() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find this program's own path")?;
    Ok(if path.is_symlink() { path.canonicalize()? } else { path })
}

/// The zig that `pip install ziglang` has given to `python`.
pub fn zig_of_python(python: &OsStr) -> Option<PathBuf> {
    let script = "import os, sys, ziglang; sys.stdout.buffer.write(os.fsencode(ziglang.__path__[0]))";
    let told = Command::new(python).args(["-c", script]).output().ok().filter(|told| told.status.success())?;
    Some(path_of(&told.stdout).join(program_file("zig")))
}
