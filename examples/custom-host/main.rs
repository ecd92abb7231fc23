//! A host with its own object format and its own instruction set: `custom-host FILE`
//!
//! An object is text, with one function on each line: its name, and then instructions, each a word in hex or
//! `call:SYMBOL` or `jump:SYMBOL`. Only functions whose names start with `_` are live.

mod riscv;

use anyhow::{Context, Result, bail};
use probelink::arch::Relocation;
use probelink::comdat::{Piece, Section};
use probelink::dtrace::Symbol;
use probelink::dtrace::dof::Dof;
use probelink::{Address, Liveness, Object, ObjectId, Offset, Options, Pass, SiteKind};
use riscv::{CALL, JUMP, R_RISCV_JAL, RiscV};

const CODE: Address = Address(0x1000);

struct Function<'t> {
    name: &'t str,
    code: Vec<u8>,
    branches: Vec<(Offset, &'t str)>,
}

fn parse(line: &str) -> Result<Function<'_>> {
    let mut words = line.split_whitespace();
    let mut function =
        Function { name: words.next().context("an empty line")?, code: Vec::new(), branches: Vec::new() };
    for word in words {
        let (instruction, target) = match word.split_once(':') {
            Some(("call", symbol)) => (CALL, Some(symbol)),
            Some(("jump", symbol)) => (JUMP, Some(symbol)),
            _ => (u32::from_str_radix(word, 16).with_context(|| format!("`{word}` is no instruction"))?, None),
        };
        function.branches.extend(target.map(|symbol| (Offset(function.code.len() as u64), symbol)));
        function.code.extend(instruction.to_le_bytes());
    }
    Ok(function)
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: custom-host FILE")?;
    let text = std::fs::read_to_string(&path)?;
    let functions = text.lines().map(parse).collect::<Result<Vec<_>>>()?;

    // Hand in sections and sites, with no parser of probelink's.
    let mut object = Object::new(path, Some(&RiscV));
    let (section, mut live) = (object.add_section(Section::new(b".text")), Vec::new());
    for function in &functions {
        let piece = object.add_piece(Piece::new(section, &function.code));
        live.extend(function.name.starts_with('_').then_some(ObjectId(0).piece(piece)));
        for &(offset, target) in &function.branches {
            let Some(Symbol::Site(site)) = Symbol::parse(target.as_bytes())? else { bail!("{target} is no probe") };
            object.add_site(site, piece, function.name.as_bytes(), Relocation::branch(offset, R_RISCV_JAL))?;
        }
    }
    let pass = Pass::new([&object], Options::default())?;
    let mut liveness = Liveness::none(&pass);
    live.into_iter().for_each(|piece| liveness.keep(piece));
    let plan = pass.plan(&liveness)?;

    // Each new section gets a page of its own.
    let (layout, generated) = (plan.layout()?, plan.generated().to_vec());
    let start_of = |index: usize| CODE + Offset(0x1000 * (index as u64 + 1));
    let written = plan.finish(|piece| Some(CODE + layout.place(piece)?.offset), |index| Some(start_of(index.0)))?;
    written.patches.iter().for_each(|patch| println!("{}: {}", patch.address, patch.code));
    for (index, bytes) in
        written.sections.iter().enumerate().filter(|entry| generated[entry.0].name.starts_with("__dof"))
    {
        for record in Dof::parse(bytes)?.providers.iter().flat_map(|provider| &provider.records) {
            let distances = [SiteKind::Probe, SiteKind::IsEnabled].into_iter().flat_map(|kind| record.sites(kind));
            for address in distances.map(|distance| start_of(index).0.wrapping_add_signed(distance.0.into())) {
                println!("{} in {} is at {address:#x}", record.probe.escape_ascii(), record.function.escape_ascii());
            }
        }
    }
    Ok(())
}
