//! The evidence that a run of the linker is asked for, and the arguments that ask for it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::arguments::with_output;
use crate::backend::LinkerCommand;
use crate::elf_pe::command_line::{CommandLine, LinkerKind, Plugin, Syntax};
use crate::error::Error;
use crate::inputs::LinkInputs;
use crate::labels::Candidates;
use crate::linker::PreliminaryRun;
use crate::scratch::{DEPENDENCY_FILE, MAP, Scratch};
use crate::scratch_paths::LTO_OBJECTS;
use crate::store::{Access, InputObject};

/// Has lld write all ones where a note refers to code that it has dropped or folded.
const MARK_DEAD_NOTES: &str = "dead-reloc-in-nonalloc=.note.stapsdt=0xffffffffffffffff";

/// How pseudo-probe records are to be accounted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Records {
    NotExpected,
    /// See [`without_map`](crate::elf_pe::without_map).
    ByImage,
    ByMap,
}

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// The linker that it is meant for, if that is known.
    pub linker: Option<LinkerKind>,
    pub records: Records,
    pub marks_dead_notes: bool,
    pub wants_map: bool,
    /// A map is read against the objects that it names, and a plug-in would remove those that it has made.
    pub wants_lto_objects: bool,
    /// See [`folding`](crate::elf_pe::folding).
    pub unique_symbols: BTreeSet<OsString>,
}

fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_iter([flag.as_ref(), path.as_os_str()])
}

fn output_flags(line: &CommandLine, scratch: &Scratch) -> Vec<OsString> {
    match line.syntax {
        Syntax::LldLink => vec![joined("/out:", scratch.image())],
        Syntax::Gnu | Syntax::Zig => vec!["-o".into(), scratch.image().into()],
    }
}

/// lld's reproducer must hold the user's link and not ours, so it gets a run of its own.
pub(super) fn reproducer_run(line: &CommandLine, scratch: &Scratch) -> Option<PreliminaryRun> {
    let words = line.words_with_reproducer.clone()?;
    let arguments = match line.syntax {
        Syntax::LldLink => [words, output_flags(line, scratch)].concat(),
        Syntax::Gnu | Syntax::Zig => with_output(words, scratch.image()),
    };
    Some(PreliminaryRun { command: LinkerCommand::new(arguments, line.invocation.quoting), object: None })
}

impl Request {
    pub(super) fn new(line: &CommandLine, inputs: &LinkInputs, linker: Option<LinkerKind>, records: Records) -> Self {
        let is_lld = linker == Some(LinkerKind::Lld);
        let is_ld_lld = is_lld && line.syntax == Syntax::Gnu && !line.is_pe;
        let has_lto = inputs.all.iter().any(InputObject::is_bitcode);
        let can_keep_lto_objects = !line.keeps_lto_objects && !line.caches_lto_objects;
        // The mark does not tell a folded function from a dead one, so with folding it is the last resort.
        let marks_dead_notes = is_ld_lld && (!line.folds || has_lto && !can_keep_lto_objects);
        let can_write_map = line.syntax != Syntax::Zig || line.is_child;
        // Writing a map takes time, and notes that are marked need none.
        let needs_map = records == Records::ByMap || !(marks_dead_notes || is_lld && line.is_pe);
        let wants_lto_objects = match line.plugin {
            _ if is_lld => is_ld_lld && has_lto && !marks_dead_notes,
            _ if line.keeps_lto_objects => false,
            Some(Plugin::Llvm) => true,
            // GCC makes no records, and of the linkers that take its plug-in only mold leaves dead notes.
            Some(Plugin::Gcc) => linker == Some(LinkerKind::Mold) && line.collects_garbage && line.is_child,
            None => false,
        };
        Self {
            linker,
            records,
            marks_dead_notes,
            wants_map: can_write_map && (needs_map || line.map.is_some()),
            wants_lto_objects,
            unique_symbols: BTreeSet::new(),
        }
    }

