//! ld64.lld. It writes no-ops and no DOF, and its `--icf` already keeps different probes apart.

use std::ffi::OsString;

use super::{Linker, Run, Session, Universe, common_flags, signing};
use crate::macho::reserve::Timing;

pub(crate) struct Lld;

impl Linker for Lld {
    fn can_wait_for_room(&self) -> bool {
        true
    }

    /// For other systems, and when asked to, lld writes the size of `__TEXT` into a signature or an encryption command.
    fn takes_hollow_room(&self, session: &Session) -> bool {
        let invocation = session.invocation;
        let is_for_macos = invocation.platform().is_some_and(|own| own.is_macos());
        let may_sign = signing::is_left_to_the_linker(session) && !invocation.has("-no_adhoc_codesign");
        is_for_macos && !may_sign && !invocation.has("-adhoc_codesign") && !invocation.has("-encryptable")
    }

    fn arguments(&self, session: &Session, _universe: &Universe, run: &Run) -> Vec<OsString> {
        let mut flags = common_flags(session, run);
        match &run.reservation.timing {
            Timing::Early => {}
            Timing::Late(gate) => flags.extend(["-filelist".into(), gate.path.clone().into()]),
            Timing::AfterLto(top_up) => flags.extend(top_up.flags()),
        }
        session.arguments(run, flags)
    }

    fn unnamed_lto_object(&self) -> &'static str {
        "/tmp/lto.tmp"
    }

    fn signing_identifier<'s>(&self, session: &'s Session, run: &Run) -> Option<&'s [u8]> {
        // A dylib's install name defaults to it.
        signing::identifier(session, run, session.invocation.has("-dylib"))
    }
}
