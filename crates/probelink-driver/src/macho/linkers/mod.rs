//! What differs between Mach-O linkers. The defaults suit any that takes ld64's arguments and writes its map.

mod ld64;
mod lld;
mod zig;

use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) use ld64::Ld64;
pub(crate) use lld::Lld;
use probelink::{Address, Object, Site};
use probelink_files::{At, Files};
use probelink_formats::macho::{Cpu, ImageEditor, MachO};
use probelink_formats::{FileKind, FormatError};
pub(crate) use zig::Zig;

use super::invocation::Invocation;
use super::locate::{self, Located};
use super::map::Map;
use super::reserve::Reservation;
use super::{Session, side_files};
use crate::Error;
use crate::arguments::Arguments;
use crate::inputs::Inputs;
use crate::process::Runner;

pub(super) const LTO_PATH: &str = "lto";

/// Whether the image holds a site of an object, in its function at an address, as the linker leaves one.
pub(crate) type SiteCheck<'i> = Box<dyn Fn(&Object, &Site, Address) -> bool + 'i>;

pub(crate) trait Linker {
    fn parse(&self, arguments: &mut Arguments) -> Result<Invocation, Error> {
        Invocation::parse(arguments)
    }

    /// Changes the generated object to suit the linker.
    fn extend(&self, _reservation: &mut Reservation, _inputs: &Inputs, _cpu: Cpu) {}

    /// The linker's arguments.
    fn command(&self, session: &Session, inputs: &Inputs, reservation: &Reservation) -> Vec<OsString>;

    /// Finds which functions the finished link kept, and where.
    fn locate(
        &self,
        session: &Session,
        inputs: &mut Inputs,
        _reservation: &Reservation,
        _runner: &mut Runner,
    ) -> Result<Located, Error> {
        let (files, invocation) = (Files::default(), &session.invocation);
        let missing = |what| Error::Mismatch(format!("{} wrote no {what}", session.job.linker.display()));
        let image =
            MachO::parse(files.map(session.scratch.image()).map_err(|_| missing("image"))?).at(&invocation.output)?;
        let map = files
            .map(&session.scratch.path(side_files::MAP))
            .ok()
            .and_then(Map::parse)
            .ok_or_else(|| missing("readable map"))?;
        locate::by_map(&map, &image, inputs, &lto_path(session), invocation.has("-dead_strip"))
    }

    /// Whether `locate` tells which copy of a weak function won, without which pseudo probes cannot be pruned.
    fn names_winners(&self) -> bool {
        true
    }

    fn site_check<'i>(&self, image: &'i MachO, _reservation: &'i Reservation, _located: &Located) -> SiteCheck<'i> {
        Box::new(|object, site, function| locate::holds_no_op(image, object, site, function))
    }

    /// Last changes to the image.
    fn tidy(&self, _editor: &mut ImageEditor) -> Result<(), FormatError> {
        Ok(())
    }

    /// The identifier under which to sign the image, if `command` told the linker not to.
    fn signing_identifier<'s>(&self, _session: &'s Session) -> Option<&'s [u8]> {
        None
    }
}

fn lto_path(session: &Session) -> PathBuf {
    session.invocation.value("-object_path_lto").map_or_else(|| session.scratch.path(LTO_PATH), PathBuf::from)
}

fn has_bitcode_with_probes(inputs: &Inputs) -> bool {
    inputs.units.iter().any(|unit| unit.kind == FileKind::Bitcode && unit.probes().any())
}

/// The flags that ld64 and lld both need.
fn common_flags(session: &Session, inputs: &Inputs) -> Vec<OsString> {
    let (invocation, scratch) = (&session.invocation, &session.scratch);
    let mut flags = vec!["-map".into(), scratch.path(side_files::MAP).into()];
    if !invocation.has("-final_output") {
        // A dylib's default install name is the path of the output.
        flags.extend(["-final_output".into(), invocation.output.clone().into()]);
    }
    if invocation.dependency_info.is_some() {
        flags.extend(["-dependency_info".into(), scratch.path(side_files::DEPENDENCY_INFO).into()]);
    }
    if has_bitcode_with_probes(inputs) && !invocation.has("-object_path_lto") {
        flags.extend(["-object_path_lto".into(), lto_path(session).into()]);
    }
    flags
}