    pub(super) fn asks_more_than(&self, other: &Self) -> bool {
        self.marks_dead_notes && !other.marks_dead_notes
            || self.wants_map && !other.wants_map
            || self.wants_lto_objects && !other.wants_lto_objects
    }

    /// The link, with its image and its evidence in `scratch`. Of two flags of one name, linkers take the last.
    pub(super) fn command(&self, line: &CommandLine, scratch: &Scratch) -> LinkerCommand {
        let mut command =
            LinkerCommand::new([line.words.clone(), output_flags(line, scratch)].concat(), line.invocation.quoting);
        command.scratch_paths = Some(scratch.paths().clone());
        if self.wants_map {
            ask_for_map(line, &scratch.path(MAP), &mut command);
        }
        if self.wants_lto_objects {
            ask_for_lto_objects(self.linker, line, scratch, &mut command);
        }
        command.arguments.extend(self.unique_symbols.iter().map(|name| joined("--keep-unique=", name.as_ref())));
        if self.marks_dead_notes {
            command.arguments.extend(["-z".into(), MARK_DEAD_NOTES.into()]);
        }
        if line.dependency_file.is_some() {
            command.arguments.push(joined("--dependency-file=", &scratch.path(DEPENDENCY_FILE)));
        }
        command.arguments.extend_from_slice(&line.default_names);
        command
    }
}

/// What lld has kept under `obj-path`: the path itself, and then the path with each number from 1.
pub(super) fn lto_objects_of_lld<'a>(inputs: &LinkInputs<'a>, scratch: &Scratch) -> Result<Candidates<'a>, Error> {
    let numbered = (1..).map(|number| scratch.path(&format!("{LTO_OBJECTS}{number}")));
    let paths =
        Vec::from_iter([scratch.path(LTO_OBJECTS)].into_iter().chain(numbered).take_while(|path| path.exists()));
    let mut objects = Vec::new();
    for opened in inputs.store.open(&paths, Access::Copy).into_iter().flatten() {
        objects.extend(opened?);
    }
    Ok(objects.into())
}

fn ask_for_map(line: &CommandLine, path: &Path, command: &mut LinkerCommand) {
    match line.syntax {
        Syntax::Gnu => command.arguments.push(joined("-Map=", path)),
        Syntax::LldLink => command.arguments.push(joined("/lldmap:", path)),
        // zig passes on no flag for a map in a file. Its lld-link takes more arguments from the environment.
        Syntax::Zig if line.is_pe => {
            let flag = line.invocation.quoting.join(&[joined("/lldmap:", path)]);
            let users = std::env::var_os("_LINK_").map_or(Vec::new(), OsString::into_encoded_bytes);
            command.environment.push(("_LINK_", probelink_files::os::os_string_of([flag, users].concat())));
        }
        Syntax::Zig => {
            command.arguments.push("-Wl,--print-map".into());
            command.standard_output = Some(path.to_owned());
        }
    }
}

fn ask_for_lto_objects(linker: Option<LinkerKind>, line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
    if linker == Some(LinkerKind::Lld) || line.plugin == Some(Plugin::Llvm) {
        command.arguments.push(joined("-plugin-opt=obj-path=", &scratch.path(LTO_OBJECTS)));
        return;
    }
    // GCC writes the paths into a makefile without quoting them.
    let is_plain = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if let Ok(options) = std::env::var("COLLECT_GCC_OPTIONS")
        && !options.contains("'-save-temps")
        && scratch.directory().to_str().is_some_and(is_plain)
    {
        command.arguments.push("-plugin-opt=-save-temps".into());
        command.environment.push(("TMPDIR", scratch.directory().into()));
        // The plug-in also saves its arguments: in the user's `-dumpdir`, or beside the linker's output if it does not
        // find that option. The compiler knows it under this second spelling too.
        command.environment.push(("COLLECT_GCC_OPTIONS", options.replace("'-dumpdir'", "'--dumpdir'").into()));
    }
}
