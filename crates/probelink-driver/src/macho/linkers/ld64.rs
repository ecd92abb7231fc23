//! Apple's ld64. With `-no_dtrace_dof` it writes no-ops and does not ask for libdtrace.

use std::ffi::OsString;

use foldhash::HashSet;
use probelink::{Binding, Object};

use super::{Inputs, Linker, Reservation, Session, common_flags, has_bitcode_with_probes};

pub(crate) struct Ld64;

fn has_site_in_weak_function(object: &Object) -> bool {
    let weak = object.definitions().iter().filter(|definition| definition.binding == Binding::Weak);
    let weak: HashSet<_> = weak.map(|definition| definition.piece).collect();
    object.sites().iter().any(|site| weak.contains(&site.piece))
}

impl Linker for Ld64 {
    fn command(&self, session: &Session, inputs: &Inputs, reservation: &Reservation) -> Vec<OsString> {
        let mut flags = common_flags(session, inputs);
        flags.push("-no_dtrace_dof".into());
        // ld64 merges identical weak functions without looking at which probes they name.
        let mut objects = inputs.units.iter().filter(|unit| unit.probes().dtrace).filter_map(|unit| unit.object().ok());
        let is_lld = session.invocation.words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--icf"));
        if !is_lld && (has_bitcode_with_probes(inputs) || objects.any(has_site_in_weak_function)) {
            flags.push("-no_deduplicate".into());
        }
        session.words(reservation, flags)
    }
}
