//! The arm64 relocations of ordinary C. The pass has no part in this, except to say which ones to leave alone.

use anyhow::{Context, Result, bail};
use object::macho::{self, MachHeader64};
use object::read::macho::{MachHeader, Nlist, Section, Segment};
use object::{LittleEndian as LE, SymbolIndex};
use probelink::comdat::SectionIndex;
use probelink::{Address, Offset, dtrace};

use crate::image::{Globals, Memory};

/// The instruction `word` at `place`, made to refer to `target`.
fn encode(kind: macho::RelocationType, word: u32, place: Address, target: Address) -> Result<u32> {
    let low_bits = (target.0 & 0xfff) as u32;
    Ok(match kind {
        macho::ARM64_RELOC_BRANCH26 => word | (target.distance_from(place) >> 2) as u32 & 0x03ff_ffff,
        macho::ARM64_RELOC_PAGE21 | macho::ARM64_RELOC_GOT_LOAD_PAGE21 => {
            let pages = (target.0 >> 12).wrapping_sub(place.0 >> 12) as u32;
            word | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5
        }
        // Everything is in this image, so a load from the GOT becomes an `add`.
        macho::ARM64_RELOC_GOT_LOAD_PAGEOFF12 => 0x9100_0000 | low_bits << 10 | word & 0x3ff,
        macho::ARM64_RELOC_PAGEOFF12 => {
            let (is_load_or_store, is_vector) = (word & 0x3b00_0000 == 0x3900_0000, word & 0x0480_0000 == 0x0480_0000);
            let scale = if !is_load_or_store {
                0
            } else if is_vector {
                4
            } else {
                word >> 30
            };
            word | low_bits >> scale << 10
        }
        _ => bail!("relocation type {} is not supported", kind.0),
    })
}

/// Relocates what is kept of an object. `locate` gives the address of a place in it, unless that was dropped.
pub fn object(
    bytes: &[u8],
    locate: impl Fn(SectionIndex, Offset) -> Option<Address>,
    globals: &Globals,
    memory: &mut Memory,
) -> Result<()> {
    let header = MachHeader64::<LE>::parse(bytes, 0)?;
    if header.cputype(LE) != macho::CPU_TYPE_ARM64 {
        bail!("not an arm64 object");
    }
    let (mut sections, mut symbols) = (&[][..], Default::default());
    for command in header.load_commands(LE, bytes, 0)? {
        let command = command?;
        if let Some((segment, data)) = command.segment_64()? {
            sections = segment.sections(LE, data)?;
        } else if let Some(table) = command.symtab()? {
            symbols = table.symbols::<MachHeader64<LE>, _>(LE, bytes)?;
        }
    }
    for (index, section) in (0..).map(SectionIndex).zip(sections) {
        let mut next_addend = 0;
        for relocation in section.relocations(LE, bytes)?.iter().map(|entry| entry.info(LE)) {
            let addend = Offset(std::mem::take(&mut next_addend));
            if relocation.r_type == macho::ARM64_RELOC_ADDEND {
                next_addend = relocation.r_symbolnum.into();
                continue;
            }
            let Some(place) = locate(index, Offset(relocation.r_address.into())) else { continue };
            if !relocation.r_extern {
                bail!("relocations against sections are not supported");
            }
            let symbol = symbols.symbol(SymbolIndex(relocation.r_symbolnum as usize))?;
            let name = symbol.name(LE, symbols.strings())?;
            if dtrace::Symbol::is_dtrace(name) {
                continue;
            }
            let own = || {
                let number = u32::from(symbol.n_sect).checked_sub(1)?;
                locate(SectionIndex(number), Offset(symbol.n_value(LE) - sections.get(number as usize)?.addr(LE)))
            };
            let target = own().or(globals.get(name).copied());
            let target = target.with_context(|| format!("undefined symbol {}", name.escape_ascii()))? + addend;
            if relocation.r_type == macho::ARM64_RELOC_UNSIGNED {
                memory.write(place, &u64::from_le_bytes(memory.read(place)).wrapping_add(target.0).to_le_bytes());
            } else {
                let word = encode(relocation.r_type, u32::from_le_bytes(memory.read(place)), place, target)?;
                memory.write(place, &word.to_le_bytes());
            }
        }
    }
    Ok(())
}
