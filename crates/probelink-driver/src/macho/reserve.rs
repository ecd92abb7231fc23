//! The generated object that makes the linker leave room for thunks and DOFs.
//!
//! Its sections are of the regular type, since ld64 refuses an input of type `S_DTRACE_DOF`. The DOF sections land back
//! to back and serve as one pool, so only their number and their total size must be enough.

use std::cell::OnceCell;

use probelink::comdat::Alignment;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{GeneratedKind, GeneratedSection};
use probelink_files::{At, put_in_place};
use probelink_formats::macho::{CODE_FLAGS, MachO, NewSection, S_ATTR_NO_DEAD_STRIP, S_ZEROFILL, generate_object_in};

use super::Session;
use super::estimate::{Needs, add_rooms_for_bitcode, make_hollow};
use super::gate::Gate;
use super::top_up::TopUp;
use super::universe::Universe;
use crate::Error;
use crate::cores::Cores;
use crate::inputs::Unit;
use crate::scratch::{remove, write_edits};

pub(super) const FILE_NAME: &str = "reservation.o";
pub(super) const DIGEST_SIZE: u64 = 16;

/// Mach-O numbers sections in one byte, and the program needs some too.
const MAX_SECTIONS: usize = 200;
/// Objects with sites that are this large take milliseconds to measure, for which the linker's start should not wait.
const MIN_LATE_SIZE: usize = 1 << 20;

/// Patched sites all look alike, so this is what makes the image's UUID depend on its probes.
pub(super) type Digest = [u8; DIGEST_SIZE as usize];

/// A reserved section.
#[derive(Debug, Clone)]
pub(crate) struct Room {
    pub name: String,
    pub size: u64,
    pub holds_thunks: bool,
    /// Whether the linker is to give it addresses, and no bytes in the file.
    pub is_hollow: bool,
    alignment: Alignment,
}

impl Room {
    pub fn for_dof(name: String, size: u64) -> Self {
        Self { name, size, holds_thunks: false, is_hollow: false, alignment: Alignment::BYTE }
    }

    pub fn for_thunks(name: String, size: u64) -> Self {
        let alignment = Alignment::from_bytes(16).unwrap_or(Alignment::BYTE);
        Self { name, size, holds_thunks: true, is_hollow: false, alignment }
    }
}

impl From<&GeneratedSection> for Room {
    fn from(section: &GeneratedSection) -> Self {
        let holds_thunks = section.kind == GeneratedKind::Thunks;
        Self { holds_thunks, alignment: section.alignment(), ..Self::for_dof(section.name.clone(), section.size) }
    }
}

/// When the sizes of the rooms are known.
pub(super) enum Timing {
    /// Before the linker starts.
    Early,
    /// While it reads the other inputs.
    Late(Gate),
    /// After LTO.
    AfterLto(TopUp),
}

pub(crate) struct Reservation {
    pub rooms: Vec<Room>,
    /// What one linker needs besides.
    pub extra: Vec<NewSection>,
    /// The attributes with which the linker sees the room for thunks.
    pub thunk_flags: u32,
    pub(super) timing: Timing,
    pub(super) digest: Digest,
    /// The load command that names the platform, or nothing.
    platform: Vec<u8>,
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
    fn without_rooms(session: &Session, universe: &Universe, timing: Timing) -> Self {
        let platform = platform_command(session, universe);
        Self {
            rooms: Vec::new(),
            extra: Vec::new(),
            thunk_flags: CODE_FLAGS,
            timing,
            digest: Digest::default(),
            platform,
        }
    }

    /// The one with which the linker starts.
    pub(super) fn prepare(session: &Session, universe: &Universe) -> Result<Self, Error> {
        let with_sites = || universe.expected.iter().filter(|unit| unit.has_dtrace());
        let is_large = with_sites().map(|unit| unit.member.bytes.len()).sum::<usize>() >= MIN_LATE_SIZE;
        if session.linker.can_wait_for_room()
            && is_large
            && universe.is_sure_of_probes()
            && !with_sites().any(Unit::is_bitcode)
            && let Some(gate) = Gate::shut(&session.scratch)
        {
            return Ok(Self::without_rooms(session, universe, Timing::Late(gate)));
        }
        Self::estimate(session, universe, Cores::All)
    }

