//! An ELF or COFF object's pseudo probes, and the functions that they describe.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionIndex, SectionKind, SymbolKind};
use probelink::comdat::pseudo::{ByteOrder, Guid, Item, Reader, StreamError};
use probelink::comdat::{Piece, Section};
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink::{Binding, Offset, PieceIndex};
use probelink_files::{At, Files};
use probelink_formats::{FormatError, pe};

use crate::Error;
use crate::inputs::Unit;
use crate::same_code::same_code;

/// A record in a stream.
#[derive(Clone)]
pub(super) struct RecordSpan {
    pub owner: Guid,
    pub bytes: Range<usize>,
    /// Whether it is in the encoding of clang 14, in which a record depends on the one before.
    pub is_chained: bool,
}

/// The next record of a stream.
pub(super) fn next_record(reader: &mut Reader) -> Result<Option<RecordSpan>, StreamError> {
    let mut is_chained = false;
    let record = reader.record(|item| is_chained |= matches!(item, Item::Probe(probe) if probe.is_absolute()))?;
    Ok(record.map(|record| {
        let start = record.offset.0 as usize;
        RecordSpan { owner: record.owner, bytes: start..start + record.bytes.len(), is_chained }
    }))
}

pub(super) fn damaged_records(object: &str, cause: StreamError) -> Error {
    probelink::Error::Stream { object: object.to_owned(), section: RECORDS.to_owned(), cause }.into()
}

/// A section of records, which a linker keeps or drops whole.
pub(super) struct RecordSection<'a> {
    pub bytes: &'a [u8],
    /// Each with its piece in [`Compiled::streams`].
    pub records: Vec<(RecordSpan, PieceIndex)>,
}

/// A symbol in code.
#[derive(Clone)]
pub(super) struct Function<'a> {
    pub name: &'a [u8],
    pub guid: Guid,
    pub binding: Binding,
    pub section: SectionIndex,
    /// In an object, from the start of its section. Without a size in the format, it runs up to the next symbol.
    pub extent: Range<u64>,
}

/// The functions of an object or image, by section and address.
pub(super) fn functions_of<'a>(file: &object::File<'a>) -> Result<Vec<Function<'a>>, FormatError> {
    let is_elf = file.format() == object::BinaryFormat::Elf;
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let mut functions = Vec::new();
    for symbol in file.symbols().filter(|symbol| !matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File)) {
        let Some(index) = symbol.section_index() else { continue };
        let section = file.section_by_index(index)?;
        let spelled = symbol.name_bytes()?;
        let weak_name = pe::weak_default_of(spelled).filter(|_| !is_elf);
        // Assemblers also name sections and labels, with a leading dot.
        let is_label =
            if is_elf { symbol.kind() != SymbolKind::Text } else { weak_name.is_none() && spelled.starts_with(b".") };
        if section.kind() != SectionKind::Text || is_label {
            continue;
        }
        let binding = match symbol.is_local() {
            _ if weak_name.is_some() || symbol.is_weak() => Binding::Weak,
            true => Binding::Local,
            false => Binding::Global,
        };
        let start = symbol.address() & !thumb_bit;
        let end =
            if is_elf { start.saturating_add(symbol.size()) } else { section.address().saturating_add(section.size()) };
        let name = weak_name.unwrap_or(spelled);
        functions.push(Function { name, guid: Guid::of(name), binding, section: index, extent: start..end });
    }
    functions.sort_by_key(|function| (function.section.0, function.extent.start));
    if !is_elf {
        let mut next: Option<Function> = None;
        for aliases in functions.chunk_by_mut(|a, b| (a.section, a.extent.start) == (b.section, b.extent.start)).rev() {
            for function in aliases.iter_mut() {
                if let Some(next) = next.as_ref().filter(|next| next.section == function.section) {
                    function.extent.end = next.extent.start;
                }
            }
            next = aliases.first().cloned();
        }
    }
    Ok(functions)
}

