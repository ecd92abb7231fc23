//! A linker that is none of the others.
//!
//! It gets the user's command and nothing more, since any flag of ours could break it. Its image is the only evidence.

use std::ffi::OsString;

use crate::command::arguments::{Arguments, Quoting, ResponseFiles};
use crate::command::darwin::{self, FlagTable};
use crate::command::elf_or_pe::CommandLine;
use crate::command::gnu_options::Reader;
use crate::command::windows::Environment;
use crate::command::{gnu, windows};
use crate::error::Error;
use crate::linkers::interface::{
    ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MachOHabits, MachOLinker, MachORun, MapSource, Merging, Sites,
    Surroundings,
};
use crate::linkers::ld64::Ld64;
use crate::linkers::{gnu_ld, lld};
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;
use crate::sections::map::Map;

/// By the syntax of its arguments.
#[derive(PartialEq, Eq)]
pub(super) enum Unknown {
    LikeGnuLd,
    LikeLinkExe,
    LikeLd64,
}

impl Linker for Unknown {
    fn name(&self) -> &'static str {
        "a linker that probelink does not know"
    }

    fn response_files(&self, given: &[OsString]) -> ResponseFiles {
        let is_for_windows = *self == Self::LikeLinkExe;
        // It may yet turn out to be lld.
        lld::response_files(given, if is_for_windows { Quoting::Windows } else { Quoting::Gnu }, is_for_windows)
    }
}

impl ElfOrPeLinker for Unknown {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let mut line = if *self == Self::LikeLinkExe {
            let environment = Environment::read(arguments.style.quoting, surroundings.variable);
            windows::command_line(&environment.around(arguments), arguments, &environment)
        } else {
            let options = Reader::new(&gnu_ld::OPTIONS).read(&arguments.words);
            gnu::command_line(&options, arguments, surroundings.program, &[])
        };
        line.invocation.needs_users_run = true;
        line
    }

    fn habits(&self, _line: &CommandLine) -> ElfOrPeHabits {
        ElfOrPeHabits::default()
    }

    fn offers(&self, _line: &CommandLine) -> Evidence {
        Evidence::default()
    }

    fn ask(&self, _evidence: Evidence, _line: &CommandLine, _scratch: &Scratch, _command: &mut LinkerCommand) {}

    fn read_map<'m, 'a: 'm>(&self, _source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        Ok(None)
    }
}

impl MachOLinker for Unknown {
    fn flags(&self) -> FlagTable {
        Ld64.flags()
    }

    fn parse(&self, arguments: Arguments) -> Result<darwin::CommandLine, Error> {
        let mut line = darwin::CommandLine::parse(arguments, &self.flags())?;
        line.invocation.needs_users_run = true;
        Ok(line)
    }

    fn habits(&self) -> MachOHabits {
        MachOHabits {
            sites: Sites::Unknown,
            lists_inputs: false,
            merging: Merging::Never,
            reads_sections_after_lto: false,
            sorts_symbols: false,
            lists_replaced_as_dead: false,
        }
    }

    fn commands(&self, _: &darwin::CommandLine, _: MachORun, _: &Scratch) -> Result<Vec<LinkerCommand>, Error> {
        Err(Error::Unsupported(format!("{} cannot be asked for evidence", self.name())))
    }
}
