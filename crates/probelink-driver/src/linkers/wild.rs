//! wild.
//!
//! It collects garbage unless it is told not to, and does not fold. It keeps the code of every SystemTap note. When it
//! collects garbage, it drops all pseudo-probe records and descriptors.
//!
//! It has no `-Map`. `--write-layout` gives the address of each loaded section instead, in a binary form that its
//! `linker-layout` crate reads. That form has no symbols, so they are resolved here by the rules of ELF.

use std::borrow::Cow;
use std::ffi::OsString;

use foldhash::HashMap;
use linker_layout::{InputFile, Layout};
use object::{Object, ObjectSection, ObjectSymbol, SectionIndex};
use probelink::{Address, Offset};
use probelink_files::At;
use probelink_formats::FormatError;

use crate::command::arguments::{Arguments, ResponseFiles};
use crate::command::elf_or_pe::CommandLine;
use crate::command::gnu::command_line;
use crate::command::gnu_options::{OptionTable, Reader};
use crate::error::Error;
use crate::inputs::store::{Access, InputObject, InputStore};
use crate::linkers::gnu::{self, can_keep_objects_of_llvm, comments, has_part};
use crate::linkers::interface::{ElfOrPeHabits, ElfOrPeLinker, Evidence, Linker, MapSource, Surroundings};
use crate::linkers::lld::flavor;
use crate::output::scratch::{MAP, Scratch};
use crate::run::backend::{LinkerCommand, MovedFile};
use crate::sections::map::Map;

pub(super) static OPTIONS: OptionTable = OptionTable {
    letters_with_operand: "LORTefhlmotuz",
    with_operand: "auxiliary compress-debug-sections debug-fuel defsym dependency-file dynamic-linker dynamic-list entry \
        exclude-libs export-dynamic-symbol export-dynamic-symbol-list flavor gc-stats-ignore hash-style icf output \
        pack-dyn-relocs plugin plugin-opt retain-symbols-file rpath rpath-link script section-start soname sort-section \
        sym-info sysroot thread-count trace undefined unresolved-symbols version-script wild-experiments wrap \
        write-gc-stats",
    may_abbreviate: false,
};

pub(super) struct Wild;

impl Linker for Wild {
    fn name(&self) -> &'static str {
        "wild"
    }

    fn is_named(&self, program: &str) -> bool {
        has_part(program, "wild") && !has_part(program, "ld64")
    }

    fn has_version(&self, printed: &str) -> bool {
        printed.lines().any(|line| line.starts_with("Wild "))
    }

    fn response_files(&self, given: &[OsString]) -> ResponseFiles {
        ResponseFiles { leading_words: if flavor(given).is_some() { 2 } else { 0 }, ..ResponseFiles::default() }
    }
}

impl ElfOrPeLinker for Wild {
    fn parse(&self, arguments: &Arguments, surroundings: Surroundings) -> CommandLine {
        let options = Reader::new(&OPTIONS).read(&arguments.words);
        let mut line = command_line(&options, arguments, surroundings.program, &[]);
        line.collects_garbage = options.switch("gc-sections") != Some(false);
        line.folds = false;
        line.map = options.has(&["write-layout"]).then(|| linker_layout::layout_path(&line.invocation.output));
        line
    }

    fn has_signed(&self, image: &object::File) -> bool {
        comments(image).any(|comment| comment.starts_with(b"Linker: Wild"))
    }

    fn habits(&self, _line: &CommandLine) -> ElfOrPeHabits {
        ElfOrPeHabits {
            keeps_code_of_notes: true,
            loses_live_records: true,
            map_lacks_probe_sections: true,
            ..ElfOrPeHabits::default()
        }
    }

    fn offers(&self, line: &CommandLine) -> Evidence {
        Evidence { dead_note_marks: false, map: true, lto_objects: can_keep_objects_of_llvm(line), input_list: true }
    }

    fn ask(&self, evidence: Evidence, _line: &CommandLine, scratch: &Scratch, command: &mut LinkerCommand) {
        if evidence.map {
            command.arguments.push("--write-layout".into());
            let from = linker_layout::layout_path(scratch.linker_output());
            command.moved_files.push(MovedFile { from, to: scratch.path(MAP) });
        }
        gnu::ask(Evidence { map: false, ..evidence }, scratch, command);
    }

