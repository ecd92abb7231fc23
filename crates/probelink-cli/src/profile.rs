//! `probelink profile`

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use probelink_files::{At, Files, os, read_text, read_text_from, write_whole};
use probelink_query::Address;
use probelink_query::profile::{self, Samples};

use crate::options::{ImageFlags, refuse_overwrite};
use crate::output::{Out, count, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Mach-O, ELF or PE image that ran, compiled with -fpseudo-probe-for-profiling
    image: PathBuf,
    /// Files of llvm-profgen's unsymbolized ranges and branches, or of `ADDRESS COUNT` lines
    #[arg(required = true)]
    samples: Vec<PathBuf>,
    /// Where to write the profile, for clang -fprofile-sample-use
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Where the image's first byte was in the process: 0x and hex, or decimal
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    load_address: Option<Address>,
    #[command(flatten)]
    flags: ImageFlags,
}

fn address(text: &str) -> Result<Address> {
    Ok(Address(crate::query::length(text)?.0))
}

fn read(paths: &[PathBuf]) -> Result<Samples> {
    let mut samples = Samples::default();
    for path in paths {
        let files = Files::default();
        let text: Cow<[u8]> = match path {
            _ if path == "-" => read_text_from(io::stdin()).at(path)?.into(),
            // The samples of a large program exceed the limit of other text files.
            _ if path.is_file() => files.map(path)?.into(),
            _ => read_text(path)?.into(),
        };
        samples.add(&text).with_context(|| path.display().to_string())?;
    }
    Ok(samples)
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let Arguments { image: path, samples, output, .. } = arguments;
    for input in samples.iter().chain([path]) {
        refuse_overwrite(input, output)?;
    }
    let image = arguments.flags.open(path)?;
    let samples = read(samples)?;
    let mut options = profile::Options::default();
    options.load_address = arguments.load_address;
    let result = profile::generate(&image, &samples, options);
    image.warnings().iter().for_each(warn);
    let profile = result?;
    for warning in &profile.warnings {
        warn(format_args!("{}: {warning}", path.display()));
    }

    // Rounded down, so that 100% means all.
    let permille = u128::from(profile.placed_samples) * 1000 / u128::from(profile.samples);
    let summary = format!(
        "placed {} of {} samples ({}.{}%), in {}",
        profile.placed_samples,
        profile.samples,
        permille / 10,
        permille % 10,
        count(profile.functions, "function")
    );
    if output == "-" || output == os::STANDARD_OUTPUT {
        out.write_all(profile.text.as_bytes())?;
        return Ok(writeln!(io::stderr(), "{summary}")?);
    }
    write_whole(output, profile.text.as_bytes())?;
    Ok(writeln!(out, "{}: {summary}", output.display())?)
}
