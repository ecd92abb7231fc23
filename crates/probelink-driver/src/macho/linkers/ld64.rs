//! Apple's ld64. With `-no_dtrace_dof` it writes no-ops and does not ask for libdtrace.

use std::ffi::OsString;

use super::{Linker, Run, Session, Universe, common_flags, signing};
use crate::inputs::Unit;

pub(crate) struct Ld64;

/// A unit that cannot be read fails the link later, if it is loaded.
fn may_have_site_in_weak_function(unit: &Unit) -> bool {
    let has_one = |contents: &crate::macho::Contents| {
        contents.object.sites().iter().any(|site| contents.has_weak_name(site.piece))
    };
    unit.has_dtrace() && (unit.is_bitcode() || unit.contents().is_ok_and(has_one))
}

impl Linker for Ld64 {
    fn flag_to_pass_over_probes(&self) -> Option<&'static str> {
        Some("-no_dtrace_dof")
    }

    fn arguments(&self, session: &Session, universe: &Universe, run: &Run) -> Vec<OsString> {
        let mut flags = common_flags(session, run);
        flags.extend(self.flag_to_pass_over_probes().map(OsString::from));
        // ld64 merges identical weak functions without looking at which probes they name. Only lld has `--icf`.
        if !session.invocation.may_fold() && universe.expected.iter().any(may_have_site_in_weak_function) {
            flags.push("-no_deduplicate".into());
        }
        session.arguments(run, flags)
    }

    fn signing_identifier<'s>(&self, session: &'s Session, run: &Run) -> Option<&'s [u8]> {
        signing::identifier(session, run, true)
    }
}
