//! ld64.lld. It writes no-ops and no DOF, and its `--icf` already keeps different probes apart.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use probelink_formats::macho::Cpu;

use super::{Linker, Run, Session, Universe, common_flags};
use crate::macho::reserve::Timing;

const DEFAULT_HEADER_PADDING: u64 = 32;
const SIGNATURE_COMMAND_SIZE: u64 = 16;

pub(crate) struct Lld;

/// The `-headerpad` that leaves the user's padding after a signature's load command, if lld would sign the image.
///
/// The image changes after the link anyway, and lld's SHA-256 is several times slower than the processor's, so signing
/// is left until the end.
fn padding_for_signing(session: &Session, run: &Run) -> Option<u64> {
    let invocation = session.invocation;
    let is_signed = session.cpu.family == Cpu::ARM64 && invocation.platform().is_some_and(|own| own.is_macos());
    if !run.will_edit || !is_signed || invocation.has("-adhoc_codesign") || invocation.has("-no_adhoc_codesign") {
        return None;
    }
    let padding = match invocation.value("-headerpad") {
        Some(hex) => u64::from_str_radix(hex.to_str()?.trim_start_matches("0x"), 16).ok()?,
        None => DEFAULT_HEADER_PADDING,
    };
    padding.checked_add(SIGNATURE_COMMAND_SIZE)
}

impl Linker for Lld {
    fn can_wait_for_room(&self) -> bool {
        true
    }

    /// For other systems, and when asked to, lld writes the size of `__TEXT` into a signature or an encryption command.
    fn takes_hollow_room(&self, session: &Session) -> bool {
        let invocation = session.invocation;
        let is_for_macos = invocation.platform().is_some_and(|own| own.is_macos());
        is_for_macos && !invocation.has("-adhoc_codesign") && !invocation.has("-encryptable")
    }

    fn arguments(&self, session: &Session, _universe: &Universe, run: &Run) -> Vec<OsString> {
        let mut flags = common_flags(session, run);
        if let Some(padding) = padding_for_signing(session, run) {
            flags.extend(["-no_adhoc_codesign".into(), "-headerpad".into(), format!("{padding:x}").into()]);
        }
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
        let output = session.invocation.value("-final_output").map_or(&*session.invocation.output, Path::new);
        padding_for_signing(session, run).and(output.file_name()).map(OsStrExt::as_bytes)
    }
}
