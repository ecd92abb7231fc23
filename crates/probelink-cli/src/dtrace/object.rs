//! `dtrace -G`. Our header needs no such object, but builds link one without asking.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use probelink_files::{At, Files};
use probelink_formats::{FileKind, semaphores_like};

use crate::tool::words_of_variable;

/// An empty source file, compiled as SystemTap's `dtrace` would compile its own. None if there is no compiler.
fn compile_sample() -> Result<Option<Vec<u8>>> {
    let named = words_of_variable("CC");
    let words = named.clone().unwrap_or(vec!["cc".into()]);
    let name = words[0].display();
    let directory = tempfile::tempdir().at(&std::env::temp_dir())?;
    let source = directory.path().join("sample.c");
    let object = source.with_extension("o");
    std::fs::write(&source, "typedef int nothing;\n").at(&source)?;

    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(words_of_variable("CFLAGS").into_iter().flatten());
    command.args(["-w", "-fno-lto", "-c"]).arg(&source).arg("-o").arg(&object);
    let status = match command.stdin(Stdio::null()).status() {
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => return Ok(None),
        status => status.with_context(|| format!("cannot run {name}"))?,
    };
    ensure!(status.success(), "{name} failed ({status}); -G needs it, or an object, to know the target");
    Ok(Some(std::fs::read(&object).at(&object)?))
}

/// The object, for the target of `given`, or else of the user's compiler.
pub fn make(given: Option<&Path>, semaphores: &[String]) -> Result<Vec<u8>> {
    let shows_target = |bytes| matches!(FileKind::of(bytes), FileKind::Elf | FileKind::MachO);
    let files = Files::default();
    if let Some(path) = given {
        let sample = files.map(path)?;
        if shows_target(sample) {
            return Ok(semaphores_like(sample, semaphores).at(path)?);
        }
    }
    match &compile_sample()? {
        Some(sample) if shows_target(sample) => Ok(semaphores_like(sample, semaphores)?),
        // That target has no probes.
        Some(sample) => Ok(sample.clone()),
        None => Ok(semaphores_like(&[], semaphores)?),
    }
}
