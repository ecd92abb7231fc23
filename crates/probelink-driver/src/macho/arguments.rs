//! The arguments that ld64 and lld get. Both write the no-ops themselves, and a map for evidence.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::arguments::with_output;
use crate::backend::LinkerCommand;
use crate::inputs::LinkInputs;
use crate::linker::PreliminaryRun;
use crate::macho::command_line::{CommandLine, MachOLinker};
use crate::macho::reservation::Reservation;
use crate::macho::signing;
use crate::scratch::{CACHE, DEPENDENCY_FILE, MAP, Scratch};
use crate::store::InputObject;

/// An object that cannot be read fails the link later, if it is loaded.
fn may_have_site_in_weak_function(input: &InputObject) -> bool {
    input.summary.has_dtrace
        && (input.is_bitcode() || input.macho().is_ok_and(|object| object.has_site_in_weak_function()))
}

/// The link, with its image and its evidence in `scratch`. `generated` is the object of the reservation.
pub(super) fn command<'a>(
    line: &CommandLine,
    inputs: &LinkInputs<'a>,
    reservation: &Reservation<'a>,
    generated: Option<PathBuf>,
    scratch: &Scratch,
) -> LinkerCommand {
    let mut arguments = line.words.clone();
    let mut add = |flag: &str, operand: OsString| arguments.extend([flag.into(), operand]);
    add("-map", scratch.path(MAP).into());
    if !line.has("-final_output") {
        // A dylib's default install name is the path of the output.
        add("-final_output", line.invocation.output.clone().into());
    }
    if line.dependency_info.is_some() {
        add("-dependency_info", scratch.path(DEPENDENCY_FILE).into());
    }
    let temporary_lto = reservation.lto.as_ref().filter(|lto| lto.is_temporary);
    if let Some(lto) = temporary_lto {
        add("-object_path_lto", lto.path.clone().into());
    }
    // If the link has to be repeated, ThinLTO then compiles nothing.
    if reservation.lto.is_some() && !line.has("-cache_path_lto") {
        add("-cache_path_lto", scratch.path(CACHE).into());
    }
    add("-o", scratch.image().into());
    if signing::identifier(line, reservation).is_some() {
        arguments.extend(signing::FLAGS.map(OsString::from));
    }
    if line.linker == MachOLinker::Ld64 {
        arguments.push("-no_dtrace_dof".into());
        // ld64 merges identical weak functions without looking at which probes they name. Only lld has `--icf`.
        let bitcode = inputs.all.iter().filter(|object| object.is_bitcode());
        if !line.may_fold() && reservation.expected.iter().chain(bitcode).any(may_have_site_in_weak_function) {
            arguments.push("-no_deduplicate".into());
        }
    }
    arguments.extend(generated.map(OsString::from));

    let mut command = LinkerCommand::new(arguments, line.invocation.quoting);
    if temporary_lto.is_some() || line.has("-t") {
        command.scratch_paths = Some(scratch.paths().clone());
    }
    command
}

/// lld's `--reproduce` must pack the user's link and not ours, so it gets a run of its own.
pub(super) fn reproducer_run(line: &CommandLine, scratch: &Scratch) -> Option<PreliminaryRun> {
    let arguments = with_output(line.words_with_reproducer.clone()?, scratch.image());
    Some(PreliminaryRun { command: LinkerCommand::new(arguments, line.invocation.quoting), object: None })
}
