//! The symbols of an input, whether it is machine code or bitcode. Names are as a source spells them.

use probelink_formats::macho::{MachO, Symbol};
use probelink_formats::{FormatError, bitcode};

use crate::inputs::store::InputObject;

/// Whether to count what only its own object sees. In bitcode that always counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Locals {
    With,
    Without,
}

/// A symbol without the underscore that Mach-O adds.
pub(super) fn source_name(symbol: &[u8]) -> &[u8] {
    symbol.strip_prefix(b"_").unwrap_or(symbol)
}

fn from_bitcode(names: Vec<&[u8]>) -> Vec<&[u8]> {
    /// This byte comes before a symbol that the source has spelled out.
    const VERBATIM: &[u8] = &[1];
    names.into_iter().map(|name| name.strip_prefix(VERBATIM).map_or(name, source_name)).collect()
}

/// A library has none here, and nor has an object whose damage is known already.
fn from_machine_code<'a>(
    object: &InputObject<'a>,
    is_wanted: impl Fn(&Symbol) -> bool,
) -> Result<Vec<&'a [u8]>, FormatError> {
    if object.summary.cpu.is_none() {
        return Ok(Vec::new());
    }
    Ok(MachO::parse(object.member.bytes)?
        .symbols()
        .filter(is_wanted)
        .map(|symbol| source_name(symbol.name()))
        .collect())
}

pub(super) fn defined_names<'a>(object: &InputObject<'a>, locals: Locals) -> Result<Vec<&'a [u8]>, FormatError> {
    if object.is_bitcode() {
        return bitcode::defined_names(object.member.bytes).map(from_bitcode);
    }
    from_machine_code(object, |symbol| !symbol.is_undefined() && (locals == Locals::With || symbol.is_external()))
}

pub(super) fn undefined_names<'a>(object: &InputObject<'a>) -> Result<Vec<&'a [u8]>, FormatError> {
    if object.is_bitcode() {
        return bitcode::undefined_names(object.member.bytes).map(from_bitcode);
    }
    from_machine_code(object, |symbol| symbol.is_undefined())
}
