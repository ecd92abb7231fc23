//! The generated object that makes the linker leave room for thunks and DOFs.
//!
//! Its sections are of the regular type, since ld64 refuses an input of type `S_DTRACE_DOF`. The DOF sections land back
//! to back and serve as one pool, so only their number and their total size must be enough.

use foldhash::HashSet;
use memchr::memmem;
use probelink::comdat::Alignment;
use probelink::{Estimate, GeneratedKind, GeneratedSection};
use probelink_files::At;
use probelink_formats::FileKind;
use probelink_formats::macho::{CODE_FLAGS, Cpu, MachO, NewSection, S_ATTR_NO_DEAD_STRIP, generate_object};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::Session;
use crate::Error;
use crate::inputs::{Inputs, Unit};
use crate::scratch::{remove, write_edits};

pub(super) const FILE_NAME: &str = "reservation.o";

/// Mach-O numbers sections in one byte, and the program needs some too.
const MAX_SECTIONS: usize = 200;
/// Bitcode does not say how often a probe is used, let alone inlined. These are guesses that a second link corrects.
const LTO_BYTES_PER_PROVIDER: u64 = 1024;
const LTO_BYTES_PER_SYMBOL: u64 = 768;
const LTO_THUNK_BYTES: u64 = 128;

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

pub(crate) struct Reservation {
    pub sections: Vec<Room>,
    /// What one linker needs besides.
    pub symbols: Option<NewSection>,
    /// The attributes with which the linker sees the room for thunks.
    pub thunk_flags: u32,
    /// Patched sites all look alike, so this is what makes the image's UUID depend on its probes.
    digest: [u8; 16],
    platform: Vec<u8>,
}

/// The provider of each site symbol in the string table of `bitcode`.
fn providers_in(bitcode: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = [&b"__dtrace_probe$"[..], b"__dtrace_isenabled$"]
        .into_iter()
        .flat_map(|prefix| memmem::find_iter(bitcode, prefix).map(|at| at + prefix.len()));
    starts.filter_map(|start| bitcode[start..bitcode.len().min(start + 64)].split(|&byte| byte == b'$').next())
}

/// The room that a unit needs, and a digest of its probes.
///
/// The linker waits for this, and keeping the object would double the time in page faults. So it is read again later,
/// while the linker runs.
fn measure<'a>(unit: &Unit<'a>) -> Result<(Estimate<'a>, u128), probelink::Error> {
    let (object, mut estimate, mut digest) = (unit.read()?, Estimate::default(), Xxh3::new());
    estimate.add(&object);
    let of_sites = object.sites().iter().flat_map(|site| [site.symbol.as_str().as_bytes(), site.function]);
    let of_types = object.type_symbols().iter().map(|symbol| symbol.as_str().as_bytes());
    of_sites.chain(of_types).for_each(|name| digest.update(name));
    Ok((estimate, digest.digest128()))
}

impl Reservation {
    pub fn estimate<'a>(inputs: &Inputs<'a>, cpu: Cpu, omit_dof: bool) -> Result<Self, Error> {
        let _span = tracing::debug_span!("reserve").entered();
        let fits = |unit: &&Unit| unit.probes().dtrace && unit.cpu.is_none_or(|own| own.same_family(cpu));
        let (bitcode, native): (Vec<&Unit>, Vec<&Unit>) =
            inputs.units.iter().filter(fits).partition(|unit| unit.kind == FileKind::Bitcode);
        let (mut estimate, mut digest) = (Estimate::default(), Xxh3::new());
        for (unit, measured) in native.iter().zip(native.par_iter().map(|unit| measure(unit)).collect::<Vec<_>>()) {
            let (own_estimate, own_digest) = match measured {
                Err(_) if unit.is_lazy() => continue,
                measured => measured?,
            };
            estimate.merge(&own_estimate);
            digest.update(&own_digest.to_le_bytes());
        }
        let (mut lto_providers, mut lto_bytes) = (HashSet::default(), 0);
        for unit in bitcode {
            digest.update(unit.member.bytes);
            for provider in providers_in(unit.member.bytes) {
                lto_bytes +=
                    LTO_BYTES_PER_SYMBOL + if lto_providers.insert(provider) { LTO_BYTES_PER_PROVIDER } else { 0 };
            }
        }
        let platform_of = |unit: &&Unit<'a>| MachO::parse(unit.member.bytes).ok()?.platform_command();
        let platform = native.iter().filter(|unit| !unit.is_lazy()).find_map(platform_of).unwrap_or_default();

        let mut sections: Vec<Room> = estimate.sections().iter().map(Room::from).collect();
        if !lto_providers.is_empty() {
            match sections.iter_mut().find(|room| room.holds_thunks) {
                Some(room) => room.size += LTO_THUNK_BYTES,
                None => {
                    let (name, alignment) =
                        (probelink::THUNK_SECTION.to_owned(), Alignment::from_bytes(16).unwrap_or_default());
                    sections.insert(0, Room { name, size: LTO_THUNK_BYTES, holds_thunks: true, alignment });
                }
            }
            let size = lto_bytes.div_ceil(lto_providers.len() as u64);
            let room = |index| Room {
                name: format!("__dof.lto{index}"),
                size,
                holds_thunks: false,
                alignment: Alignment::BYTE,
            };
            sections.extend((0..lto_providers.len()).map(room));
        }
        sections.retain(|room| room.holds_thunks || !omit_dof);
        // Most of so many are dead, or else the second link says that they are too many.
        sections.truncate(MAX_SECTIONS);
        Ok(Self {
            sections,
            symbols: None,
            thunk_flags: CODE_FLAGS,
            digest: digest.digest128().to_le_bytes(),
            platform: platform.to_vec(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty() && self.symbols.is_none()
    }

    pub(super) fn write(&self, session: &Session) -> Result<(), Error> {
        if self.sections.len() > MAX_SECTIONS {
            return Err(Error::Unsupported(format!(
                "the probes need {} sections, and the limit is {MAX_SECTIONS}",
                self.sections.len()
            )));
        }
        if self.is_empty() {
            return Ok(());
        }
        let section = |room: &Room| NewSection {
            name: room.name.clone(),
            flags: S_ATTR_NO_DEAD_STRIP | if room.holds_thunks { self.thunk_flags } else { 0 },
            alignment: room.alignment,
            contents: self.digest.to_vec(),
            size: room.size,
            symbols: Vec::new(),
        };
        let sections: Vec<NewSection> = self.symbols.iter().cloned().chain(self.sections.iter().map(section)).collect();
        let path = session.scratch.path(FILE_NAME);
        remove(&path);
        let object = generate_object(session.cpu, &self.platform, &sections).at(&path)?;
        Ok(write_edits(&path, &object).at(&session.invocation.output)?)
    }
}
