//! `dtrace -C`: the user's C preprocessor, run once with the macros of each system.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use probelink::dtrace::provider::System;
use probelink_files::{At, directory_of, read_text_from, without_mark};

use crate::dtrace::flags::{Flags, is_standard_input};
use crate::tool::words_of_variable;

/// Each undefines what GNU C has as ordinary words, and whatever the preprocessor has for its own target.
const CLEARED: &str = "linux unix __linux __linux__ __gnu_linux__ __ELF__ __APPLE__ __MACH__";
/// The version is that of the D language in macOS, 1.13.0, with 8 bits for its first part and 12 for each other.
const FOR_APPLE: &str = "__APPLE__ __MACH__ __SUNW_D __SUNW_D_64 __SUNW_D_VERSION=0x0100d000";
const FOR_ELF: &str = "__linux __linux__ __gnu_linux__ __ELF__";

/// What one run printed.
pub struct Preprocessed {
    pub text: Result<Vec<u8>>,
    pub messages: Vec<u8>,
}

fn program(flags: &Flags) -> Vec<OsString> {
    let named = flags.preprocessor.clone().map(|path| vec![path]);
    named.or_else(|| words_of_variable("CC")).or_else(|| words_of_variable("CPP")).unwrap_or(vec!["cc".into()])
}

/// Names the file if the preprocessor can read it as it is. If not, its text comes through standard input.
fn add_input(command: &mut Command, source: &Path, text: &[u8]) -> std::io::Result<()> {
    let text = without_mark(text);
    let has_interpreter_line = text.starts_with(b"#!");
    if source.is_file() && !is_standard_input(source) && !has_interpreter_line {
        let looks_like_a_flag = matches!(source.as_os_str().as_encoded_bytes().first(), Some(b'-' | b'@'));
        command.arg(Path::new(if looks_like_a_flag { "." } else { "" }).join(source)).stdin(Stdio::null());
        return Ok(());
    }
    let skipped = if has_interpreter_line { text.iter().take_while(|&&byte| byte != b'\n').count() } else { 0 };
    let mut file = tempfile::tempfile()?;
    writeln!(file, "#line 1 {:?}", source.to_string_lossy())?;
    file.write_all(&text[skipped..])?;
    file.rewind()?;
    command.arg("-iquote").arg(Path::new(".").join(directory_of(source))).arg("-").stdin(file);
    Ok(())
}

/// `text` is that of `source`.
pub fn run(flags: &Flags, system: System, source: &Path, text: &[u8]) -> Result<Preprocessed> {
    let words = program(flags);
    let name = words[0].display();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(["-E", "-x", "c"]);
    command.args(CLEARED.split(' ').map(|word| format!("-U{word}")));
    command.args(if system == System::Apple { FOR_APPLE } else { FOR_ELF }.split(' ').map(|word| format!("-D{word}")));
    command.args(&flags.preprocessor_flags);
    add_input(&mut command, source, text).at(&std::env::temp_dir())?;

    let mut messages = tempfile::tempfile().at(&std::env::temp_dir())?;
    command.stdout(Stdio::piped()).stderr(messages.try_clone()?);
    let mut child = command.spawn().with_context(|| format!("cannot run the preprocessor {name}"))?;
    let printed = read_text_from(child.stdout.take().context("the preprocessor has no output")?).at(source);
    let status = child.wait()?;
    let text = printed.map_err(Into::into).and_then(|text| {
        ensure!(status.success(), "{}: the preprocessor {name} failed ({status})", source.display());
        Ok(text)
    });
    messages.rewind()?;
    Ok(Preprocessed { text, messages: read_text_from(messages)? })
}
