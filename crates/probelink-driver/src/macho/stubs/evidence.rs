//! Accounts for functions in an image that has no map.
//!
//! The symbol table proposes a place for each, which its code and its branches to the right stubs must prove. Every
//! branch to a stub is then counted. A piece is taken for stripped only if nothing is left that could be its own.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use probelink::{Address, Binding, Offset, PieceId, arch};
use probelink_files::{At, Files};
use probelink_formats::macho::{Cpu, MachO, NewSection};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Error;
use crate::format::Linked;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{ClosedLedger, Place, State};
use crate::macho::accounts::{Accounts, LinkedCode, SiteForm};
use crate::macho::object::is_private_label;
use crate::macho::reservation::Reservation;
use crate::macho::stubs::sections::{STUB_SECTION, objects_with_probes};
use crate::macho::symbols::{Locals, defined_names, source_name};
use crate::warning::{Warning, WarningKind};

/// Past this, a linker sends arm64 calls through islands, and a site no longer names its stub.
const BRANCH_RANGE: u64 = 128 << 20;

/// A call or jump to a stub.
struct StubBranch<'s> {
    address: Address,
    symbol: &'s [u8],
}

/// The address of each stub.
fn find_stubs<'s>(
    linker: &str,
    section: Option<&'s NewSection>,
    image: &MachO,
) -> Result<HashMap<&'s [u8], Address>, Error> {
    let Some(NewSection { symbols, .. }) = section else { return Ok(HashMap::default()) };
    let code_size: u64 = image.sections().iter().filter(|section| section.is_code()).map(|section| section.size).sum();
    if image.cpu().family == Cpu::ARM64 && code_size >= BRANCH_RANGE {
        let reason = format!("with {linker}, the code of an arm64 image with probes must be under 128 MiB");
        return Err(Error::Unsupported(reason));
    }
    let first = image
        .symbols()
        .find(|symbol| symbol.section().is_some() && symbols.first().is_some_and(|first| symbol.name() == first.name));
    let missing = || {
        Error::Unsupported(format!("{linker} left out the symbols that locate the probes; strip the image afterwards"))
    };
    let start = first.ok_or_else(missing)?.address;
    Ok(symbols.iter().map(|symbol| (&symbol.name[..], start + symbol.offset)).collect())
}

