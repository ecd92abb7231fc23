//! What differs between Mach-O linkers: their words and their evidence, never the verdicts.
//!
//! The defaults suit any linker that takes ld64's arguments and writes its map.

mod ld64;
mod lld;
mod signing;
mod zig;

use std::ffi::OsString;

pub(crate) use ld64::Ld64;
pub(crate) use lld::Lld;
use probelink_files::Files;
use probelink_formats::FormatError;
use probelink_formats::macho::{ImageEditor, MachO};
pub(crate) use zig::Zig;

use super::invocation::Invocation;
use super::ledger::Closed;
use super::map::{self, Map};
use super::reserve::Reservation;
use super::universe::Universe;
use super::{Run, Session, side_files};
use crate::arguments::Arguments;
use crate::job::Job;
use crate::scratch::Scratch;
use crate::{Error, Warning};

/// What a finished run of the linker shows.
pub(crate) enum Evidence<'i, 'a> {
    Complete(Closed<'i, 'a>),
    /// It has loaded probes that it was not prepared for. The universe now expects them.
    UnexpectedInputs,
}

pub(crate) trait Linker {
    fn parse(&self, arguments: &mut Arguments) -> Result<Invocation, Error> {
        Invocation::parse(arguments)
    }

    /// Compiles the sources on the command line, and adds their objects. Returns whether they all compile.
    fn compile(&self, _job: &Job, _scratch: &Scratch, _universe: &mut Universe) -> Result<bool, Error> {
        Ok(true)
    }

    /// Changes the generated object to suit the linker.
    fn extend(&self, _reservation: &mut Reservation, _session: &Session, _universe: &Universe) -> Result<(), Error> {
        Ok(())
    }

    /// Whether it reads its files in lld's order, and so waits at a [gate](super::gate).
    fn can_wait_for_room(&self) -> bool {
        false
    }

    /// Whether zero-filled sections in `__TEXT` give an image that `fill_out` can make whole.
    fn takes_hollow_room(&self, _session: &Session) -> bool {
        false
    }

    fn arguments(&self, session: &Session, universe: &Universe, run: &Run) -> Vec<OsString>;

    /// What it needs in order not to stop at the first probe.
    fn flag_to_pass_over_probes(&self) -> Option<&'static str> {
        None
    }

    /// Finds what the finished run has done with every function that has probes.
    fn account<'i, 'a>(
        &self,
        session: &Session,
        universe: &mut Universe<'i, 'a>,
        run: &Run,
        image: &MachO,
        _warnings: &mut Vec<Warning>,
    ) -> Result<Evidence<'i, 'a>, Error> {
        let _span = tracing::debug_span!("locate").entered();
        let path = session.scratch.path(side_files::MAP);
        if !path.exists() {
            return Err(Error::Mismatch(format!("{}: the linker wrote no map", session.invocation.output.display())));
        }
        let files = Files::default();
        let of_lto = run.lto.as_ref().map(|lto| lto.made(universe)).transpose()?;
        map::account(&Map::parse(files.map(&path)?)?, image, universe, of_lto.as_deref(), session.invocation.may_fold())
    }

    /// What it calls an LTO object that it does not keep.
    fn unnamed_lto_object(&self) -> &'static str {
        "/tmp/lto.o"
    }

    /// Last changes to the image.
    fn tidy(&self, _editor: &mut ImageEditor) -> Result<(), FormatError> {
        Ok(())
    }

    /// The identifier under which to sign the image, if `arguments` told the linker not to.
    fn signing_identifier<'s>(&self, _session: &'s Session, _run: &Run) -> Option<&'s [u8]> {
        None
    }
}

/// The flags that ld64 and lld both need.
fn common_flags(session: &Session, run: &Run) -> Vec<OsString> {
    let Session { invocation, scratch, .. } = session;
    let mut flags = vec!["-map".into(), scratch.path(side_files::MAP).into()];
    flags.extend(signing::flags(session, run));
    if !invocation.has("-final_output") {
        // A dylib's default install name is the path of the output.
        flags.extend(["-final_output".into(), invocation.output.clone().into()]);
    }
    if invocation.dependency_info.is_some() {
        flags.extend(["-dependency_info".into(), scratch.path(side_files::DEPENDENCY_INFO).into()]);
    }
    if let Some(lto) = run.lto.as_ref().filter(|lto| lto.is_temporary) {
        flags.extend(["-object_path_lto".into(), lto.path.clone().into()]);
    }
    // If the link has to be repeated, ThinLTO then compiles nothing.
    if run.lto.is_some() && !invocation.has("-cache_path_lto") {
        flags.extend(["-cache_path_lto".into(), scratch.path("cache").into()]);
    }
    flags
}
