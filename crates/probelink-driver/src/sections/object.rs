//! An ELF or COFF object's probes, and the functions that they describe.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SectionIndex, SectionKind, elf};
use probelink::comdat::pseudo::{ByteOrder, Guid, Item, Reader};
use probelink::comdat::{self, Piece};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Address, Binding, Error, Offset, PieceIndex};
use probelink_files::Files;
use probelink_formats::FormatError;
use probelink_formats::stapsdt::{self, Unlinked};
use xxhash_rust::xxh3::Xxh3Default;

use crate::inputs::same_code::{fixed_parts, same_code};
use crate::sections::symbols::{Function, functions_of};

#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// Names the function's symbol.
    pub owner: Guid,
    pub piece: PieceIndex,
    /// The distance of its furthest probe from the function's start.
    pub reach: Offset,
}

/// For the pass and the ledger: an object that has records and descriptors, and no code.
pub(crate) struct StreamObject<'a> {
    pub object: probelink::Object<'a>,
    records: comdat::SectionIndex,
    descriptors: comdat::SectionIndex,
    order: ByteOrder,
}

impl<'a> StreamObject<'a> {
    pub fn new(name: &str, order: ByteOrder) -> Self {
        let mut object = probelink::Object::new(name, None);
        let records = object.add_section(comdat::Section::new(RECORDS.as_bytes()));
        let descriptors = object.add_section(comdat::Section::new(DESCRIPTORS.as_bytes()));
        Self { object, records, descriptors, order }
    }

    /// Makes a piece of each record.
    pub fn add_records(&mut self, stream: &'a [u8]) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        let mut reader = Reader::new(stream, self.order);
        let damaged = |object: &str, cause| Error::Stream { object: object.into(), section: RECORDS.into(), cause };
        loop {
            let mut reach = Offset(0);
            let read = reader.record(|item| {
                if let Item::Probe(probe) = item {
                    reach = reach.max(Offset(probe.address(Address(0)).0));
                }
            });
            let Some(record) = read.map_err(|cause| damaged(self.object.name(), cause))? else { return Ok(records) };
            let piece = self.object.add_piece(Piece::new(self.records, record.bytes));
            self.object.mark_records(piece, self.order)?;
            records.push(Record { owner: record.owner, piece, reach });
        }
    }

    pub fn add_descriptors(&mut self, stream: &'a [u8]) -> Result<(), Error> {
        self.object.add_descriptors(self.descriptors, stream, self.order)
    }
}

/// A section of records, which a linker keeps or drops whole.
pub(crate) struct RecordSection<'a> {
    pub bytes: &'a [u8],
    /// The section of the code that they describe. COFF does not say, and a joined section is of several.
    pub code: Option<SectionIndex>,
    /// GNU `ld -r` joins the sections that are in no group, and ties the result to the first function alone. A linker then
    /// keeps or drops all of its records with that one.
    pub is_joined: bool,
    pub records: Vec<Record>,
}

/// A section of code, as a map knows it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CodeSection<'a> {
    pub name: &'a [u8],
    pub size: u64,
}

/// Where a function is in its section, and which of its bytes a linker leaves as they are.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Shape<'a> {
    pub section: CodeSection<'a>,
    pub start: Offset,
    /// From the start of the function.
    fixed_parts: Vec<Range<usize>>,
}

/// A hash of the bytes of a function that a linker leaves as they are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(u128);

impl Shape<'_> {
    /// That of the function at the start of `code`. None if the code is too short.
    pub fn fingerprint(&self, code: &[u8]) -> Option<Fingerprint> {
        let mut hash = Xxh3Default::new();
        for part in &self.fixed_parts {
            hash.update(code.get(part.clone())?);
        }
        Some(Fingerprint(hash.digest128()))
    }

    /// Gives all code the same fingerprint.
    pub fn ignore_code(&mut self) {
        self.fixed_parts.clear();
    }
}

