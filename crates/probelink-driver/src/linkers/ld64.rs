//! Apple's ld64, as Xcode had it up to version 14, and as cctools-port and osxcross have it.
//!
//! It makes its DOF through `/usr/lib/libdtrace.dylib`, and where that is missing it fails at the first site. Under
//! `-no_dtrace_dof` it makes only the no-ops.

use std::ffi::OsStr;

use crate::command::darwin::{CommandLine, FlagList, FlagTable};
use crate::error::Error;
use crate::linkers::darwin;
use crate::linkers::interface::{Linker, MachOHabits, MachOLinker, MachORun, Merging, Sites};
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;

pub(super) const FLAGS: &[FlagList] =
    &[FlagList { operands: 1, names: "-executable_path -image_suffix -seg_addr_table" }];

const NO_DOF: &str = "-no_dtrace_dof";

pub(super) struct Ld64;

impl Linker for Ld64 {
    fn name(&self) -> &'static str {
        "ld64"
    }

    fn version_flag(&self) -> &'static str {
        "-v"
    }

    fn has_version(&self, printed: &str) -> bool {
        // Some builds of cctools-port print only a number before the list of architectures.
        printed.contains("PROJECT:ld64-") || printed.contains("configured to support archs")
    }
}

impl MachOLinker for Ld64 {
    fn flags(&self) -> FlagTable {
        FlagTable::new(&[darwin::FLAGS, FLAGS])
    }

    fn habits(&self) -> MachOHabits {
        MachOHabits {
            sites: Sites::NoOps,
            lists_inputs: true,
            merging: Merging::Likely,
            reads_sections_after_lto: false,
            sorts_symbols: true,
            lists_replaced_as_dead: true,
        }
    }

    fn flag_to_pass_over_sites(&self) -> Option<&'static str> {
        Some(NO_DOF)
    }

    fn commands(&self, line: &CommandLine, run: MachORun, scratch: &Scratch) -> Result<Vec<LinkerCommand>, Error> {
        let mut command = darwin::command(line, run, scratch);
        command.arguments.push(NO_DOF.into());
        Ok(vec![command])
    }

    fn signature_name<'l>(&self, line: &'l CommandLine) -> Option<&'l OsStr> {
        darwin::install_name(line).or(line.value("-final_output")).or(Some(line.invocation.output.as_os_str()))
    }
}
