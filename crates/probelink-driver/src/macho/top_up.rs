//! Room for the sites of bitcode, sized after LTO has compiled them and before the linker lays out the image.
//!
//! lld reads the files of `-sectcreate` only after LTO, and appends each to the section that it names. The first of
//! ours is a [gate](super::gate), at which lld waits while the driver measures LTO's objects and gives the other files
//! their sizes. So code is generated once, however often a site was inlined.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use probelink::THUNK_SECTION;
use probelink_files::At;

use super::gate::Gate;
use super::reserve::Room;
use crate::Error;
use crate::host::Running;
use crate::scratch::Scratch;

/// The first room for the DOFs of bitcode, which is the one that grows.
pub(super) const LTO_DOF_ROOM: &str = "__dof.lto";
/// What the names of the rooms start with that only lend their headers.
pub(super) const SPARE_ROOM: &str = "__dof.spare";

pub(super) struct TopUp {
    pub gate: Gate,
    for_thunks: PathBuf,
    for_dofs: Option<PathBuf>,
}

fn write_zeros(path: &Path, size: u64) -> Result<(), Error> {
    Ok(File::create(path).and_then(|file| file.set_len(size)).at(path)?)
}

impl TopUp {
    /// None where there can be no gate, and the room has to be guessed.
    pub fn new(scratch: &Scratch, has_dofs: bool) -> Result<Option<Self>, Error> {
        let Some(gate) = Gate::shut(scratch) else { return Ok(None) };
        let top_up =
            Self { gate, for_thunks: scratch.path("thunks"), for_dofs: has_dofs.then(|| scratch.path("dofs")) };
        top_up.provide(&mut [], &[])?;
        Ok(Some(top_up))
    }

    pub fn flags(&self) -> Vec<OsString> {
        let mut flags = Vec::new();
        let mut append = |section: &str, file: &Path| {
            flags.extend(["-sectcreate".into(), "__TEXT".into(), section.into(), file.into()]);
        };
        append(THUNK_SECTION, &self.gate.path);
        append(THUNK_SECTION, &self.for_thunks);
        if let Some(file) = &self.for_dofs {
            append(LTO_DOF_ROOM, file);
        }
        flags
    }

    /// Sizes the files so that `rooms` add up to what is `needed`, and notes that in them.
    fn provide(&self, rooms: &mut [Room], needed: &[Room]) -> Result<(), Error> {
        let total = |rooms: &[Room], of_thunks: bool| -> u64 {
            rooms.iter().filter(|room| room.holds_thunks == of_thunks).map(|room| room.size).sum()
        };
        for (name, file) in [(THUNK_SECTION, Some(&self.for_thunks)), (LTO_DOF_ROOM, self.for_dofs.as_ref())] {
            let of_thunks = name == THUNK_SECTION;
            let lacking = total(needed, of_thunks).saturating_sub(total(rooms, of_thunks));
            if let Some(file) = file {
                write_zeros(file, lacking)?;
            }
            if let Some(room) = rooms.iter_mut().find(|room| room.name == name) {
                room.size += lacking;
            }
        }
        Ok(())
    }

    /// Waits for LTO to finish, and grows `rooms` to what `measure` then asks for.
    pub fn serve(
        &self,
        linker: &mut Running,
        rooms: &mut [Room],
        measure: impl FnOnce() -> Result<Vec<Room>, Error>,
    ) -> Result<(), Error> {
        let Some(_held) = self.gate.hold(linker) else { return self.gate.open() };
        let _span = tracing::debug_span!("top_up").entered();
        self.gate.open()?;
        self.provide(rooms, &measure()?)
    }
}
