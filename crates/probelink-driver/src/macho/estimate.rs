//! How much room the sites of a link need, before the linker has said which of them stay.

use foldhash::HashSet;
use memchr::memmem;
use probelink::{Estimate, THUNK_SECTION};
use probelink_formats::macho::MachO;
use xxhash_rust::xxh3::Xxh3;

use super::reserve::{DIGEST_SIZE, Digest, Room};
use super::top_up::{LTO_DOF_ROOM, SPARE_ROOM};
use super::universe::Universe;
use crate::Error;
use crate::cores::Cores;
use crate::inputs::Unit;

/// Bitcode does not say how often a probe is used, let alone inlined. Without a top-up, a second link corrects these.
const LTO_BYTES_PER_PROVIDER: u64 = 1024;
const LTO_BYTES_PER_SYMBOL: u64 = 768;
const LTO_THUNK_BYTES: u64 = 128;
/// A top-up adds bytes and no sections, so these stand by for DOFs that have to be split. dyld has room for no more.
const SPARE_SECTIONS: usize = 15;
const PAGE: u64 = 16 << 10;
/// With less room for DOFs, making it hollow saves less than the copy of the image costs.
const MIN_HOLLOW_SIZE: u64 = 1 << 20;

/// What some objects need.
pub(super) struct Needs {
    pub rooms: Vec<Room>,
    pub digest: Digest,
}

/// What one object needs.
struct Measure<'a> {
    estimate: Estimate<'a>,
    digest: u128,
}

fn measure<'a>(unit: &Unit<'a>) -> Result<Measure<'a>, probelink::Error> {
    let object = &unit.contents()?.object;
    let mut estimate = Estimate::default();
    estimate.add(object);

    // The names, and which of them each site has. Unlike the whole file, that does not depend on debug information.
    let strings = MachO::parse(unit.member.bytes).map_or(&[][..], |file| file.strings());
    let place_of = |name: &[u8]| (name.as_ptr().addr().wrapping_sub(strings.as_ptr().addr()) as u32).to_le_bytes();
    let places = object.sites().iter().map(|site| [place_of(site.symbol.as_str().as_bytes()), place_of(site.function)]);
    let mut digest = Xxh3::new();
    digest.update(strings);
    digest.update(places.collect::<Vec<_>>().as_flattened().as_flattened());
    Ok(Measure { estimate, digest: digest.digest128() })
}

impl Needs {
    /// Bitcode among `units` goes into the digest, and gets no room.
    pub fn of(units: &[&Unit], universe: &Universe, cores: Cores) -> Result<Self, Error> {
        let with_sites = units.iter().copied().filter(|unit| unit.has_dtrace());
        let (bitcode, native): (Vec<&Unit>, Vec<&Unit>) = with_sites.partition(|unit| unit.is_bitcode());
        let mut estimate = Estimate::default();
        let mut digest = Xxh3::new();
        for (unit, measure) in native.iter().zip(cores.map(&native, |unit| measure(unit))) {
            // The fault of any other unit comes up again in the ledger, if the linker loads it.
            if measure.is_ok() || universe.direct.contains(unit) {
                let measure = measure?;
                estimate.merge(&measure.estimate);
                digest.update(&measure.digest.to_le_bytes());
            }
        }
        for unit in &bitcode {
            digest.update(unit.member.bytes);
        }
        let rooms = estimate.sections().iter().map(Room::from).collect();
        Ok(Self { rooms, digest: digest.digest128().to_le_bytes() })
    }
}

/// The provider of each site symbol in the string table of `bitcode`. Inline assembly has its own out of sight.
fn providers_in(bitcode: &[u8]) -> Vec<&[u8]> {
    let mut providers = Vec::new();
    for prefix in ["__dtrace_probe$", "__dtrace_isenabled$"] {
        for at in memmem::find_iter(bitcode, prefix) {
            providers.extend(bitcode[at + prefix.len()..].split(|&byte| byte == b'$').next());
        }
    }
    if providers.is_empty() {
        providers.push(b"");
    }
    providers
}

/// If they will be topped up, the rooms start as small as they can be.
pub(super) fn add_rooms_for_bitcode(rooms: &mut Vec<Room>, bitcode: &[&Unit], will_top_up: bool) {
    let uses: Vec<&[u8]> = bitcode.iter().flat_map(|unit| providers_in(unit.member.bytes)).collect();
    let providers = uses.iter().collect::<HashSet<_>>().len();
    if providers == 0 {
        return;
    }
    if !rooms.first().is_some_and(|room| room.holds_thunks) {
        rooms.insert(0, Room::for_thunks(THUNK_SECTION.into(), 0));
    }
    rooms[0].size += if will_top_up { DIGEST_SIZE } else { LTO_THUNK_BYTES };
    let guess = LTO_BYTES_PER_PROVIDER + (LTO_BYTES_PER_SYMBOL * uses.len() as u64).div_ceil(providers as u64);
    let size = if will_top_up { DIGEST_SIZE } else { guess };
    rooms.push(Room::for_dof(LTO_DOF_ROOM.into(), size));
    for index in 1..providers {
        rooms.push(Room::for_dof(format!("{LTO_DOF_ROOM}{index}"), size));
    }
    if will_top_up {
        rooms.extend((0..SPARE_SECTIONS).map(|index| Room::for_dof(format!("{SPARE_ROOM}{index}"), size)));
    }
}

/// Spares the linker from writing and hashing DOFs that are large beside the rest of the image.
///
/// The first room keeps its bytes, for the digest. The others grow to whole pages, which keeps what follows aligned.
pub(super) fn make_hollow(rooms: &mut [Room], universe: &Universe) {
    let Some(first) = rooms.iter().position(|room| !room.holds_thunks) else { return };
    let others = &mut rooms[first + 1..];
    let size: u64 = others.iter().map(|room| room.size).sum();
    let input_size: u64 = universe.units.iter().map(|unit| unit.member.bytes.len() as u64).sum();
    if size < MIN_HOLLOW_SIZE.max(input_size / 4) {
        return;
    }
    others[0].size += size.next_multiple_of(PAGE) - size;
    for room in others {
        room.is_hollow = true;
    }
}
