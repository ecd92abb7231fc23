//! Judges one thin file by itself, and gathers what the requirements ask about.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use object::Object;
use probelink::dtrace::provider::{Keeper, System};
use probelink::dtrace::{DataModel, Symbol, display_name};
use probelink::{Probes, SiteKind};
use probelink_files::{At, Files, Member};
use probelink_formats::{FileKind, FormatError, bitcode};
use probelink_query::{CheckOptions, Image, is_debug_file};

use crate::check::arguments::Arguments;
use crate::check::outcome::{FileType, Outcome};
use crate::list::entries::Part;
use crate::list::objects::{ObjectProbes, is_linked};
use crate::options::ImageFlags;

/// The types that a site passes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Passed {
    pub types: Vec<String>,
    pub keeper: Keeper,
}

pub struct Contents {
    /// By provider and display name. A probe that has only is-enabled sites passes nothing.
    pub probes: BTreeMap<String, BTreeMap<String, IndexSet<Passed>>>,
    pub has_pseudo_probes: bool,
    /// The branch of the header that it was compiled with.
    pub system: System,
}

impl Contents {
    pub fn empty() -> Self {
        Self { probes: BTreeMap::new(), has_pseudo_probes: false, system: System::Elf }
    }

    pub fn count_of_probes(&self) -> usize {
        self.probes.values().map(BTreeMap::len).sum()
    }

    /// Adds the probes of another file.
    pub fn include(&mut self, other: &Self) {
        if self.probes.is_empty() {
            self.system = other.system;
        }
        self.has_pseudo_probes |= other.has_pseudo_probes;
        for (provider, probes) in &other.probes {
            let own = self.probes.entry(provider.clone()).or_default();
            for (probe, passed) in probes {
                own.entry(probe.clone()).or_default().extend(passed.iter().cloned());
            }
        }
    }

    fn add(&mut self, provider: &str, probe: &str, kind: SiteKind, passed: Passed) {
        let of_provider = self.probes.entry(provider.to_owned()).or_default();
        let of_probe = of_provider.entry(display_name(probe)).or_default();
        if kind == SiteKind::Probe {
            of_probe.insert(passed);
        }
    }
}

fn data_model(path: &Path, bytes: &[u8]) -> Result<DataModel> {
    let file = object::File::parse(bytes).map_err(FormatError::from).at(path)?;
    Ok(if file.is_64() { DataModel::Lp64 } else { DataModel::Ilp32 })
}

pub fn inspect(
    arguments: &Arguments,
    files: &Files,
    path: &Path,
    bytes: &[u8],
    outcome: &mut Outcome,
) -> Result<Contents> {
    let is_macho = FileKind::of(bytes) == FileKind::MachO;
    let system = if is_macho { System::Apple } else { System::Elf };
    let mut contents = Contents { system, ..Contents::empty() };
    let flags = ImageFlags {
        arch: outcome.arch.clone().or(arguments.arch.clone()),
        profile_dir: arguments.profile_dir.clone(),
        ..ImageFlags::default()
    };
    if is_debug_file(bytes) {
        outcome.file_type = Some(FileType::DebugFile);
        contents.has_pseudo_probes = is_macho && arguments.require_pseudo_probes && has_records(&flags.open(path)?)?;
    } else if is_linked(path, bytes)? {
        outcome.file_type = Some(FileType::Image);
        let model = data_model(path, bytes)?;
        let keeper = if is_macho { Keeper::Dof(model) } else { Keeper::Note(model) };
        inspect_image(arguments, &flags.open(path)?, keeper, &mut contents, outcome)?;
    } else {
        let is_archive = FileKind::of(bytes) == FileKind::Archive;
        outcome.file_type = Some(if is_archive { FileType::Archive } else { FileType::Object });
        for member in files.members(path, bytes)? {
            inspect_object(&member, &mut contents, outcome)?;
        }
    }
    outcome.counts.probes = contents.count_of_probes();
    Ok(contents)
}

/// In the image or beside it.
fn has_records(image: &Image) -> Result<bool> {
    let probes = image.pseudo_probes()?;
    Ok(probes.iter().len() + probes.unplaced_records() > 0)
}

fn inspect_image(
    arguments: &Arguments,
    image: &Image,
    keeper: Keeper,
    contents: &mut Contents,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut options = CheckOptions::default();
    options.allow_unused_descriptors = arguments.keep_unused_descriptors;
    options.allow_unreadable_arguments = arguments.allow_unreadable_arguments;
    let report = image.check_with(options)?;
    for site in &report.sites {
        contents.add(&site.provider, &site.probe, site.kind, Passed { types: site.arguments.to_vec(), keeper });
    }
    let verdict = report.verdict;
    contents.has_pseudo_probes = verdict.pseudo_probes > 0 || arguments.require_pseudo_probes && has_records(image)?;
    outcome.counts.sites = report.sites.len();
    outcome.counts.dof_sections = verdict.dof_sections;
    outcome.counts.pseudo_probes = verdict.pseudo_probes;
    outcome.counts.unjudged_records = verdict.unjudged_records;
    for finding in verdict.findings {
        outcome.add(finding.into());
    }
    Ok(())
}

fn inspect_object(member: &Member, contents: &mut Contents, outcome: &mut Outcome) -> Result<()> {
    let keeper = match FileKind::of(member.bytes) {
        FileKind::Bitcode => {
            outcome.counts.bitcode_objects += 1;
            return inspect_bitcode(member, contents);
        }
        FileKind::Elf => Keeper::Note(data_model(member.label.as_ref(), member.bytes)?),
        FileKind::MachO => {
            contents.system = System::Apple;
            Keeper::Symbol
        }
        _ => Keeper::Symbol,
    };
    let ObjectProbes { sites, pseudo } = ObjectProbes::of(member, &Part::default())?;
    outcome.counts.sites += sites.len();
    outcome.counts.pseudo_probes += pseudo.iter().len();
    outcome.counts.unjudged_records += pseudo.unplaced_records();
    contents.has_pseudo_probes |= pseudo.iter().len() > 0;
    for site in sites {
        let kind = if site.kind == SiteKind::Probe.name() { SiteKind::Probe } else { SiteKind::IsEnabled };
        contents.add(&site.provider, &site.probe, kind, Passed { types: site.args, keeper });
    }
    Ok(())
}

/// Its probes for Mach-O are the functions that it declares. Notes are assembly text, and are not found.
fn inspect_bitcode(member: &Member, contents: &mut Contents) -> Result<()> {
    contents.has_pseudo_probes |= Probes::of(&member.label, member.bytes)?.pseudo;
    for name in bitcode::undefined_names(member.bytes).at(member.label.as_ref())? {
        // A name that starts with the byte 1 is a symbol already. Any other still gets its underscore.
        let symbol = name.strip_prefix(b"\x01").map_or_else(|| [b"_", name].concat(), <[u8]>::to_vec);
        if let Some(Symbol::Site(site)) = Symbol::parse(&symbol).with_context(|| member.label.clone())? {
            contents.system = System::Apple;
            let passed = Passed { types: site.arguments(), keeper: Keeper::Symbol };
            contents.add(site.provider(), site.probe(), site.kind(), passed);
        }
    }
    Ok(())
}