/// For the pass: an object that has records and descriptors, and no code.
pub(super) struct StreamObject<'a> {
    pub object: probelink::Object<'a>,
    records: probelink::comdat::SectionIndex,
    descriptors: probelink::comdat::SectionIndex,
    order: ByteOrder,
}

impl<'a> StreamObject<'a> {
    pub fn new(name: &str, order: ByteOrder) -> Self {
        let mut object = probelink::Object::new(name, None);
        let records = object.add_section(Section::new(RECORDS.as_bytes()));
        let descriptors = object.add_section(Section::new(DESCRIPTORS.as_bytes()));
        Self { object, records, descriptors, order }
    }

    pub fn add_record(&mut self, record: &'a [u8]) -> Result<PieceIndex, probelink::Error> {
        let piece = self.object.add_piece(Piece::new(self.records, record));
        self.object.mark_records(piece, self.order)?;
        Ok(piece)
    }

    pub fn add_descriptors(&mut self, stream: &'a [u8]) -> Result<(), probelink::Error> {
        self.object.add_descriptors(self.descriptors, stream, self.order)
    }
}

pub(super) struct Compiled<'i, 'a> {
    pub unit: &'i Unit<'a>,
    file: object::File<'a>,
    pub sections: Vec<RecordSection<'a>>,
    pub streams: StreamObject<'a>,
    pub functions: HashMap<Guid, Function<'a>>,
    /// The places of the relocations of each section of code, in order.
    relocations: OnceLock<HashMap<SectionIndex, Vec<u64>>>,
}

impl<'i, 'a> Compiled<'i, 'a> {
    pub fn read(unit: &'i Unit<'a>, files: &'a Files) -> Result<Self, Error> {
        let path = unit.label().as_ref();
        let file = object::File::parse(unit.member.bytes).map_err(FormatError::from).at(path)?;
        let order = if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
        let mut streams = StreamObject::new(unit.label(), order);
        let mut sections = Vec::new();
        for section in file.sections() {
            let name = section.name_bytes().map_err(FormatError::from).at(path)?;
            let contents =
                || section.uncompressed_data().map(|data| files.keep(data)).map_err(FormatError::from).at(path);
            if name == DESCRIPTORS.as_bytes() {
                streams.add_descriptors(contents()?)?;
            } else if name == RECORDS.as_bytes() {
                let bytes = contents()?;
                let mut records = Vec::new();
                let mut reader = Reader::new(bytes, order);
                while let Some(span) = next_record(&mut reader).map_err(|cause| damaged_records(unit.label(), cause))? {
                    let piece = streams.add_record(&bytes[span.bytes.clone()])?;
                    records.push((span, piece));
                }
                sections.push(RecordSection { bytes, records });
            }
        }
        let functions = functions_of(&file).at(path)?;
        let functions = functions.into_iter().map(|function| (function.guid, function)).collect();
        Ok(Self { unit, file, sections, streams, functions, relocations: OnceLock::new() })
    }

    /// Whether `linked` starts with the code of `function`, as a linker may have changed it.
    pub fn matches(&self, function: &Function, linked: &[u8]) -> Result<bool, Error> {
        let section = self.file.section_by_index(function.section).and_then(|section| section.data());
        let code = section.map_err(FormatError::from).at(self.unit.label().as_ref())?;
        let Range { start, end } = function.extent;
        let Some(code) = code.get(start as usize..end as usize) else { return Ok(false) };
        let all = self.relocations.get_or_init(|| {
            let places = |section: &object::Section| {
                let mut places: Vec<u64> = section.relocations().map(|(place, _)| place).collect();
                places.sort_unstable();
                places
            };
            let code = self.file.sections().filter(|section| section.kind() == SectionKind::Text);
            code.map(|section| (section.index(), places(&section))).collect()
        });
        let places = all.get(&function.section).map_or(&[][..], Vec::as_slice);
        let inside = places[places.partition_point(|&place| place < start)..].iter().take_while(|&&place| place < end);
        Ok(same_code(code, linked, inside.map(|place| Offset(place - start))))
    }
}
