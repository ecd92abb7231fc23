//! What the driver needs to know of a linker.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink::Address;

use crate::command::arguments::{Arguments, ResponseFiles};
use crate::command::darwin::{self, FlagTable};
use crate::command::elf_or_pe;
use crate::error::Error;
use crate::inputs::lists::InputList;
use crate::inputs::store::InputStore;
use crate::output::scratch::Scratch;
use crate::run::backend::LinkerCommand;
use crate::run::runner::PreliminaryRun;
use crate::sections::map::Map;

/// How a linker is recognised, and how it reads response files.
pub(crate) trait Linker: Sync {
    /// Its name in messages.
    fn name(&self) -> &'static str;

    /// Whether the first arguments choose this linker within a program that holds several. `program` is that one's name.
    fn is_chosen_by(&self, _program: &str, _arguments: &[OsString]) -> bool {
        false
    }

    /// Whether a program of this name is this linker.
    fn is_named(&self, _program: &str) -> bool {
        false
    }

    /// The flag that makes it print its version.
    fn version_flag(&self) -> &'static str {
        "--version"
    }

    /// Whether a program that prints this for the [`version_flag`](Self::version_flag) is this linker.
    fn has_version(&self, _printed: &str) -> bool {
        false
    }

    /// `given` are the arguments before any response file is expanded.
    fn response_files(&self, _given: &[OsString]) -> ResponseFiles {
        ResponseFiles::default()
    }
}

/// A linker, as one for the format of a link.
#[derive(Clone, Copy)]
pub(crate) enum AnyLinker {
    ElfOrPe(&'static dyn ElfOrPeLinker),
    MachO(&'static dyn MachOLinker),
}

impl AnyLinker {
    pub fn common(self) -> &'static dyn Linker {
        match self {
            Self::ElfOrPe(linker) => linker,
            Self::MachO(linker) => linker,
        }
    }
}

/// What a linker's command line does not say.
pub(crate) struct Surroundings<'s> {
    /// The name of the linker's program, or nothing.
    pub program: &'s str,
    /// Reads the linker's environment.
    pub variable: &'s mut dyn FnMut(&str) -> Option<OsString>,
}

/// What an ELF or PE linker does with probes. The default assumes nothing good of it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ElfOrPeHabits {
    /// The code of every SystemTap note is in the image. Other linkers leave the notes of code that they have dropped.
    pub keeps_code_of_notes: bool,
    /// A pseudo-probe record is in the image only if its code is.
    pub drops_records_with_code: bool,
    /// Records of live code may be missing from the image, which then does not show that the link had any.
    pub loses_live_records: bool,
    /// `--keep-unique` saves a global function from folding.
    pub can_keep_unique: bool,
    /// Other functions are still folded into one that `--keep-unique` names.
    pub folds_into_unique: bool,
    /// `--icf=none` undoes an earlier `--icf`.
    pub can_turn_off_folding: bool,
    /// Every version of it can list its inputs, so that asking for the list is no risk.
    pub always_lists_inputs: bool,
    /// The map lists static functions too.
    pub map_lists_locals: bool,
    /// The map of a PE lists a weak symbol at its default, if that prevails.
    pub map_lists_weak_symbols: bool,
    /// The map leaves out the sections that are not loaded, and so those of probes.
    pub map_lacks_probe_sections: bool,
    /// The map names a member without its archive.
    pub map_lacks_archives: bool,
}

/// Kinds of evidence: those that a linker can give, or those that a run is asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Evidence {
    /// The note of dropped or folded code gets an address of all ones.
    pub dead_note_marks: bool,
    /// Where each section of each input is in the image.
    pub map: bool,
    /// The objects that LTO makes, which a linker otherwise removes.
    pub lto_objects: bool,
    /// The files that the linker has read.
    pub input_list: bool,
}

impl Evidence {
    /// The kinds that either has.
    pub fn or(self, other: Self) -> Self {
        Self {
            dead_note_marks: self.dead_note_marks || other.dead_note_marks,
            map: self.map || other.map,
            lto_objects: self.lto_objects || other.lto_objects,
            input_list: self.input_list || other.input_list,
        }
    }
}

/// What a map is read with.
#[derive(Clone, Copy)]
pub(crate) struct MapSource<'m, 'a> {
    pub bytes: &'m [u8],
    pub image_base: Address,
    pub store: &'a InputStore<'a>,
}

/// A linker for ELF or PE. What it is asked for goes to the files of a [`Scratch`].
pub(crate) trait ElfOrPeLinker: Linker {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> elf_or_pe::CommandLine;

    /// Whether an image has this linker's signature, such as its version in `.comment`.
    fn has_signed(&self, _image: &object::File) -> bool {
        false
    }

