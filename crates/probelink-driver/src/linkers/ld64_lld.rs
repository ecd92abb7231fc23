//! ld64.lld, from version 16 on.
//!
//! It turns each site into a no-op and writes no DOF, so its image shows no trace of a probe. Its `--icf` compares
//! relocations, and so never folds functions whose probes differ.

use std::ffi::{OsStr, OsString};

use crate::command::arguments::{Arguments, Quoting, ResponseFiles};
use crate::command::darwin::{CommandLine, FlagList, FlagTable};
use crate::error::Error;
use crate::linkers::interface::{Linker, MachOHabits, MachOLinker, MachORun, Merging, Sites};
use crate::linkers::{darwin, lld};
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;

const REPRODUCE: &str = "--reproduce";
const FLAGS: &[FlagList] = &[FlagList { operands: 1, names: "-flavor --reproduce" }];
/// How the flags start with which it writes no image.
const WITHOUT_IMAGE: [&str; 4] = ["--version", "--help", "--lto-emit-llvm", "--thinlto-index-only"];

pub(super) struct Ld64Lld;

impl Linker for Ld64Lld {
    fn name(&self) -> &'static str {
        "ld64.lld"
    }

    fn is_chosen_by(&self, _program: &str, arguments: &[OsString]) -> bool {
        lld::flavor(arguments) == Some("darwin")
    }

    fn is_named(&self, program: &str) -> bool {
        program.contains("ld64.lld")
    }

    fn has_version(&self, printed: &str) -> bool {
        lld::is_plain_version(printed)
    }

    fn response_files(&self, given: &[OsString]) -> ResponseFiles {
        lld::response_files(given, Quoting::Gnu, false)
    }
}

fn without_reproducer(words: Vec<OsString>) -> Vec<OsString> {
    let mut kept = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        if word == REPRODUCE {
            words.next();
        } else if !word.as_encoded_bytes().starts_with(REPRODUCE.as_bytes()) {
            kept.push(word);
        }
    }
    kept
}

impl MachOLinker for Ld64Lld {
    fn flags(&self) -> FlagTable {
        FlagTable::new(&[darwin::FLAGS, FLAGS])
    }

    fn parse(&self, arguments: Arguments) -> Result<CommandLine, Error> {
        let mut line = CommandLine::parse(arguments, &self.flags())?;
        line.invocation.unnamed_lto_object = "/tmp/lto.tmp";
        line.invocation.makes_image &= !WITHOUT_IMAGE.iter().any(|start| line.has_prefix(start));
        line.folds = line.has_prefix("--icf");
        // A reproducer must hold the user's command and not ours.
        if line.has_prefix(REPRODUCE) {
            line.invocation.needs_users_run = true;
            line.words = without_reproducer(line.words);
        }
        Ok(line)
    }

    fn habits(&self) -> MachOHabits {
        MachOHabits {
            sites: Sites::NoOps,
            lists_inputs: true,
            merging: Merging::Never,
            reads_sections_after_lto: true,
            sorts_symbols: false,
            lists_replaced_as_dead: false,
        }
    }

    fn commands(&self, line: &CommandLine, run: MachORun, scratch: &Scratch) -> Result<Vec<LinkerCommand>, Error> {
        Ok(vec![darwin::command(line, run, scratch)])
    }

    fn signature_name<'l>(&self, line: &'l CommandLine) -> Option<&'l OsStr> {
        // To lld, `-final_output` is only the default of a dylib's install name.
        let final_output = line.value("-final_output").filter(|_| line.has("-dylib"));
        darwin::install_name(line).or(final_output).or(Some(line.invocation.output.as_os_str()))
    }
}
