//! `probelink apply`

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use probelink_files::{At, Files, write_whole};
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, archive, fat};
use rayon::prelude::*;

use crate::options::{refuse_overwrite, slices};

#[derive(clap::Args)]
pub struct Arguments {
    /// A Mach-O object, an archive, or a universal file of them
    input: PathBuf,
    /// The file to write
    #[arg(short, long)]
    output: PathBuf,
}

fn is_unchanged(parts: &[Cow<[u8]>]) -> bool {
    parts.iter().all(|part| matches!(part, Cow::Borrowed(_)))
}

fn patch_slice<'a>(files: &'a Files, path: &Path, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    match FileKind::of(bytes) {
        FileKind::Archive => {}
        FileKind::MachO if !MachO::parse(bytes).at(path)?.is_object() => {
            bail!("{}: a linked image, not an object", path.display())
        }
        FileKind::MachO | FileKind::Bitcode => return Ok(probelink::apply(&path.to_string_lossy(), bytes)?),
        _ => bail!("{}: not a Mach-O object, an archive or a universal file", path.display()),
    }
    let members = files.members(path, bytes)?;
    let patched: Vec<_> = members.par_iter().map(|member| probelink::apply(&member.label, member.bytes)).collect();
    let patched = patched.into_iter().collect::<Result<Vec<_>, _>>()?;
    // A thin archive names its members from its own directory, so a copy elsewhere must hold them.
    if is_unchanged(&patched) && !bytes.starts_with(b"!<thin>") {
        return Ok(Cow::Borrowed(bytes));
    }
    Ok(Cow::Owned(archive::rebuild(bytes, &patched).at(path)?))
}

pub fn run(Arguments { input, output }: &Arguments) -> Result<()> {
    refuse_overwrite(input, output)?;
    let files = Files::default();
    let bytes = files.map(input)?;
    let patch = |(_, slice)| patch_slice(&files, input, slice);
    let mut patched = slices(input, bytes, None)?.into_iter().map(patch).collect::<Result<Vec<_>>>()?;
    let whole = match FileKind::of(bytes) {
        _ if is_unchanged(&patched) => Cow::Borrowed(bytes),
        FileKind::Fat => Cow::Owned(fat::rebuild(bytes, &patched).at(input)?),
        _ => patched.remove(0),
    };
    Ok(write_whole(output, &whole)?)
}
