//! Functions and sites in an image that has no map.

use foldhash::{HashMap, HashSet};
use probelink::{Address, Offset};
use probelink_formats::macho::{Cpu, MachO};

use crate::inputs::Inputs;
use crate::macho::linkers::SiteCheck;
use crate::macho::locate::{Found, Located};
use crate::macho::matcher::sites_by_piece;

/// Adds the functions to `located`, and returns the number of their sites.
pub(super) fn find_functions(image: &MachO, inputs: &Inputs, is_site: &SiteCheck, located: &mut Located) -> usize {
    let mut objects = Vec::new();
    for (index, unit) in inputs.units.iter().enumerate() {
        // An unreadable member has no stubs, so zig would have failed had it loaded that one.
        if let Some(object) = (unit.probes().dtrace && unit.cpu.is_some_and(|cpu| cpu.same_family(image.cpu())))
            .then(|| unit.object().ok())
            .flatten()
        {
            located.units.push(index);
            objects.push(object);
        }
    }
    let sites = sites_by_piece(&objects);
    let mut candidates: HashMap<&[u8], Vec<_>> = HashMap::default();
    for (id, object) in (0..).map(probelink::ObjectId).zip(&objects) {
        for definition in object.definitions() {
            let Some(own) = sites.get(&id.piece(definition.piece)) else { continue };
            candidates.entry(definition.name).or_default().push((id.piece(definition.piece), own));
        }
    }
    // Last come the copies with most sites, since one with only some of them fits too, and among those the earliest.
    candidates
        .values_mut()
        .for_each(|copies| copies.sort_by_key(|(piece, own)| (own.len(), std::cmp::Reverse(*piece))));

    let mut symbols: Vec<_> = image.symbols().filter(|symbol| symbol.section().is_some()).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    let mut aliases = symbols.chunk_by(|a, b| a.address == b.address).peekable();
    while let Some(names) = aliases.next() {
        let address = names[0].address;
        let room = aliases.peek().map_or(u64::MAX, |next| next[0].address.0 - address.0);
        let found = names.iter().find_map(|symbol| {
            let copies = candidates.get_mut(symbol.name())?;
            let at = copies.iter().rposition(|(piece, own)| {
                own.iter()
                    .all(|site| site.branch.start.0 < room && is_site(objects[piece.object.0 as usize], site, address))
            })?;
            Some(copies.remove(at).0)
        });
        located.found.extend(found.map(|piece| Found {
            piece,
            address,
            size: objects[piece.object.0 as usize][piece.piece].size,
        }));
    }
    located.found.iter().map(|found| sites[&found.piece].len()).sum()
}

/// The number of calls and jumps to `stubs`, whether or not a symbol names the function around them.
pub(super) fn count_branches(image: &MachO, stubs: &HashSet<Address>) -> usize {
    let (lowest, highest) = (stubs.iter().min().copied(), stubs.iter().max().copied());
    let is_stub = |target: &Address| (lowest..=highest).contains(&Some(*target)) && stubs.contains(target);
    let in_section = |start: Address, code: &[u8]| {
        let target =
            |at: usize, distance: i32| Address((start + Offset(at as u64)).0.wrapping_add_signed(distance.into()));
        if image.cpu().family == Cpu::X86_64 {
            let branch = |(at, bytes): (usize, &[u8])| match *bytes {
                [_, 0xe8 | 0xe9, a, b, c, d] | [0x0f, 0x80..=0x8f, a, b, c, d] => {
                    Some(target(at + 6, i32::from_le_bytes([a, b, c, d])))
                }
                _ => None,
            };
            return code.windows(6).enumerate().filter_map(branch).filter(is_stub).count();
        }
        let words = code.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word)).enumerate();
        let branches = words.filter(|(_, word)| word & 0x7c00_0000 == 0x1400_0000);
        branches.map(|(index, word)| target(4 * index, word << 6 >> 4)).filter(is_stub).count()
    };
    let code = image.sections().iter().filter(|section| section.is_code());
    code.map(|section| in_section(section.address, image.contents(section).unwrap_or_default())).sum()
}