/// What is needed only to tell sections of one name apart, and so is read on demand.
#[derive(Default)]
struct CodeIndex<'a> {
    /// The sections that look alike in a map.
    alike: HashMap<CodeSection<'a>, Vec<SectionIndex>>,
    /// How many sections have each name.
    counts: HashMap<&'a [u8], usize>,
    /// The sections that have a symbol which other objects see, and those in which one is strong.
    with_exports: HashSet<SectionIndex>,
    with_strong_exports: HashSet<SectionIndex>,
    /// The places of each section's relocations, in order.
    relocations: HashMap<SectionIndex, Vec<u64>>,
}

pub(crate) struct ProbeObject<'a> {
    pub bytes: &'a [u8],
    file: object::File<'a>,
    pub streams: StreamObject<'a>,
    pub record_sections: Vec<RecordSection<'a>>,
    /// An object that `ld -r` has made may have several static functions of one name.
    pub functions: HashMap<Guid, Vec<Function<'a>>>,
    pub notes: Vec<Unlinked<'a>>,
    code_index: OnceLock<CodeIndex<'a>>,
}

pub(crate) fn byte_order(file: &object::File) -> ByteOrder {
    if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big }
}

fn linked_section(file: &object::File, section: SectionIndex) -> Result<Option<SectionIndex>, object::Error> {
    let link = match file {
        object::File::Elf32(file) => file.elf_section_table().section(section)?.link(file.endian()),
        object::File::Elf64(file) => file.elf_section_table().section(section)?.link(file.endian()),
        _ => return Ok(None),
    };
    Ok((link.0 != 0).then_some(link))
}

fn located(name: &str, cause: impl Into<FormatError>) -> Error {
    Error::Format { object: name.into(), cause: cause.into().to_string() }
}

