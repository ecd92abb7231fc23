//! Signing in the linker's place.
//!
//! The image changes after the link anyway, and the SHA-256 of lld and ld64 is several times slower than the
//! processor's. So they are told not to sign. They get a run path whose load command is as large as a signature's, and
//! which the signature's then replaces. That leaves the padding that any spelling of `-headerpad` asks for.

use std::path::Path;

use probelink_files::last_component;
use probelink_formats::macho::Cpu;

use crate::command::darwin::CommandLine;
use crate::linkers::interface::MachOLinker;
use crate::macho::reservation::Reservation;

pub(super) const PLACEHOLDER_RUN_PATH: &str = "/?";
pub(super) const FLAGS: [&str; 3] = ["-no_adhoc_codesign", "-rpath", PLACEHOLDER_RUN_PATH];

/// With these, the user has chosen, or the linkers differ in whether they sign.
const LEFT_TO_THE_LINKER: [&str; 6] =
    ["-adhoc_codesign", "-no_adhoc_codesign", "-static", "-preload", "-kext", "-dylinker"];

/// The name that the linker would sign with, if the driver is to sign in its place.
pub(super) fn identifier<'c>(
    linker: &dyn MachOLinker,
    line: &'c CommandLine,
    reservation: &Reservation,
) -> Option<&'c [u8]> {
    let path = Path::new(linker.signature_name(line)?);
    let is_signed = reservation.cpu.family == Cpu::ARM64 && line.platform().is_some_and(|platform| platform.is_macos());
    // Apple's linker warns of a run path in a library of the system.
    let is_of_the_system =
        path.starts_with("/usr/lib") || path.starts_with("/System") || line.has("-add_split_seg_info");
    let is_left_to_the_linker = is_of_the_system || LEFT_TO_THE_LINKER.iter().any(|flag| line.has(flag));
    if !reservation.will_edit || !is_signed || is_left_to_the_linker {
        return None;
    }
    Some(last_component(path.as_os_str().as_encoded_bytes()))
}