/// The pieces with probes by name. The likeliest of each name comes last: a strong one, and else the earliest.
fn candidates<'a>(accounts: &Accounts<'a>) -> HashMap<&'a [u8], Vec<PieceId>> {
    let mut ranked: HashMap<&[u8], Vec<(bool, PieceId)>> = HashMap::default();
    for (id, indexed) in accounts.objects() {
        for definition in indexed.object.definitions().iter().filter(|definition| indexed.has_probes(definition.piece))
        {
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
fn try_place(accounts: &mut Accounts, code: &LinkedCode, piece: PieceId, address: Address) -> Result<bool, Error> {
    let place = Place { address, size: accounts.size_of(piece) };
    let is_there = accounts.ledger.is_open(piece) && accounts.has_its_code(piece, place, code)?;
    if is_there {
        accounts.place(piece, place)?;
    }
    Ok(is_there)
}

fn place_by_symbols(accounts: &mut Accounts, code: &LinkedCode) -> Result<(), Error> {
    let mut candidates = candidates(accounts);
    let mut symbols: Vec<_> = code.image.symbols().filter(|symbol| symbol.section().is_some()).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    'addresses: for aliases in symbols.chunk_by(|a, b| a.address == b.address) {
        for symbol in aliases {
            let Some(pieces) = candidates.get_mut(symbol.name()) else { continue };
            for index in (0..pieces.len()).rev() {
                if try_place(accounts, code, pieces[index], symbol.address)? {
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
    accounts: &Accounts,
    image: &MachO,
    stubs: &HashMap<&'s [u8], Address>,
) -> Result<Vec<StubBranch<'s>>, Error> {
    let symbols: HashMap<Address, &[u8]> = stubs.iter().map(|(&symbol, &address)| (address, symbol)).collect();
    let Some(handler) = arch::for_cpu_type(image.cpu().family).filter(|_| !stubs.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut sites = HashSet::default();
    for (place, piece) in accounts.ledger.placed_pieces() {
        sites.extend(accounts.sites_of(piece).map(|site| place.address + site.branch.start));
    }
    let mut branches = Vec::new();
    for section in image.sections().iter().filter(|section| section.may_hold_code()) {
        let code = image.contents(section).map_err(|cause| Error::Mismatch(format!("the linker's image: {cause}")))?;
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
/// A function with a private label has no symbol in the image. Nor has a weak one that is overridden, whose code stays.
fn place_by_branches<'s>(
    accounts: &mut Accounts,
    code: &LinkedCode,
    branches: Vec<StubBranch<'s>>,
) -> Result<Vec<StubBranch<'s>>, Error> {
    // A function is tried at the first of its branches, which come by address.
    let mut by_first_site: HashMap<&[u8], Vec<(PieceId, Offset)>> = HashMap::default();
    for piece in accounts.ledger.open_pieces() {
        if let Some(site) = accounts.sites_of(piece).min_by_key(|site| site.branch.start) {
            by_first_site.entry(site.symbol.as_str().as_bytes()).or_default().push((piece, site.branch.start));
        }
    }
    let defined = code.image.symbols().filter(|symbol| symbol.section().is_some());
    let prevailing: HashSet<&[u8]> = defined.map(|symbol| symbol.name()).collect();
    let mut left = Vec::new();
    let mut explained_up_to = Address(0);
    for branch in branches {
        for &(piece, offset) in by_first_site.get(branch.symbol).into_iter().flatten() {
            let place =
                Place { address: Address(branch.address.0.wrapping_sub(offset.0)), size: accounts.size_of(piece) };
            if place.address < explained_up_to
                || !accounts.ledger.is_open(piece)
                || !accounts.has_its_code(piece, place, code)?
            {
                continue;
            }
            let mut names = accounts.object(piece.object).definitions_of(piece.piece).iter();
            if names.any(|definition| definition.binding == Binding::Weak && prevailing.contains(definition.name)) {
                accounts.ledger.enter_if_open(piece, State::Overridden);
            } else {
                accounts.place(piece, place)?;
            }
            explained_up_to = place.address + Offset(place.size);
        }
        if branch.address >= explained_up_to {
            left.push(branch);
        }
    }
    Ok(left)
}

/// Enters what the image shows of the pieces that were not found in it.
///
/// A piece with sites is gone if no branch is left that could be its own. One with only pseudo probes is gone if no
/// symbol could be its own. Any other stays open.
fn strip_absent(
    accounts: &mut Accounts,
    image: &MachO,
    branches: &[StubBranch],
    inputs: &LinkInputs,
) -> Result<(), Error> {
    let called: HashSet<&[u8]> = branches.iter().map(|branch| branch.symbol).collect();
    let placed: HashSet<Address> = accounts.ledger.placed_pieces().map(|(place, _)| place.address).collect();
    let defined = image.symbols().filter(|symbol| symbol.section().is_some());
    let unexplained: HashSet<&[u8]> =
        defined.filter(|symbol| !placed.contains(&symbol.address)).map(|symbol| symbol.name()).collect();
    let mut of_other_objects = None;
    for piece in accounts.ledger.open_pieces().collect::<Vec<_>>() {
        let indexed = accounts.object(piece.object);
        let name = accounts.name_of(piece);
        let state = if accounts.sites_of(piece).len() > 0 {
            // With unscanned inputs, the warning about their calls stands for this piece too.
            let may_be_there = accounts.sites_of(piece).any(|site| called.contains(site.symbol.as_str().as_bytes()));
            if may_be_there && !inputs.has_unscanned_inputs { State::Open } else { State::Stripped }
        } else if is_private_label(name) {
            let message = format!(
                "{}: the linker gives {} no symbol, so its pseudo probes are lost",
                indexed.object.name(),
                name.escape_ascii()
            );
            accounts.ledger.warnings.push(Warning::new(WarningKind::Unproven, message));
            State::Unproven { is_in_image: false }
        } else if !unexplained.contains(name) {
            State::Stripped
        } else if indexed.has_weak_name(piece.piece) {
            State::Overridden
        } else {
            if of_other_objects.is_none() {
                of_other_objects = Some(names_without_probes(inputs)?);
            }
            let is_of_another = of_other_objects.as_ref().is_some_and(|names| names.contains(source_name(name)));
            if is_of_another { State::Stripped } else { State::Open }
        };
        accounts.ledger.enter(piece, state);
    }
    Ok(())
}

/// What the objects without probes define.
fn names_without_probes<'a>(inputs: &LinkInputs<'a>) -> Result<HashSet<&'a [u8]>, Error> {
    let mut names = HashSet::default();
    for object in inputs.all.iter().filter(|object| !object.has_probes() && !object.is_bitcode()) {
        names.extend(defined_names(object, Locals::With).at(object.label().as_ref())?);
    }
    Ok(names)
}

/// The addresses in one image hold for another if the two have the same code in the same places.
fn have_same_code(first: &MachO, second: &MachO) -> bool {
    let code = |image: &MachO| {
        let sections = image.sections().iter().filter(|section| section.may_hold_code());
        Vec::from_iter(sections.map(|section| (section.address, image.contents(section).map(xxh3_128))))
    };
    code(first) == code(second)
}

/// `linker` is its name, for messages.
pub(crate) fn account<'r, 'a>(
    linker: &str,
    output: &Path,
    linked: &Linked<'r, 'a>,
    reservation: &Reservation,
) -> Result<ClosedLedger<'r>, Error> {
    let files = Files::default();
    let mut image = MachO::parse(linked.image).at(output)?;
    let path = linked.scratch.image_with_symbols();
    if path.exists() {
        let with_symbols = MachO::parse(files.map(&path)?).at(output)?;
        if !have_same_code(&image, &with_symbols) {
            return Err(Error::Mismatch(format!(
                "{}: {linker} moves its code when it hides symbols",
                output.display()
            )));
        }
        image = with_symbols;
    }
    let stubs =
        find_stubs(linker, reservation.extra_sections.iter().find(|section| section.name == STUB_SECTION), &image)?;
    let code = &LinkedCode { image: &image, form: SiteForm::BranchTo(stubs.clone()) };
    let mut accounts = Accounts::open(&objects_with_probes(linked.inputs))?;
    place_by_symbols(&mut accounts, code)?;
    let mut branches = unexplained_branches(&accounts, &image, &stubs)?;
    if !branches.is_empty() {
        branches = place_by_branches(&mut accounts, code, branches)?;
    }
    if let Some(first) = branches.first() {
        let message = format!(
            "{}: {} calls of probes cannot be traced, since they are in no object that could be read; the first is at {}",
            output.display(),
            branches.len(),
            first.address
        );
        accounts.ledger.warnings.push(Warning::new(WarningKind::Untraceable, message));
    }
    strip_absent(&mut accounts, &image, &branches, linked.inputs)?;
    accounts.close(code, |accounts, piece| {
        accounts.unaccounted(piece, format!("{linker}'s image does not show what became of it"))
    })
}
