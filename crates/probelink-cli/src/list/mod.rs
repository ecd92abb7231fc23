//! `probelink list`

pub mod entries;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use entries::{Listing, Part, PseudoEntry, SiteEntry};
use object::Object as _;
use probelink::comdat::pseudo::ByteOrder;
use probelink::dtrace::display_name;
use probelink::{Object, Reader, SiteKind};
use probelink_files::{At, Files};
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError, stapsdt};
use probelink_query::{Image, PseudoProbes};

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
    object_sites: Vec<SiteEntry>,
    object_probes: Vec<(Part, PseudoProbes)>,
}

fn sites_of(object: &Object, part: &Part) -> Vec<SiteEntry> {
    let mut sites: Vec<_> = object.sites().iter().collect();
    sites.sort_by_key(|site| (site.piece, site.branch.start));
    let entries = sites.into_iter().map(|site| SiteEntry {
        part: part.clone(),
        provider: site.symbol.provider().to_owned(),
        probe: display_name(site.symbol.probe()),
        function: String::from_utf8_lossy(site.function.strip_prefix(b"_").unwrap_or(site.function)).into_owned(),
        kind: site.symbol.kind().name(),
        address: site.branch.start.0,
        args: site.symbol.arguments(),
        flow: Some(site.branch.flow.name()),
        origin: None,
        source: None,
    });
    entries.collect()
}

fn notes_of(bytes: &[u8], part: &Part) -> Result<Vec<SiteEntry>, FormatError> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let entries = stapsdt::of_object(&object::File::parse(bytes)?)?.into_iter().map(|site| SiteEntry {
        part: part.clone(),
        provider: text(site.note.provider),
        probe: text(site.note.probe),
        function: text(site.function),
        kind: SiteKind::Probe.name(),
        address: site.offset.0,
        args: site.note.argument_types(),
        flow: None,
        origin: None,
        source: None,
    });
    Ok(entries.collect())
}

impl Contents {
    fn add(&mut self, arguments: &Arguments, files: &Files, arch: Option<String>, bytes: &[u8]) -> Result<()> {
        let path = &arguments.file;
        let is_image = match FileKind::of(bytes) {
            FileKind::MachO => !MachO::parse(bytes).at(path)?.is_object(),
            FileKind::Elf => {
                object::File::parse(bytes).map_err(FormatError::from).at(path)?.kind()
                    != object::ObjectKind::Relocatable
            }
            FileKind::Pe | FileKind::Xcoff => true,
            FileKind::Archive | FileKind::Coff | FileKind::CoffBig | FileKind::Bitcode => false,
            _ => bail!("{}: not an object, an archive or an image", path.display()),
        };
        if is_image {
            let flags = ImageFlags { arch: arch.clone().or(arguments.flags.arch.clone()), ..arguments.flags.clone() };
            self.images.push((Part { arch, object: None }, flags.open(path)?));
            return Ok(());
        }
        if arguments.lines {
            bail!("{}: --lines needs a linked image", path.display());
        }
        for member in files.members(path, bytes)? {
            let part = Part { arch: arch.clone(), object: Some(member.label.clone()) };
            if FileKind::of(member.bytes) == FileKind::Elf {
                self.object_sites.extend(notes_of(member.bytes, &part).at(member.label.as_ref())?);
            }
            let Some(object) = Reader::new().scan(&member.label, member.bytes)? else { continue };
            let is_big_endian = object::File::parse(member.bytes).is_ok_and(|file| !file.is_little_endian());
            let order = if is_big_endian { ByteOrder::Big } else { ByteOrder::Little };
            self.object_sites.extend(sites_of(&object, &part));
            self.object_probes.push((part, PseudoProbes::of_object(&object, order)?));
        }
        Ok(())
    }
}

fn summary(listing: &Listing) -> String {
    let probes: BTreeSet<_> = listing.sites.iter().map(|site| (&site.provider, &site.probe)).collect();
    let sites = |kind: SiteKind| {
        count(listing.sites.iter().filter(|site| site.kind == kind.name()).count(), &format!("{} site", kind.name()))
    };
    let dtrace =
        format!("{}: {}, {}", count(probes.len(), "probe"), sites(SiteKind::Probe), sites(SiteKind::IsEnabled));
    match (probes.len(), listing.pseudo_probes.len()) {
        (0, 0) => "no probes".to_owned(),
        (_, 0) => dtrace,
        (0, pseudo) => count(pseudo, "pseudo probe"),
        (_, pseudo) => format!("{dtrace}; {}", count(pseudo, "pseudo probe")),
    }
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let (path, files, mut contents) = (&arguments.file, Files::default(), Contents::default());
    for (arch, bytes) in
        slices(path, files.map(path)?, arguments.flags.arch.as_deref().or(arguments.flags.default_arch.as_deref()))?
    {
        contents.add(arguments, &files, arch, bytes)?;
    }
    let mut listing = Listing { sites: contents.object_sites, pseudo_probes: Vec::new() };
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
        if probes.unplaced_records() > 0 {
            let records = count(probes.unplaced_records(), "pseudo-probe record");
            warn(format_args!("{}: {records} left out, for functions that the symbol table lacks", path.display()));
        }
    }
    if arguments.json {
        return Ok(json(out, &listing)?);
    }
    listing.print(out)?;
    Ok(writeln!(out, "{}", summary(&listing))?)
}
