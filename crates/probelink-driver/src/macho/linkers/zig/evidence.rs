//! Accounts for functions in an image that has no map.
//!
//! The symbol table proposes a place for each, which its code and its branches to the right stubs must prove. Every
//! branch to a stub is then counted. Once none is left that an open piece could explain, the open pieces are not there.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use probelink::arch;
use probelink::{Address, Binding, Offset, PieceId};
use probelink_formats::macho::{Cpu, MachO, NewSection};

use crate::inputs::Unit;
use crate::macho::ledger::{Closed, Ledger, Linked, Place, SiteForm};
use crate::macho::namesakes::Judge;
use crate::{Error, Warning, WarningKind};

/// Past this, zig sends arm64 calls through islands, and a site no longer names its stub.
const BRANCH_RANGE: u64 = 128 << 20;

/// A call or jump to a stub.
struct StubBranch<'s> {
    address: Address,
    symbol: &'s [u8],
}

/// The address of each stub.
fn find_stubs<'s>(section: Option<&'s NewSection>, image: &MachO) -> Result<HashMap<&'s [u8], Address>, Error> {
    let Some(NewSection { symbols, .. }) = section else { return Ok(HashMap::default()) };
    let code_size: u64 = image.sections().iter().filter(|section| section.is_code()).map(|section| section.size).sum();
    if image.cpu().family == Cpu::ARM64 && code_size >= BRANCH_RANGE {
        return Err(Error::Unsupported(
            "with zig, the code of an arm64 image with probes must be under 128 MiB".into(),
        ));
    }
    let first = image
        .symbols()
        .find(|own| own.section().is_some() && symbols.first().is_some_and(|first| own.name() == first.name));
    let missing =
        || Error::Unsupported("zig left out the symbols that locate the probes; strip the image afterwards".into());
    let start = first.ok_or_else(missing)?.address;
    Ok(symbols.iter().map(|symbol| (&symbol.name[..], start + symbol.offset)).collect())
}

/// The pieces with probes by name. The likeliest of each name comes last: a strong one, and else the earliest.
fn candidates<'a>(ledger: &Ledger<'_, 'a>) -> HashMap<&'a [u8], Vec<PieceId>> {
    let mut ranked: HashMap<&[u8], Vec<(bool, PieceId)>> = HashMap::default();
    for (id, contents) in ledger.objects() {
        for definition in contents.object.definitions().iter().filter(|own| contents.has_probes(own.piece)) {
            ranked
                .entry(definition.name)
                .or_default()
                .push((definition.binding == Binding::Weak, id.piece(definition.piece)));
        }
    }
    let in_order = |mut pieces: Vec<(bool, PieceId)>| {
        pieces.sort_unstable();
        pieces.into_iter().rev().map(|(_, piece)| piece).collect()
    };
    ranked.into_iter().map(|(name, pieces)| (name, in_order(pieces))).collect()
}

/// Places `piece` if the image has it at `address`.
fn try_place(judge: &mut Judge, piece: PieceId, address: Address) -> Result<bool, Error> {
    let place = Place { address, size: judge.ledger.size_of(piece) };
    let is_there = judge.ledger.is_open(piece) && judge.has_its_code(piece, place)?;
    if is_there {
        judge.ledger.place(piece, place)?;
    }
    Ok(is_there)
}

fn place_by_symbols(judge: &mut Judge) -> Result<(), Error> {
    let mut candidates = candidates(judge.ledger);
    let mut symbols: Vec<_> = judge.linked.image.symbols().filter(|symbol| symbol.section().is_some()).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    'addresses: for aliases in symbols.chunk_by(|a, b| a.address == b.address) {
        for symbol in aliases {
            let Some(pieces) = candidates.get_mut(symbol.name()) else { continue };
            for index in (0..pieces.len()).rev() {
                if try_place(judge, pieces[index], symbol.address)? {
                    pieces.remove(index);
                    continue 'addresses;
                }
            }
        }
    }
    Ok(())
}