    fn estimate(session: &Session, universe: &Universe, cores: Cores) -> Result<Self, Error> {
        let _span = tracing::debug_span!("reserve").entered();
        let Needs { mut rooms, digest } = Needs::of(universe.expected.as_slice(), universe, cores)?;
        let bitcode: Vec<&Unit> =
            universe.expected.iter().filter(|unit| unit.has_dtrace() && unit.is_bitcode()).collect();
        let has_dofs = !session.options().omit_dof;
        let can_top_up = !bitcode.is_empty() && session.linker.can_wait_for_room() && rooms.len() < MAX_SECTIONS - 1;
        let top_up = if can_top_up { TopUp::new(&session.scratch, has_dofs)? } else { None };
        add_rooms_for_bitcode(&mut rooms, &bitcode, top_up.is_some());
        rooms.retain(|room| room.holds_thunks || has_dofs);
        // Most of so many are dead, or else the second link says that they are too many.
        rooms.truncate(MAX_SECTIONS);
        if bitcode.is_empty() && session.linker.takes_hollow_room(session) {
            make_hollow(&mut rooms, universe);
        }
        let timing = top_up.map_or(Timing::Early, Timing::AfterLto);
        let mut reservation = Self { rooms, digest, ..Self::without_rooms(session, universe, timing) };
        session.linker.extend(&mut reservation, session, universe)?;
        Ok(reservation)
    }

    pub fn with_rooms(self, rooms: Vec<Room>) -> Self {
        Self { rooms, timing: Timing::Early, ..self }
    }

    pub(super) fn gate(&self) -> Option<&Gate> {
        match &self.timing {
            Timing::Early => None,
            Timing::Late(gate) | Timing::AfterLto(TopUp { gate, .. }) => Some(gate),
        }
    }

    /// Writes the object for which the linker waits at `gate`, and returns what is in it.
    pub(super) fn deliver_late(session: &Session, universe: &Universe, gate: &Gate) -> Result<Needs, Error> {
        let held = OnceCell::new();
        let is_idle = || gate.try_to_hold().is_some_and(|linker| held.set(linker).is_ok());
        let write = || {
            let reservation = Self::estimate(session, universe, Cores::BesideLinker { is_idle: &is_idle })?;
            reservation.write_object(session)?;
            Ok(Needs { rooms: reservation.rooms, digest: reservation.digest })
        };
        let written = write();
        // After an error the linker goes on with the object that has no rooms, and its image is not used.
        gate.open()?;
        written
    }

    /// Whether the linker gets no object for it.
    pub fn is_empty(&self) -> bool {
        self.rooms.is_empty() && self.extra.is_empty() && matches!(self.timing, Timing::Early)
    }

    pub fn size(&self) -> u64 {
        self.rooms.iter().map(|room| room.size).sum()
    }

    fn flags_of(&self, room: &Room) -> u32 {
        match room {
            Room { holds_thunks: true, .. } => self.thunk_flags,
            Room { is_hollow: true, .. } => S_ZEROFILL,
            _ => 0,
        }
    }

    pub(super) fn write(&self, session: &Session) -> Result<(), Error> {
        let count = self.rooms.len();
        if count > MAX_SECTIONS {
            return Err(Error::Unsupported(format!(
                "the probes need {count} sections, and the limit is {MAX_SECTIONS}"
            )));
        }
        if self.is_empty() { Ok(()) } else { self.write_object(session) }
    }

    fn write_object(&self, session: &Session) -> Result<(), Error> {
        let mut sections = self.extra.clone();
        sections.extend(self.rooms.iter().map(|room| NewSection {
            name: room.name.clone(),
            flags: S_ATTR_NO_DEAD_STRIP | self.flags_of(room),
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
        let object = generate_object_in(session.cpu, &self.platform, &sections, segment_of).at(&path)?;
        // A running linker must never see half of it.
        let unfinished = path.with_extension("new");
        let written = write_edits(&unfinished, &object).and_then(|()| put_in_place(&unfinished, &path));
        remove(&unfinished);
        Ok(written.at(&session.invocation.output)?)
    }
}
