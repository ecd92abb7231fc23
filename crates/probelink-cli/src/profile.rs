//! `probelink profile`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use probelink_files::{os, write_whole};
use probelink_query::profile::{self, Profile, Samples};
use probelink_query::{Address, demangle};
use probelink_recordings::{read_file, read_stream};

use crate::options::{ImageFlags, refuse_overwrite};
use crate::output::{Out, count, warn};
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Mach-O, ELF or PE image that ran, with debug information and best with pseudo probes
    image: PathBuf,
    /// Files of perf, samply, `xctrace export` or `llvm-profgen --skip-symbolization`, or of `ADDRESS COUNT` lines
    #[arg(required = true)]
    samples: Vec<PathBuf>,
    /// Where to write the profile, for clang -fprofile-sample-use
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// For samples as text, where the image's first byte was in the process: 0x and hex, or decimal
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    load_address: Option<Address>,
    #[command(flatten)]
    flags: ImageFlags,
}

fn address(text: &str) -> Result<Address> {
    Ok(Address(crate::query::length(text)?.0))
}

fn read(path: &Path, samples: &mut Samples) -> Result<()> {
    let name = &path.display().to_string();
    if path == "-" {
        return Ok(read_stream(name, Progress::new(io::stdin().lock(), name, None), samples)?);
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        read_file(name, Progress::new(file, name, Some(metadata.len())), samples)?;
    } else {
        read_stream(name, Progress::new(file, name, None), samples)?;
    }
    Ok(())
}

/// Rounded down, so that 100% means all.
fn percentage(part: u64, whole: u64) -> String {
    let permille = u128::from(part) * 1000 / u128::from(whole);
    format!("{}.{}%", permille / 10, permille % 10)
}

/// The hottest functions show at once whether it was the right run.
fn summary(profile: &Profile) -> String {
    let Profile { placed_samples: placed, samples, .. } = *profile;
    let functions = count(profile.functions, "function");
    let mut text = format!("placed {placed} of {samples} samples ({}), in {functions}\n", percentage(placed, samples));
    for function in &profile.hottest {
        // What makes the name of a static function unique says nothing to a reader.
        let name = function.name.split(".__uniq.").next().unwrap_or(&function.name);
        text += &format!("{:>8}  {}\n", percentage(function.samples, placed), demangle(name));
    }
    text
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let Arguments { image: path, samples: files, output, .. } = arguments;
    for input in files.iter().chain([path]) {
        refuse_overwrite(input, output)?;
    }
    let image = arguments.flags.open(path)?;
    let mut samples = Samples::default();
    for file in files {
        read(file, &mut samples).with_context(|| file.display().to_string())?;
    }
    let mut options = profile::Options::default();
    options.load_address = arguments.load_address;
    let result = profile::generate(&image, &samples, options);
    image.warnings().iter().for_each(warn);
    let profile = result?;
    for warning in &profile.warnings {
        warn(format_args!("{}: {warning}", path.display()));
    }

    let summary = summary(&profile);
    if output == "-" || output == os::STANDARD_OUTPUT {
        out.write_all(profile.text.as_bytes())?;
        return Ok(write!(io::stderr(), "{summary}")?);
    }
    write_whole(output, profile.text.as_bytes())?;
    Ok(write!(out, "{}: {summary}", output.display())?)
}
