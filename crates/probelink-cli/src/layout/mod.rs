//! `probelink layout`

mod report;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use probelink::comdat::Rules;
use probelink::{Liveness, ObjectId, Pass, PieceId, Plan, Reader};
use probelink_files::{Files, Member};
use probelink_formats::FileKind;
use rayon::prelude::*;
use report::{Dropped, Report, SectionEntry};
use serde::Serialize;
use serde_json::{Value, json};

use crate::options::{HashConflicts, PassFlags, slices};
use crate::output::{self, Out, count, table, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// COFF, ELF or Mach-O objects in link order. Every object in an archive counts as loaded
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Print JSON, with every piece
    #[arg(long)]
    json: bool,
    /// Tell only what becomes of each copy of this symbol, and of what goes with it
    #[arg(long, value_name = "SYMBOL")]
    why: Vec<OsString>,
    /// Take this symbol for dead, as a linker that collects garbage would
    #[arg(long, value_name = "SYMBOL")]
    dead: Vec<OsString>,
    /// Use the rules of lld-link's MinGW mode
    #[arg(long)]
    mingw: bool,
    /// The slice of universal files, such as arm64
    #[arg(long)]
    arch: Option<String>,
    #[command(flatten)]
    pass: PassFlags,
}

#[derive(Serialize)]
struct Json<'r> {
    sections: Vec<SectionEntry<'r>>,
    dropped: Vec<Dropped<'r>>,
    generated: Vec<Value>,
    hash_conflicts: Vec<Value>,
}

fn open<'a>(arguments: &Arguments, files: &'a Files) -> Result<Vec<Member<'a>>> {
    let mut members = Vec::new();
    for path in &arguments.inputs {
        let [(_, bytes)] = slices(path, files.map(path)?, arguments.arch.as_deref())?[..] else {
            bail!("{}: a universal file; choose a slice with --arch", path.display());
        };
        // An archive also holds things that are no objects, such as import descriptions and Rust's metadata.
        let counts = |member: &Member| member.name.is_none() || FileKind::of(member.bytes) != FileKind::Other;
        members.extend(files.members(path, bytes)?.into_iter().filter(counts));
    }
    Ok(members)
}

fn discard_dead(pass: &Pass, names: &[OsString], liveness: &mut Liveness) -> Result<()> {
    let dead: HashSet<&[u8]> = names.iter().map(|name| name.as_encoded_bytes()).collect();
    let mut unseen: BTreeSet<&[u8]> = dead.iter().copied().collect();
    for (id, object) in (0..).map(ObjectId).zip(pass.objects()).filter(|_| !dead.is_empty()) {
        for definition in object.definitions().iter().filter(|definition| dead.contains(definition.name)) {
            unseen.remove(definition.name);
            liveness.discard(id.piece(definition.piece));
        }
    }
    unseen.first().map_or(Ok(()), |name| bail!("no input defines {}", String::from_utf8_lossy(name)))
}

fn print_json(report: &Report, plan: &Plan, chosen: Option<&BTreeSet<PieceId>>, out: &mut Out) -> Result<()> {
    let wanted = |id| chosen.is_none_or(|chosen| chosen.contains(&id));
    let conflict = |conflict: &probelink::HashConflict| {
        let copies =
            conflict.copies.iter().map(|(key, object)| json!({"hash": format!("{:#x}", key.hash), "object": object}));
        json!({"name": conflict.name, "copies": copies.collect::<Vec<_>>()})
    };
    let whole = Json {
        sections: report.sections(wanted),
        dropped: report.all().filter(|&id| wanted(id)).filter_map(|id| report.dropped(id)).collect(),
        generated: plan.generated().iter().map(|section| json!({"name": section.name, "size": section.size})).collect(),
        hash_conflicts: plan.hash_conflicts().iter().map(conflict).collect(),
    };
    Ok(output::json(out, &whole)?)
}

fn print_summary(report: &Report, plan: &Plan, out: &mut Out) -> Result<()> {
    let (sections, savings) = (report.layout.sections(), report.savings());
    let kept = sections
        .iter()
        .map(|section| (section.name.to_string(), section.pieces.len().to_string(), section.size, section.alignment));
    let generated = plan
        .generated()
        .iter()
        .map(|section| (format!("__TEXT,{}", section.name), "new".to_owned(), section.size, section.alignment()));
    let rows = kept
        .chain(generated)
        .map(|(name, pieces, size, align)| [name, pieces, size.to_string(), align.bytes().to_string()]);
    table(out, ["KEPT", "PIECES", "BYTES", "ALIGN"], rows)?;
    if !savings.is_empty() {
        writeln!(out)?;
    }
    let rows = savings.iter().map(|((name, reason), tally)| {
        [name.clone(), tally.pieces.to_string(), tally.bytes.to_string(), (*reason).to_owned()]
    });
    table(out, ["DROPPED", "PIECES", "BYTES", "REASON"], rows)?;
    let kept_bytes: u128 = sections.iter().map(|section| u128::from(section.size)).sum();
    let saved: u128 = savings.values().map(|tally| tally.bytes).sum();
    let share = 100.0 * saved as f64 / (kept_bytes + saved).max(1) as f64;
    writeln!(out, "\nkept {kept_bytes} bytes, saved {saved} ({share:.1}%)")?;
    match plan.hash_conflicts().len() {
        0 => Ok(()),
        number => Ok(writeln!(
            out,
            "{} with more than one hash; --hash-conflicts=warn names them",
            count(number, "function")
        )?),
    }
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let (files, mut options) = (Files::default(), arguments.pass.options());
    options.rules = if arguments.mingw { Rules::MinGw } else { Rules::Standard };
    let (members, reader) = (open(arguments, &files)?, Reader::new().with_rules(options.rules));
    let objects: Vec<_> = members.par_iter().map(|member| reader.read(&member.label, member.bytes)).collect();
    let objects = objects.into_iter().collect::<Result<Vec<_>, _>>()?;
    let pass = Pass::new(&objects, options)?;
    // Elsewhere a weak symbol that loses leaves its section behind.
    let is_macho = members.iter().any(|member| FileKind::of(member.bytes) == FileKind::MachO);
    let mut liveness = if is_macho { pass.resolve_weak_definitions() } else { Liveness::all(&pass) };
    discard_dead(&pass, &arguments.dead, &mut liveness)?;
    let plan = pass.plan(&liveness)?;
    plan.warnings().iter().for_each(warn);
    if arguments.pass.hash_conflicts == HashConflicts::Warn {
        plan.hash_conflicts().iter().for_each(warn);
    }

    let (report, mut chosen) = (Report::new(pass.objects(), &plan)?, BTreeSet::new());
    for symbol in &arguments.why {
        let pieces = report.concerning(symbol.as_encoded_bytes());
        ensure!(!pieces.is_empty(), "no input defines {}", symbol.display());
        chosen.extend(pieces);
    }
    match (arguments.json, chosen.is_empty()) {
        (true, everything) => print_json(&report, &plan, (!everything).then_some(&chosen), out),
        (false, true) => print_summary(&report, &plan, out),
        (false, false) => Ok(chosen.iter().try_for_each(|&id| writeln!(out, "{}", report.explain(id)))?),
    }
}