    fn read_map<'m, 'a: 'm>(&self, source: MapSource<'m, 'a>) -> Result<Option<Map<'m>>, Error> {
        match Layout::from_bytes(source.bytes) {
            Ok(layout) => map_of(&layout, source.store),
            // Another version of wild may write another form.
            Err(_) => Ok(None),
        }
    }
}

/// The object that a file of the layout is. None if it is gone, as those of LTO are unless they were kept.
fn object_of<'a>(file: &InputFile, objects: &'a [InputObject<'a>]) -> Option<&'a InputObject<'a>> {
    let Some(entry) = &file.archive_entry else { return objects.first() };
    // Members are in the order of their places in the archive.
    let index = objects.binary_search_by_key(&Some(Offset(entry.range.start as u64)), |object| object.member.offset);
    objects.get(index.ok()?)
}

/// An object that the linker has loaded.
struct Loaded<'l, 'a> {
    placed: &'l InputFile,
    object: &'a InputObject<'a>,
    file: object::File<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SectionOfObject {
    /// The position of the object among those that were loaded.
    object: usize,
    index: SectionIndex,
}

/// A definition of a symbol that other objects see.
#[derive(Clone, Copy)]
struct Definition {
    section: SectionOfObject,
    offset: Offset,
    is_weak: bool,
}

/// The definition that prevails for each name: the first strong one, and else the first.
fn resolve_symbols<'a>(loaded: &[Loaded<'_, 'a>]) -> Result<HashMap<&'a [u8], Definition>, Error> {
    let mut prevailing: HashMap<&[u8], Definition> = HashMap::default();
    for (position, Loaded { object, file, .. }) in loaded.iter().enumerate() {
        for symbol in file.symbols().filter(|symbol| !symbol.is_local()) {
            let Some(index) = symbol.section_index() else { continue };
            let section = SectionOfObject { object: position, index };
            let name = symbol.name_bytes().map_err(FormatError::from).at(object.label().as_ref())?;
            let new = Definition { section, offset: Offset(symbol.address()), is_weak: symbol.is_weak() };
            let known = prevailing.entry(name).or_insert(new);
            if known.is_weak && !new.is_weak {
                *known = new;
            }
        }
    }
    Ok(prevailing)
}

/// The map that another linker would have written, with the global symbols.
fn map_of<'a>(layout: &Layout, store: &'a InputStore<'a>) -> Result<Option<Map<'a>>, Error> {
    let paths: Vec<_> = layout.files.iter().map(|file| &file.path).collect();
    let mut loaded = Vec::new();
    for (placed, opened) in layout.files.iter().zip(store.open(&paths, Access::Map)) {
        let object = opened.transpose()?.and_then(|objects| object_of(placed, objects));
        if let Some(object) = object.filter(|object| object.summary.is_relocatable) {
            let file = object::File::parse(object.member.bytes).map_err(FormatError::from).at(&placed.path)?;
            loaded.push(Loaded { placed, object, file });
        }
    }
    let mut symbols_in: HashMap<SectionOfObject, Vec<(&[u8], Offset)>> = HashMap::default();
    for (name, definition) in resolve_symbols(&loaded)? {
        symbols_in.entry(definition.section).or_default().push((name, definition.offset));
    }

    let mut map = Map::default();
    for (position, Loaded { placed, object, file }) in loaded.iter().enumerate() {
        let mut label = placed.path.as_os_str().as_encoded_bytes().to_vec();
        if let Some(member) = object.member.name {
            label.extend([b"(", member, b")"].concat());
        }
        let label = store.files.keep(Cow::Owned(label));
        for section in file.sections() {
            let Some(Some(place)) = placed.sections.get(section.index().0) else { continue };
            let name = section.name_bytes().map_err(FormatError::from).at(&placed.path)?;
            let address = Address(place.mem_range.start);
            map.add_section(label, name, address, place.mem_range.end.saturating_sub(address.0));
            let section = SectionOfObject { object: position, index: section.index() };
            for &(name, offset) in symbols_in.get(&section).into_iter().flatten() {
                map.add_symbol(address + offset, name);
            }
        }
    }
    Ok(map.finish())
}
