//! The generated object that makes the linker leave room for thunks and DOFs.
//!
//! Its sections are of the regular type, since ld64 refuses an input of type `S_DTRACE_DOF`. The DOF sections land back
//! to back and serve as one pool, so only their number and their total size must be enough.

use foldhash::HashSet;
use memchr::memmem;
use probelink::comdat::Alignment;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{Estimate, GeneratedKind, GeneratedSection, Reader};
use probelink_files::At;
use probelink_formats::macho::{CODE_FLAGS, MachO, NewSection, S_ATTR_NO_DEAD_STRIP, generate_object_in};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::Session;
use super::universe::Universe;
use crate::Error;
use crate::inputs::Unit;
use crate::scratch::{remove, write_edits};

pub(super) const FILE_NAME: &str = "reservation.o";

/// Mach-O numbers sections in one byte, and the program needs some too.
const MAX_SECTIONS: usize = 200;
/// Bitcode does not say how often a probe is used, let alone inlined. These are guesses that a second link corrects.
const LTO_BYTES_PER_PROVIDER: u64 = 1024;
const LTO_BYTES_PER_SYMBOL: u64 = 768;
const LTO_THUNK_BYTES: u64 = 128;

/// A reserved section.
#[derive(Debug, Clone)]
pub(crate) struct Room {
    pub name: String,
    pub size: u64,
    pub holds_thunks: bool,
    alignment: Alignment,
}

impl From<&GeneratedSection> for Room {
    fn from(section: &GeneratedSection) -> Self {
        let holds_thunks = section.kind == GeneratedKind::Thunks;
        Self { name: section.name.clone(), size: section.size, holds_thunks, alignment: section.alignment() }
    }
}

#[derive(Clone)]
pub(crate) struct Reservation {
    pub rooms: Vec<Room>,
    /// What one linker needs besides.
    pub extra: Vec<NewSection>,
    /// The attributes with which the linker sees the room for thunks.
    pub thunk_flags: u32,
    /// Patched sites all look alike, so this is what makes the image's UUID depend on its probes.
    digest: [u8; 16],
    /// The load command that names the platform, or nothing.
    platform: Vec<u8>,
}

/// The room that a unit needs, and a digest of its probes.
struct Measure<'a> {
    estimate: Estimate<'a>,
    digest: u128,
}

/// The linker waits for this, and keeping the object would double the time in page faults. So it is read again later,
/// while the linker runs.
fn measure<'a>(unit: &Unit<'a>) -> Result<Measure<'a>, probelink::Error> {
    let object = Reader::new().read(unit.label(), unit.member.bytes)?;
    let mut estimate = Estimate::default();
    estimate.add(&object);
    let mut digest = Xxh3::new();
    for site in object.sites() {
        digest.update(site.symbol.as_str().as_bytes());
        digest.update(site.function);
    }
    for symbol in object.type_symbols() {
        digest.update(symbol.as_str().as_bytes());
    }
    Ok(Measure { estimate, digest: digest.digest128() })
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

fn add_rooms_for_bitcode(rooms: &mut Vec<Room>, bitcode: &[&Unit]) {
    let uses: Vec<&[u8]> = bitcode.iter().flat_map(|unit| providers_in(unit.member.bytes)).collect();
    let providers = uses.iter().collect::<HashSet<_>>().len();
    if providers == 0 {
        return;
    }
    if !rooms.first().is_some_and(|room| room.holds_thunks) {
        let alignment = Alignment::from_bytes(16).unwrap_or(Alignment::BYTE);
        rooms.insert(0, Room { name: probelink::THUNK_SECTION.to_owned(), size: 0, holds_thunks: true, alignment });
    }
    rooms[0].size += LTO_THUNK_BYTES;
    let size = LTO_BYTES_PER_PROVIDER + (LTO_BYTES_PER_SYMBOL * uses.len() as u64).div_ceil(providers as u64);
    for index in 0..providers {
        rooms.push(Room { name: format!("__dof.lto{index}"), size, holds_thunks: false, alignment: Alignment::BYTE });
    }
}

/// The link's own platform, of which no linker warns. If its arguments have none, it goes by its objects.
fn platform_command(session: &Session, universe: &Universe) -> Vec<u8> {
    let of_object = |unit: &Unit| Some(MachO::parse(unit.member.bytes).ok()?.platform_command()?.to_vec());
    let of_objects = || universe.direct.iter().chain(universe.expected.iter()).find_map(of_object);
    match session.invocation.platform() {
        Some(platform) => platform.load_command(),
        None => of_objects().into_iter().flatten().collect(),
    }
}

impl Reservation {
    pub(super) fn estimate(session: &Session, universe: &Universe) -> Result<Self, Error> {
        let _span = tracing::debug_span!("reserve").entered();
        let with_sites = universe.expected.iter().filter(|unit| unit.has_dtrace());
        let (bitcode, native): (Vec<&Unit>, Vec<&Unit>) = with_sites.partition(|unit| unit.is_bitcode());
        let measures: Vec<_> = native.par_iter().map(|unit| measure(unit)).collect();
        let mut estimate = Estimate::default();
        let mut digest = Xxh3::new();
        for (unit, measure) in native.iter().zip(measures) {
            // The fault of a member comes up again if the linker loads it.
            if measure.is_ok() || universe.direct.contains(unit) {
                let measure = measure?;
                estimate.merge(&measure.estimate);
                digest.update(&measure.digest.to_le_bytes());
            }
        }
        for unit in &bitcode {
            digest.update(unit.member.bytes);
        }
        let mut rooms: Vec<Room> = estimate.sections().iter().map(Room::from).collect();
        add_rooms_for_bitcode(&mut rooms, &bitcode);
        rooms.retain(|room| room.holds_thunks || !session.options().omit_dof);
        // Most of so many are dead, or else the second link says that they are too many.
        rooms.truncate(MAX_SECTIONS);
        let digest = digest.digest128().to_le_bytes();
        let platform = platform_command(session, universe);
        let mut reservation = Self { rooms, extra: Vec::new(), thunk_flags: CODE_FLAGS, digest, platform };
        session.linker.extend(&mut reservation, session, universe)?;
        Ok(reservation)
    }

    pub fn with_rooms(&self, rooms: Vec<Room>) -> Self {
        Self { rooms, ..self.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.rooms.is_empty() && self.extra.is_empty()
    }

    pub fn size(&self) -> u64 {
        self.rooms.iter().map(|room| room.size).sum()
    }

    pub(super) fn write(&self, session: &Session) -> Result<(), Error> {
        let count = self.rooms.len();
        if count > MAX_SECTIONS {
            return Err(Error::Unsupported(format!(
                "the probes need {count} sections, and the limit is {MAX_SECTIONS}"
            )));
        }
        if self.is_empty() {
            return Ok(());
        }
        let mut sections = self.extra.clone();
        sections.extend(self.rooms.iter().map(|room| NewSection {
            name: room.name.clone(),
            flags: S_ATTR_NO_DEAD_STRIP | if room.holds_thunks { self.thunk_flags } else { 0 },
            alignment: room.alignment,
            contents: self.digest.to_vec(),
            size: room.size,
            symbols: Vec::new(),
        }));
        let segment_of = |section: &NewSection| match &*section.name {
            MACHO_RECORDS | MACHO_DESCRIPTORS => MACHO_SEGMENT,
            _ => "__TEXT",
        };
        let path = session.scratch.path(FILE_NAME);
        remove(&path);
        let object = generate_object_in(session.cpu, &self.platform, &sections, segment_of).at(&path)?;
        Ok(write_edits(&path, &object).at(&session.invocation.output)?)
    }
}
