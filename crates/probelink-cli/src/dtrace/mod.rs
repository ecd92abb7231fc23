//! `probelink dtrace`

pub mod flags;
mod next;
mod object;
mod preprocess;
pub mod reading;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, bail, ensure};
use flags::{Flags, USAGE};
use probelink::dtrace::provider::{System, header_of_branches};
use probelink_files::{At, read_text, read_text_from, write_whole};
use reading::Reading;

use crate::dtrace::flags::is_standard_input;
use crate::options::refuse_overwrite;
use crate::output::{Out, report_error};
use crate::tool::{become_command, name_of};

#[derive(clap::Args)]
#[command(after_help = USAGE)]
pub struct Arguments {
    /// -h|-G -s FILE [-o FILE] [-C] [-I DIR] [-D NAME] [-U NAME] [-x OPTION]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

/// A build that runs us under the name `dtrace` expects SystemTap's, unless it is on a Mac.
fn stands_in_for_systemtap() -> bool {
    !cfg!(target_vendor = "apple") && name_of(probelink_files::os::invoked_as()) == "dtrace"
}

/// The readings for Apple's systems and for ELF. One is at fault only if the other has a provider.
fn read(flags: &Flags, output: &Path) -> Result<[Reading; 2]> {
    let mut texts = Vec::new();
    for source in &flags.sources {
        refuse_overwrite(source, output)?;
        texts.push(if is_standard_input(source) {
            read_text_from(io::stdin()).at(source)?
        } else {
            read_text(source)?
        });
    }
    let apple = Reading::of(flags, &texts, System::Apple)?;
    let elf = Reading::of(flags, &texts, System::Elf)?;
    io::stderr().write_all(&apple.messages)?;
    if elf.messages != apple.messages {
        io::stderr().write_all(&elf.messages)?;
    }
    if !apple.is_useful() && !elf.is_useful() {
        let empty = |reading: Reading| anyhow::Ok(Reading { providers: Ok(reading.providers?), ..reading });
        return Ok([empty(apple)?, empty(elf)?]);
    }
    Ok([apple, elf])
}

fn output_path(flags: &Flags) -> Result<PathBuf> {
    match (&flags.output, &flags.sources[..]) {
        (Some(path), _) => Ok(path.clone()),
        (None, [only]) if let Some(name) = only.file_name().filter(|_| only.extension().is_some()) => {
            Ok(Path::new(name).with_extension(if flags.object { "o" } else { "h" }))
        }
        _ => bail!("-o is needed, unless there is one provider file and its name has an ending such as .d"),
    }
}

fn write_header(flags: &Flags, output: &Path, out: &mut Out) -> Result<()> {
    let [apple, elf] = read(flags, output)?;
    let name = output.file_name().unwrap_or(output.as_os_str()).to_string_lossy();
    let header = header_of_branches(&name, &apple.branch("macOS"), &elf.branch("Linux"));
    if output == probelink_files::os::STANDARD_OUTPUT {
        return Ok(out.write_all(header.as_bytes())?);
    }
    Ok(write_whole(output, header.as_bytes())?)
}

fn write_object(flags: &Flags, output: &Path) -> Result<()> {
    // A configure script that asks is told the truth, as on a Mac.
    let is_a_question = output.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"conftest"));
    ensure!(!is_a_question, "-G is not needed: the probes of this dtrace's headers work without it");
    let [_, elf] = read(flags, output)?;
    for input in &flags.objects {
        refuse_overwrite(input, output)?;
    }
    // A file that is only for macOS has no semaphores.
    let semaphores = elf.providers.map_or(Vec::new(), |providers| providers.semaphores());
    Ok(write_whole(output, &object::make(flags.objects.first().map(PathBuf::as_path), &semaphores)?)?)
}

fn misuse(message: impl std::fmt::Display) -> Result<ExitCode> {
    report_error(format_args!("{message}\n\n{}", USAGE.trim_end()));
    Ok(ExitCode::from(2))
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<ExitCode> {
    if let Some(next) = next::for_arguments(&arguments.flags) {
        return become_command(Command::new(next).args(&arguments.flags));
    }
    match Flags::parse(&arguments.flags).map(|flags| Flags { is_lenient: stands_in_for_systemtap(), ..flags }) {
        Err(message) => return misuse(message),
        Ok(Flags { help: true, .. }) => out.write_all(USAGE.as_bytes())?,
        Ok(Flags { version: true, .. }) => writeln!(out, "dtrace: probelink {}", env!("CARGO_PKG_VERSION"))?,
        Ok(flags) if flags.header == flags.object || flags.sources.is_empty() => {
            return misuse("-s is needed, with one of -h and -G");
        }
        Ok(flags) => match output_path(&flags) {
            Ok(output) if flags.object => write_object(&flags, &output)?,
            Ok(output) => write_header(&flags, &output, out)?,
            Err(message) => return misuse(message),
        },
    }
    Ok(ExitCode::SUCCESS)
}
