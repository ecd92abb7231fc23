//! The closed linker of Xcode 15 and later, known as ld-prime.
//!
//! It runs only on a Mac, so all of this was read, in the source of a linker that imitates it. Under `-no_dtrace_dof`
//! it leaves a site as a call of address 0, which fails the link. So it gets the link that Mac users run every day, with
//! a map, and makes the no-ops and the DOF itself. The driver then [compares that DOF](crate::macho::linkers_dof) with
//! the objects, and replaces it only if it is wrong.
//!
//! What it makes of a site that is a jump is not known, so the driver writes over whatever is there. It is said not to
//! merge functions that have sites, and its map would show if it did.
//!
//! For old architectures, and under `-ld_classic`, it hands the link to ld64. On a Mac the same way suits that one too.

use crate::command::arguments::Arguments;
use crate::command::darwin::{CommandLine, FlagList, FlagTable};
use crate::error::Error;
use crate::linkers::interface::{Linker, MachOHabits, MachOLinker, MachORun, Merging, Sites};
use crate::linkers::{darwin, ld64};
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;

const FLAGS: &[FlagList] = &[FlagList {
    operands: 1,
    names: "-sdk_imports -sdk_imports_api_list -trace_file -trace_file_shared_cache -trace_symbol_layout_file \
        -trace_symbols_file",
}];

pub(super) struct LdPrime;

impl Linker for LdPrime {
    fn name(&self) -> &'static str {
        "Apple's linker"
    }

    fn version_flag(&self) -> &'static str {
        "-v"
    }

    fn has_version(&self, printed: &str) -> bool {
        // In Xcode 15 it was part of dyld's project.
        printed.contains("PROJECT:ld-") || printed.contains("PROJECT:dyld-")
    }
}

impl MachOLinker for LdPrime {
    fn flags(&self) -> FlagTable {
        FlagTable::new(&[darwin::FLAGS, ld64::FLAGS, FLAGS])
    }

    /// It writes to the real output, since too little is known of what it derives from that path.
    fn parse(&self, arguments: Arguments) -> Result<CommandLine, Error> {
        let mut line = CommandLine::parse(arguments, &self.flags())?;
        line.invocation.needs_real_output = true;
        Ok(line)
    }

    fn habits(&self) -> MachOHabits {
        MachOHabits {
            sites: Sites::NoOpsAndDof,
            lists_inputs: true,
            merging: Merging::Unlikely,
            reads_sections_after_lto: false,
            sorts_symbols: true,
            lists_replaced_as_dead: true,
        }
    }

    fn commands(&self, line: &CommandLine, run: MachORun, scratch: &Scratch) -> Result<Vec<LinkerCommand>, Error> {
        Ok(vec![darwin::command(line, run, scratch)])
    }
}
