//! `probelink btf`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use probelink_files::{Staged, write_whole};
use probelink_query::btf::{self, ByteOrder};

use crate::options::{ImageFlags, refuse_overwrite};
use crate::output::warn;

#[derive(Clone, Copy, ValueEnum)]
enum Endian {
    Little,
    Big,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A linked Mach-O image with DTrace probes
    image: PathBuf,
    /// Where to write the contents of .BTF
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write .BTF.ext: the functions that hold sites, and their lines
    #[arg(long, value_name = "FILE")]
    ext: Option<PathBuf>,
    /// The byte order [default: the image's]
    #[arg(long)]
    endian: Option<Endian>,
    #[command(flatten)]
    flags: ImageFlags,
}

pub fn run(Arguments { image: path, output, ext, endian, flags }: &Arguments) -> Result<()> {
    [output].into_iter().chain(ext).try_for_each(|output| refuse_overwrite(path, output))?;
    ensure!(Some(output) != ext.as_ref(), "{} is named for both .BTF and .BTF.ext", output.display());
    let (image, mut options) = (flags.open(path)?, btf::Options::default());
    options.ext = ext.is_some();
    options.byte_order = endian.map(|endian| match endian {
        Endian::Little => ByteOrder::Little,
        Endian::Big => ByteOrder::Big,
    });
    let written = btf::export(&image, options)?;
    image.warnings().iter().for_each(warn);
    // The two refer to each other, so neither may appear without the other.
    let ext = ext.as_ref().zip(written.ext.as_ref()).map(|(path, bytes)| Staged::new(path, bytes)).transpose()?;
    write_whole(output, &written.types)?;
    Ok(ext.map_or(Ok(()), Staged::publish)?)
}
