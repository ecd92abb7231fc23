//! A small linker for arm64 Mach-O programs that call no library: `mini-linker OUTPUT OBJECT...`
//!
//! The pass chooses among weak definitions, lays out the sections, and patches the probes. What is left for the linker
//! is to give addresses, apply the other relocations and write the file.

mod image;
mod relocate;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use image::Section;
use probelink::{Address, Binding, Fate, Object, ObjectId, Offset, Options, Pass, PieceId, Reader};

use crate::image::Globals;

fn globals<'a>(objects: &[Object<'a>], address_of: impl Fn(PieceId) -> Option<Address>) -> Result<Globals<'a>> {
    let mut globals = Globals::new();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        for definition in object.definitions().iter().filter(|definition| definition.binding != Binding::Local) {
            // A weak copy that lost has no address.
            let Some(address) = address_of(id.piece(definition.piece)) else { continue };
            if globals.insert(definition.name, address).is_some() {
                bail!("{}: duplicate symbol {}", object.name(), definition.name.escape_ascii());
            }
        }
    }
    Ok(globals)
}

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (output, inputs) = paths.split_first().context("usage: mini-linker OUTPUT OBJECT...")?;
    let read = |path: &PathBuf| std::fs::read(path).with_context(|| path.display().to_string());
    let files = inputs.iter().map(read).collect::<Result<Vec<_>>>()?;

    // 1. Scan. Objects are independent, so this could run in parallel.
    let scan = |(path, bytes): (&PathBuf, _)| Reader::new().read(&path.to_string_lossy(), bytes);
    let objects = inputs.iter().zip(files.iter().map(Vec::as_slice)).map(scan).collect::<Result<Vec<_>, _>>()?;

    // 2. Say what is live. This linker strips nothing but the weak copies that lose.
    let pass = Pass::new(&objects, Options::default())?;
    let plan = pass.plan(&pass.resolve_weak_definitions())?;
    plan.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    // 3. Take sizes, and give addresses.
    let layout = plan.layout()?;
    let mut sections: Vec<Section> = layout.sections().iter().map(Section::for_pieces).collect();
    let first_generated = sections.len();
    sections.extend(plan.generated().iter().map(Section::for_generated));
    let segments = image::place(&mut sections);
    let starts: Vec<Address> = sections.iter().map(|section| section.address).collect();
    let address_of = |piece| layout.place(piece).map(|place| starts[place.section.0] + place.offset);
    let globals = globals(&objects, address_of)?;

    let mut memory = image::Memory::new(&segments);
    for (id, _) in plan.fates().iter().filter(|(_, fate)| **fate == Fate::Kept) {
        memory.write(
            address_of(id).context("a kept piece has a place")?,
            objects[id.object.0 as usize][id.piece].contents,
        );
    }
    for ((id, object), bytes) in (0..).map(ObjectId).zip(&objects).zip(&files) {
        let locate = |section, offset: Offset| {
            let piece = object.piece_at(section, offset)?;
            Some(address_of(id.piece(piece))? + Offset(offset.0 - object[piece].offset.0))
        };
        relocate::object(bytes, locate, &globals, &mut memory).with_context(|| object.name().to_owned())?;
    }

    // 4. Take the patches and the contents of the new sections.
    let written = plan.finish(address_of, |index| Some(starts[first_generated + index.0]))?;
    written.patches.iter().for_each(|patch| memory.write(patch.address, &patch.code));
    written.sections.iter().zip(&starts[first_generated..]).for_each(|(bytes, &start)| memory.write(start, bytes));

    Ok(std::fs::write(output, image::finish(memory, &segments, &sections, &globals)?)?)
}
