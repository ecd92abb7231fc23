//! Signing in the linker's place.
//!
//! The image changes after the link anyway, and the SHA-256 of lld and ld64 is several times slower than the
//! processor's. So they are told not to sign, and to leave room for the signature's load command.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use probelink_formats::macho::Cpu;

use super::{Run, Session};

const DEFAULT_HEADER_PADDING: u64 = 32;
const SIGNATURE_COMMAND_SIZE: u64 = 16;
/// With these, the user has chosen, or the linkers differ in whether they sign.
const LEFT_TO_THE_LINKER: [&str; 6] =
    ["-adhoc_codesign", "-no_adhoc_codesign", "-static", "-preload", "-kext", "-dylinker"];

pub(super) fn is_left_to_the_linker(session: &Session) -> bool {
    LEFT_TO_THE_LINKER.iter().any(|flag| session.invocation.has(flag))
}

/// The `-headerpad` that leaves the user's padding after a signature's load command, if the driver is to sign.
fn header_padding(session: &Session, run: &Run) -> Option<u64> {
    let invocation = session.invocation;
    let is_signed = session.cpu.family == Cpu::ARM64 && invocation.platform().is_some_and(|own| own.is_macos());
    if !run.will_edit || !is_signed || is_left_to_the_linker(session) {
        return None;
    }
    let padding = match invocation.value("-headerpad") {
        Some(hex) => u64::from_str_radix(hex.to_str()?.trim_start_matches("0x"), 16).ok()?,
        None => DEFAULT_HEADER_PADDING,
    };
    padding.checked_add(SIGNATURE_COMMAND_SIZE)
}

pub(super) fn flags(session: &Session, run: &Run) -> Vec<OsString> {
    match header_padding(session, run) {
        Some(padding) => vec!["-no_adhoc_codesign".into(), "-headerpad".into(), format!("{padding:x}").into()],
        None => Vec::new(),
    }
}

/// The name that the linker would sign with, if the driver is to sign: the last part of the install name, else of
/// `-final_output` if the linker `heeds_final_output`, else of the output.
pub(super) fn identifier<'s>(session: &'s Session, run: &Run, heeds_final_output: bool) -> Option<&'s [u8]> {
    header_padding(session, run)?;
    let invocation = session.invocation;
    let install_name = invocation.value("-install_name").or(invocation.value("-dylib_install_name"));
    let final_output = invocation.value("-final_output").filter(|_| heeds_final_output);
    let path = install_name.or(final_output).map_or(&*invocation.output, Path::new).as_os_str().as_bytes();
    path.rsplit(|&byte| byte == b'/').next()
}
