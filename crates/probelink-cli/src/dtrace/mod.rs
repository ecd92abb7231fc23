//! `probelink dtrace`

mod flags;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use flags::{Flags, USAGE};
use probelink::dtrace::provider::Providers;
use probelink_files::{At, read_text, read_text_from, without_mark, write_whole};

use crate::options::refuse_overwrite;
use crate::output::{Out, report_error};

/// D's own macros, and without those of GNU C that are ordinary words.
const PREDEFINED: [&str; 4] = ["-D__SUNW_D", "-D__SUNW_D_64", "-Ulinux", "-Uunix"];

#[derive(clap::Args)]
#[command(after_help = USAGE)]
pub struct Arguments {
    /// -h -s FILE [-o FILE] [-C] [-I DIR] [-D NAME] [-U NAME] [-x OPTION]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

fn is_standard_input(source: &Path) -> bool {
    source == "/dev/stdin" || source == "-"
}

/// `CC` may hold flags or a wrapper, as in `ccache gcc`.
fn preprocessor(flags: &Flags) -> Vec<OsString> {
    let compiler =
        std::env::var_os("CC").filter(|words| !words.as_bytes().trim_ascii().is_empty()).unwrap_or("cc".into());
    match &flags.preprocessor {
        Some(path) => vec![path.clone()],
        None if Path::new(&compiler).is_file() => vec![compiler],
        None => {
            let words = compiler.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            words.map(|word| OsStr::from_bytes(word).into()).collect()
        }
    }
}

fn preprocess(flags: &Flags, source: &Path) -> Result<Vec<u8>> {
    let words = preprocessor(flags);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(["-E", "-x", "c"]).args(PREDEFINED).args(&flags.preprocessor_flags);
    if is_standard_input(source) {
        command.arg("-");
    } else {
        source.metadata().at(source)?;
        let looks_like_a_flag = matches!(source.as_os_str().as_bytes().first(), Some(b'-' | b'@'));
        command.arg(Path::new(if looks_like_a_flag { "." } else { "" }).join(source));
    }
    let name = words[0].display();
    let mut child =
        command.stdout(Stdio::piped()).spawn().with_context(|| format!("cannot run the preprocessor {name}"))?;
    let text = child.stdout.take().map(read_text_from).transpose().at(source);
    let status = child.wait()?;
    let text = text?.unwrap_or_default();
    ensure!(status.success(), "{}: the preprocessor {name} failed ({status})", source.display());
    Ok(text)
}

fn read_source(flags: &Flags, source: &Path) -> Result<String> {
    let bytes = match source {
        _ if flags.preprocess => preprocess(flags, source)?,
        _ if is_standard_input(source) => read_text_from(io::stdin()).at(source)?,
        _ => read_text(source)?,
    };
    Ok(String::from_utf8_lossy(without_mark(&bytes)).into_owned())
}

fn output_path(flags: &Flags) -> Result<PathBuf> {
    match (&flags.output, &flags.sources[..]) {
        (Some(path), _) => Ok(path.clone()),
        (None, [only]) if only.extension().is_some_and(|ending| ending == "d") => {
            Ok(Path::new(only.file_name().unwrap_or_default()).with_extension("h"))
        }
        _ => bail!("-h needs -o, unless there is one provider file and its name ends in .d"),
    }
}

fn write_header(flags: &Flags, output: &Path, out: &mut Out) -> Result<()> {
    let (first, mut text) = (flags.sources[0].to_string_lossy(), String::new());
    for (index, source) in flags.sources.iter().enumerate() {
        refuse_overwrite(source, output)?;
        if index > 0 {
            text += &format!("\n# 1 {:?}\n", source.to_string_lossy());
        }
        text += &read_source(flags, source)?;
    }
    let providers = Providers::parse(&first, &text)?;
    ensure!(!providers.is_empty(), "{first}: it declares no provider");
    let header = providers.header(&output.file_name().unwrap_or_default().to_string_lossy());
    if output == "/dev/stdout" {
        return Ok(out.write_all(header.as_bytes())?);
    }
    Ok(write_whole(output, header.as_bytes())?)
}

fn misuse(message: impl std::fmt::Display) -> Result<ExitCode> {
    report_error(format_args!("{message}\n\n{}", USAGE.trim_end()));
    Ok(ExitCode::from(2))
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<ExitCode> {
    match Flags::parse(&arguments.flags) {
        Err(message) => return misuse(message),
        Ok(Flags { help: true, .. }) => out.write_all(USAGE.as_bytes())?,
        Ok(Flags { version: true, .. }) => writeln!(out, "dtrace: probelink {}", env!("CARGO_PKG_VERSION"))?,
        Ok(Flags { object: true, .. }) => bail!("-G is not needed for Mach-O, where the link writes the DOF"),
        Ok(flags) if !flags.header || flags.sources.is_empty() => return misuse("-h and -s are both needed"),
        Ok(flags) => match output_path(&flags) {
            Ok(output) => write_header(&flags, &output, out)?,
            Err(message) => return misuse(message),
        },
    }
    Ok(ExitCode::SUCCESS)
}