    fn habits(&self, line: &elf_or_pe::CommandLine) -> ElfOrPeHabits;

    /// The evidence that it can be asked for in this link.
    fn offers(&self, line: &elf_or_pe::CommandLine) -> Evidence;

    /// The flags with which it lays an image out as tracers need. There are none if the user has chosen a layout.
    fn layout_for_tracers(&self, _line: &elf_or_pe::CommandLine) -> &'static [&'static str] {
        &[]
    }

    /// The arguments that name the output.
    fn output_flags(&self, path: &Path) -> Vec<OsString> {
        vec!["-o".into(), path.into()]
    }

    /// Adds to `command` what asks for `evidence`, all of which the linker [offers](Self::offers).
    fn ask(&self, evidence: Evidence, line: &elf_or_pe::CommandLine, scratch: &Scratch, command: &mut LinkerCommand);

    /// None if the map is not understood.
    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error>;

    fn read_input_list(&self, text: &[u8], _line: &elf_or_pe::CommandLine) -> InputList {
        InputList::of_make_rule(text, <[u8]>::to_vec)
    }

    /// Whether a file of the map is an object of LTO that is not at the path which the map gives.
    fn is_lto_label(&self, _label: &[u8]) -> bool {
        false
    }

    /// Where those objects are, if the linker was asked to keep them.
    fn lto_objects(&self, _scratch: &Scratch) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether the map comes on the standard output, after whatever else the user would have seen there.
    fn prints_map(&self, _line: &elf_or_pe::CommandLine) -> bool {
        false
    }
}

/// What a Mach-O linker makes of a DTrace site, in a run that is asked for evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sites {
    /// A no-op, and no DOF. Its map says where each function is.
    NoOps,
    /// A no-op, and a DOF of its own. Its map says where each function is.
    NoOpsAndDof,
    /// A call like any other, so the symbols must be defined as [stubs](crate::macho::stubs). It writes no map.
    Calls,
    /// Nothing is known, and it is asked for nothing.
    Unknown,
}

/// What a Mach-O linker does with probes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MachOHabits {
    pub sites: Sites,
    /// It takes `-dependency_info`.
    pub lists_inputs: bool,
    /// When it merges identical weak functions, and does not look at which probes they name.
    pub merging: Merging,
    /// It reads the files of `-sectcreate` only after LTO, so that [a pipe](crate::macho::lto_pipe) can make it wait.
    pub reads_sections_after_lto: bool,
    /// Its symbol table is in the order of addresses, and not in that of the objects.
    pub sorts_symbols: bool,
    /// Its map calls overridden definitions dead too, and the stand-ins of functions that LTO has since compiled.
    pub lists_replaced_as_dead: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merging {
    Never,
    /// It is told not to only after an image has shown that it does.
    Unlikely,
    /// It is told not to whenever a weak function may have a site.
    Likely,
}

/// What a run of a Mach-O linker gets beyond the user's arguments and the request for a map.
pub(crate) struct MachORun<'r> {
    /// The object that reserves space.
    pub generated_object: Option<PathBuf>,
    /// Where to keep the objects that LTO makes, unless the user has named a place.
    pub lto_objects: Option<&'r Path>,
    /// Whether LTO makes code with probes.
    pub has_lto: bool,
    /// Whether identical functions must not be merged.
    pub keeps_functions_apart: bool,
    /// The flags with which the linker leaves [signing](crate::macho::signing) to the driver, if it is to.
    pub signing_flags: &'static [&'static str],
}

/// A linker for Mach-O.
pub(crate) trait MachOLinker: Linker {
    fn flags(&self) -> FlagTable;

    fn parse(&self, arguments: Arguments) -> Result<darwin::CommandLine, Error> {
        darwin::CommandLine::parse(arguments, &self.flags())
    }

    fn habits(&self) -> MachOHabits;

    /// What the user's own command needs so as not to fail at the first site.
    fn flag_to_pass_over_sites(&self) -> Option<&'static str> {
        None
    }

    /// The runs that compile the sources of the command line, so that they can be scanned.
    fn compilations(&self, _line: &darwin::CommandLine, _scratch: &Scratch) -> Vec<PreliminaryRun> {
        Vec::new()
    }

    /// The commands that leave an image and its evidence in `scratch`. Mostly there is one.
    fn commands(
        &self,
        line: &darwin::CommandLine,
        run: MachORun,
        scratch: &Scratch,
    ) -> Result<Vec<LinkerCommand>, Error>;

    /// The path after which it would name a signature. None if the driver must leave signing to it.
    fn signature_name<'l>(&self, _line: &'l darwin::CommandLine) -> Option<&'l OsStr> {
        None
    }
}