impl<'a> ProbeObject<'a> {
    pub fn read(name: &str, bytes: &'a [u8], files: &'a Files) -> Result<Self, Error> {
        let damaged = |cause: object::Error| located(name, cause);
        let file = object::File::parse(bytes).map_err(damaged)?;
        let mut streams = StreamObject::new(name, byte_order(&file));
        let mut record_sections = Vec::new();
        let mut without_group = Vec::new();
        for section in file.sections() {
            let section_name = section.name_bytes().map_err(damaged)?;
            let contents = || section.uncompressed_data().map(|data| files.keep(data)).map_err(damaged);
            if section_name == DESCRIPTORS.as_bytes() {
                streams.add_descriptors(contents()?)?;
            } else if section_name == RECORDS.as_bytes() {
                let bytes = contents()?;
                let code = linked_section(&file, section.index()).map_err(damaged)?;
                if matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if !sh_flags.contains(elf::SHF_GROUP)) {
                    without_group.push(record_sections.len());
                }
                let records = streams.add_records(bytes)?;
                record_sections.push(RecordSection { bytes, code, is_joined: false, records });
            }
        }
        let mut functions: HashMap<Guid, Vec<Function>> = HashMap::default();
        if !record_sections.is_empty() {
            for function in functions_of(&file).map_err(|cause| located(name, cause))? {
                functions.entry(Guid::of(function.name)).or_default().push(function);
            }
        }
        if let [only] = without_group[..] {
            let section = &mut record_sections[only];
            let mut owners = section.records.iter().filter_map(|record| functions.get(&record.owner)).flatten();
            section.is_joined = section.code.is_some_and(|code| owners.any(|function| function.section != code));
            section.code = section.code.filter(|_| !section.is_joined);
        }
        // A function that has no descriptor can then get one with its name.
        for record in record_sections.iter().flat_map(|section| &section.records) {
            if let Some([function, ..]) = functions.get(&record.owner).map(Vec::as_slice) {
                streams.object.define(function.name, record.piece, function.binding);
            }
        }
        let notes = stapsdt::of_object(&file).map_err(|cause| located(name, cause))?;
        Ok(Self { bytes, file, streams, record_sections, functions, notes, code_index: OnceLock::new() })
    }

    /// The function that a record of `section` describes, if it still has a symbol there.
    pub fn function_of(&self, section: &RecordSection, owner: Guid) -> Option<&Function<'a>> {
        self.functions.get(&owner)?.iter().find(|function| section.code.is_none_or(|code| code == function.section))
    }

    pub fn has_joined_records(&self) -> bool {
        self.record_sections.iter().any(|section| section.is_joined)
    }

    pub fn global_functions(&self) -> Result<Vec<Function<'a>>, Error> {
        let mut functions = functions_of(&self.file).map_err(|cause| located(self.streams.object.name(), cause))?;
        functions.retain(|function| function.binding != Binding::Local);
        Ok(functions)
    }

    pub fn code_section(&self, index: SectionIndex) -> Result<CodeSection<'a>, Error> {
        let read = || {
            let section = self.file.section_by_index(index)?;
            Ok(CodeSection { name: section.name_bytes()?, size: section.size() })
        };
        read().map_err(|cause: object::Error| located(self.streams.object.name(), cause))
    }

    fn code_index(&self) -> &CodeIndex<'a> {
        self.code_index.get_or_init(|| {
            let mut index = CodeIndex::default();
            for symbol in self.file.symbols().filter(|symbol| !symbol.is_local()) {
                index.with_exports.extend(symbol.section_index());
                index.with_strong_exports.extend(symbol.section_index().filter(|_| !symbol.is_weak()));
            }
            for section in self.file.sections().filter(|section| section.kind() == SectionKind::Text) {
                // `read` has seen every name.
                if let Ok(name) = section.name_bytes() {
                    index.alike.entry(CodeSection { name, size: section.size() }).or_default().push(section.index());
                    *index.counts.entry(name).or_default() += 1;
                }
                let places = index.relocations.entry(section.index()).or_default();
                places.extend(section.relocations().map(|(place, _)| place));
                places.sort_unstable();
            }
            index
        })
    }

    /// Its sections of this name and size.
    pub fn sections_like(&self, section: CodeSection<'a>) -> &[SectionIndex] {
        self.code_index().alike.get(&section).map_or(&[], Vec::as_slice)
    }

    /// How many of its sections of code have this name.
    pub fn count_sections_named(&self, name: &[u8]) -> usize {
        self.code_index().counts.get(name).copied().unwrap_or(0)
    }

    pub fn has_exports(&self, section: SectionIndex) -> bool {
        self.code_index().with_exports.contains(&section)
    }

    pub fn has_strong_exports(&self, section: SectionIndex) -> bool {
        self.code_index().with_strong_exports.contains(&section)
    }

    /// The places of the relocations in `function`, from its start.
    fn relocations_in(&self, function: &Function) -> impl Iterator<Item = Offset> {
        let Range { start, end } = function.extent;
        let places = self.code_index().relocations.get(&function.section).map_or(&[][..], Vec::as_slice);
        let from_start = &places[places.partition_point(|&place| place < start)..];
        from_start.iter().take_while(move |&&place| place < end).map(move |place| Offset(place - start))
    }

    pub fn shape_of(&self, function: &Function) -> Result<Shape<'a>, Error> {
        Ok(Shape {
            section: self.code_section(function.section)?,
            start: Offset(function.extent.start),
            fixed_parts: fixed_parts(function.size() as usize, self.relocations_in(function)),
        })
    }

    /// That of the function of this shape in one of its sections.
    pub fn fingerprint(&self, shape: &Shape, section: SectionIndex) -> Result<Option<Fingerprint>, Error> {
        Ok(self.code_of(section)?.get(shape.start.0 as usize..).and_then(|code| shape.fingerprint(code)))
    }

    pub fn code_of(&self, index: SectionIndex) -> Result<&'a [u8], Error> {
        let code = self.file.section_by_index(index).and_then(|section| section.data());
        code.map_err(|cause| located(self.streams.object.name(), cause))
    }

    /// Whether `linked` starts with the code of `function`, as a linker may have changed it.
    pub fn matches(&self, function: &Function, linked: &[u8]) -> Result<bool, Error> {
        let code = self.code_of(function.section)?;
        let Range { start, end } = function.extent;
        let Some(code) = code.get(start as usize..end as usize) else { return Ok(false) };
        Ok(same_code(code, linked, self.relocations_in(function)))
    }
}