/// The branches to stubs that are no site of a placed piece.
fn unexplained_branches<'s>(
    ledger: &Ledger,
    image: &MachO,
    stubs: &HashMap<&'s [u8], Address>,
) -> Result<Vec<StubBranch<'s>>, Error> {
    let symbols: HashMap<Address, &[u8]> = stubs.iter().map(|(&symbol, &address)| (address, symbol)).collect();
    let Some(handler) = arch::for_cpu_type(image.cpu().family).filter(|_| !stubs.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut sites = HashSet::default();
    for (function, piece) in ledger.placed_pieces() {
        sites.extend(ledger.sites_of(piece).map(|site| function + site.branch.start));
    }
    let mut branches = Vec::new();
    for section in image.sections().iter().filter(|section| section.may_hold_code()) {
        let code = image.contents(section).map_err(|cause| Error::Mismatch(format!("zig's image: {cause}")))?;
        handler.find_branches(code, section.address, &mut |address, destination| {
            if let Some(symbol) = symbols.get(&destination).filter(|_| !sites.contains(&address)) {
                branches.push(StubBranch { address, symbol });
            }
        });
    }
    Ok(branches)
}

/// Finds the functions around `branches`, and returns the branches that are left.
///
/// A function with a private label has no symbol in the image. Nor has a weak one that lost, whose code zig keeps.
fn place_by_branches<'s>(judge: &mut Judge, branches: Vec<StubBranch<'s>>) -> Result<Vec<StubBranch<'s>>, Error> {
    // A function is tried at the first of its branches, which come by address.
    let mut by_first_site: HashMap<&[u8], Vec<(PieceId, Offset)>> = HashMap::default();
    for piece in judge.ledger.open_pieces() {
        if let Some(site) = judge.ledger.sites_of(piece).min_by_key(|site| site.branch.start) {
            by_first_site.entry(site.symbol.as_str().as_bytes()).or_default().push((piece, site.branch.start));
        }
    }
    let defined = judge.linked.image.symbols().filter(|symbol| symbol.section().is_some());
    let winners: HashSet<&[u8]> = defined.map(|symbol| symbol.name()).collect();
    let mut left = Vec::new();
    let mut explained_up_to = Address(0);
    for branch in branches {
        for &(piece, offset) in by_first_site.get(branch.symbol).into_iter().flatten() {
            let place =
                Place { address: Address(branch.address.0.wrapping_sub(offset.0)), size: judge.ledger.size_of(piece) };
            if place.address < explained_up_to || !judge.ledger.is_open(piece) || !judge.has_its_code(piece, place)? {
                continue;
            }
            let mut names = judge.ledger.contents(piece.object).definitions_of(piece.piece).iter();
            if names.any(|own| own.binding == Binding::Weak && winners.contains(own.name)) {
                judge.ledger.beat(piece);
            } else {
                judge.ledger.place(piece, place)?;
            }
            explained_up_to = place.address + Offset(place.size);
        }
        if branch.address >= explained_up_to {
            left.push(branch);
        }
    }
    Ok(left)
}

pub(super) fn account<'i, 'a>(
    units: Vec<&'i Unit<'a>>,
    stub_section: Option<&NewSection>,
    image: &MachO,
    output: &Path,
    warnings: &mut Vec<Warning>,
) -> Result<Closed<'i, 'a>, Error> {
    let stubs = find_stubs(stub_section, image)?;
    let linked = &Linked { image, form: SiteForm::BranchTo(stubs.clone()) };
    let mut ledger = Ledger::open(units)?;
    let judge = &mut Judge { ledger: &mut ledger, linked };
    place_by_symbols(judge)?;
    let mut branches = unexplained_branches(judge.ledger, image, &stubs)?;
    if !branches.is_empty() {
        branches = place_by_branches(judge, branches)?;
    }
    if let Some(first) = branches.first() {
        let message = format!(
            "{}: {} calls of probes cannot be traced, since they are in no object that could be read; the first is at {}",
            output.display(),
            branches.len(),
            first.address
        );
        warnings.push(Warning::new(WarningKind::Untraceable, message));
    }
    for piece in ledger.open_pieces() {
        ledger.strip(piece);
    }
    ledger.close(linked, |ledger, piece| ledger.unaccounted(piece, "zig's image does not show what became of it"))
}
