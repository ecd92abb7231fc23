//! `probelink list`

pub mod entries;
pub mod objects;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use entries::{Listing, Part, PseudoEntry, SiteEntry};
use objects::{ObjectProbes, is_linked};
use probelink::SiteKind;
use probelink_files::Files;
use probelink_query::{Image, PseudoProbes, file_of_bundle, is_debug_file};

use crate::options::{ImageFlags, slices};
use crate::output::{Out, count, json, warn};

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// An object, archive, image or universal file
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Give each DTrace site of an image its file, line and chain of inlining
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    flags: ImageFlags,
}

impl Arguments {
    pub fn of(file: PathBuf) -> Self {
        Self { file, ..Self::default() }
    }
}

/// What the file holds, kept open while the listing borrows from it.
#[derive(Default)]
struct Contents {
    images: Vec<(Part, Image)>,
    is_debug_file: bool,
    object_sites: Vec<SiteEntry>,
    object_probes: Vec<(Part, PseudoProbes)>,
}

impl Contents {
    fn add(&mut self, arguments: &Arguments, files: &Files, arch: Option<String>, bytes: &[u8]) -> Result<()> {
        let path = &arguments.file;
        if is_linked(path, bytes)? {
            let flags = ImageFlags { arch: arch.clone().or(arguments.flags.arch.clone()), ..arguments.flags.clone() };
            self.is_debug_file = is_debug_file(bytes);
            self.images.push((Part { arch, object: None }, flags.open(path)?));
            return Ok(());
        }
        if arguments.lines {
            bail!("{}: --lines needs a linked image", path.display());
        }
        for member in files.members(path, bytes)? {
            let part = Part { arch: arch.clone(), object: Some(member.label.clone()) };
            let ObjectProbes { sites, pseudo } = ObjectProbes::of(&member, &part)?;
            for warning in pseudo.warnings() {
                warn(format_args!("{}: {warning}", member.label));
            }
            self.object_sites.extend(sites);
            self.object_probes.push((part, pseudo));
        }
        Ok(())
    }
}

fn summary(listing: &Listing, is_debug_file: bool) -> String {
    let probes: BTreeSet<_> = listing.sites.iter().map(|site| (&site.provider, &site.probe)).collect();
    let sites = |kind: SiteKind| {
        count(listing.sites.iter().filter(|site| site.kind == kind.name()).count(), &format!("{} site", kind.name()))
    };
    let mut parts = Vec::new();
    if !probes.is_empty() {
        let (fired, tested) = (sites(SiteKind::Probe), sites(SiteKind::IsEnabled));
        parts.push(format!("{}: {fired}, {tested}", count(probes.len(), "probe")));
    }
    if !listing.pseudo_probes.is_empty() {
        parts.push(count(listing.pseudo_probes.len(), "pseudo probe"));
    }
    if listing.unplaced_records > 0 {
        parts.push(format!(
            "{} without a symbol to place it by",
            count(listing.unplaced_records, "pseudo-probe record")
        ));
    }
    match (parts.is_empty(), is_debug_file) {
        (false, _) => parts.join("; "),
        (true, true) => "a file of debug information; its image has the probes".to_owned(),
        (true, false) => "no probes".to_owned(),
    }
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let (path, files, mut contents) = (&arguments.file, Files::default(), Contents::default());
    for (arch, bytes) in slices(
        path,
        files.map(&file_of_bundle(path))?,
        arguments.flags.arch.as_deref().or(arguments.flags.default_arch.as_deref()),
    )? {
        contents.add(arguments, &files, arch, bytes)?;
    }
    let mut listing = Listing { sites: contents.object_sites, ..Listing::default() };
    let mut pseudo: Vec<_> = contents.object_probes.iter().map(|(part, probes)| (part, probes)).collect();
    for (part, image) in &contents.images {
        for site in image.dtrace_sites()? {
            let source = arguments.lines.then(|| image.frames(site.origin)).transpose()?.map(Into::into);
            listing.sites.push(SiteEntry { part: part.clone(), source, ..site.into() });
        }
        pseudo.push((part, image.pseudo_probes()?));
        image.warnings().iter().for_each(warn);
    }
    for (part, probes) in pseudo {
        listing.pseudo_probes.extend(probes.iter().map(PseudoEntry::from).map(|mut entry| {
            entry.part = part.clone();
            entry
        }));
        listing.unplaced_records += probes.unplaced_records();
    }
    if arguments.json {
        return Ok(json(out, &listing)?);
    }
    listing.print(out)?;
    Ok(writeln!(out, "{}", summary(&listing, contents.is_debug_file))?)
}
