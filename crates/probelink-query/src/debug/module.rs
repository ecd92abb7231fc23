//! The DWARF of one file.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bstr::ByteSlice;
use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, RunTimeEndian, SectionId, UnitOffset};
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind};
use probelink::{Address, Offset};

use super::lines::{File, LineTable};
use crate::error::Fallible;
use crate::load::Store;
use crate::{Declaration, Frame, Location, Row, Unit};

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Context<'a> = addr2line::Context<Reader<'a>>;
pub(super) type UnitRef<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;

/// The limit of a chain of specifications and abstract origins.
const MAX_REFERENCES: usize = 16;

struct LazyUnit<'a> {
    header: gimli::UnitHeader<Reader<'a>>,
    unit: OnceLock<Fallible<gimli::Unit<Reader<'a>>>>,
    lines: OnceLock<Fallible<LineTable>>,
}

pub(crate) struct Module<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    /// A context caches without locks, so each thread borrows one of its own.
    contexts: Mutex<Vec<Context<'a>>>,
    units: Vec<LazyUnit<'a>>,
    code: Vec<Range<u64>>,
    variables: OnceLock<Fallible<HashMap<u64, Location>>>,
}

fn section_data<'a>(file: &object::File<'a>, id: SectionId, store: &'a Store) -> Fallible<&'a [u8]> {
    let name = if file.format() == BinaryFormat::Xcoff { id.xcoff_name() } else { Some(id.name()) };
    let Some(section) = name.and_then(|name| file.section_by_name(name)) else { return Ok(&[]) };
    let mut data = section.uncompressed_data()?;
    // Other formats leave the value in place; an ELF object keeps it in the relocation.
    for (offset, relocation) in section.relocations().filter(|_| file.format() == BinaryFormat::Elf) {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let value = file.symbol_by_index(symbol)?.address().wrapping_add_signed(relocation.addend());
        let size = usize::from(relocation.size() / 8).min(8);
        let field = data.to_mut().get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size));
        if let (Some(field), RelocationKind::Absolute, false) =
            (field, relocation.kind(), relocation.has_implicit_addend())
        {
            field.copy_from_slice(&value.to_le_bytes()[..size]);
            if !file.is_little_endian() {
                field.reverse();
            }
        }
    }
    Ok(match data {
        Cow::Borrowed(bytes) => bytes,
        Cow::Owned(bytes) => store.buffers.push_get(bytes),
    })
}

impl<'a> Module<'a> {
    /// The DWARF of `file`, if it has any.
    pub fn load(file: &object::File<'a>, store: &'a Store) -> Fallible<Option<Self>> {
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let mut dwarf =
            gimli::Dwarf::load(|id| section_data(file, id, store).map(|bytes| EndianSlice::new(bytes, endian)))?;
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let (mut units, mut headers) = (Vec::new(), dwarf.units());
        while let Some(header) = headers.next()? {
            units.push(LazyUnit { header, unit: OnceLock::new(), lines: OnceLock::new() });
        }
        let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
        let code = code.map(|section| section.address()..section.address().saturating_add(section.size())).collect();
        let module =
            Self { dwarf: Arc::new(dwarf), contexts: Mutex::default(), units, code, variables: OnceLock::new() };
        Ok(Some(module).filter(|module| !module.units.is_empty()))
    }

    fn search<T>(&self, address: Address, query: impl FnOnce(&Context<'a>) -> Fallible<Vec<T>>) -> Fallible<Vec<T>> {
        // No range holds the last address, and addr2line overflows when it looks for one.
        if address == Address(u64::MAX) {
            return Ok(Vec::new());
        }
        let pool = || self.contexts.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = pool().pop();
        let context = spare.map_or_else(|| Context::from_arc_dwarf(self.dwarf.clone()), Ok)?;
        let answer = query(&context);
        pool().push(context);
        answer
    }

    /// The unit that holds `offset` of the section of entries.
    fn unit_at(&self, offset: usize) -> Option<&LazyUnit<'a>> {
        self.units[..self.units.partition_point(|unit| unit.header.offset().0 <= offset)].last()
    }

    fn parsed<'s>(&'s self, lazy: &'s LazyUnit<'a>) -> Fallible<UnitRef<'s, 'a>> {
        let unit = lazy.unit.get_or_init(|| Ok(self.dwarf.unit(lazy.header)?));
        unit.as_ref().map(|unit| unit.unit_ref(&self.dwarf)).map_err(Clone::clone)
    }

    fn lines<'s>(&'s self, lazy: &'s LazyUnit<'a>) -> Fallible<&'s LineTable> {
        let build =
            || LineTable::new(self.parsed(lazy)?, |address| self.code.iter().any(|range| range.contains(&address)));
        lazy.lines.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    pub fn frames(&self, address: Address, detailed: bool) -> Fallible<Vec<Frame>> {
        self.search(address, |context| {
            let unit = context.find_dwarf_and_unit(address.0).skip_all_loads();
            let Some(unit) = unit.and_then(|unit| self.unit_at(unit.header.offset().0)) else { return Ok(Vec::new()) };
            let (mut frames, mut chain) = (Vec::new(), context.find_frames(address.0).skip_all_loads()?);
            let mut call_discriminator = 0;
            while let Some(found) = chain.next()? {
                let location = match found.location {
                    _ if frames.is_empty() => {
                        self.lines(unit)?.rows(address..address + Offset(1)).next().map(|row| row.location)
                    }
                    Some(addr2line::Location { file: Some(file), line, column }) => {
                        let (line, column) = (line.unwrap_or(0), column.unwrap_or(0));
                        Some(Location { file: file.into(), line, column, discriminator: call_discriminator })
                    }
                    _ => None,
                };
                let function = found.function.map(|function| function.name.slice().to_str_lossy().into_owned());
                let mut frame = Frame { function, location, declaration: Declaration::default() };
                if let Some(offset) = found.dw_die_offset.filter(|_| detailed) {
                    let (parsed, entry) = (self.parsed(unit)?, self.parsed(unit)?.entry(offset)?);
                    let start = entry
                        .attr_value(gimli::DW_AT_low_pc)
                        .map(|value| parsed.attr_address(value))
                        .transpose()?
                        .flatten();
                    frame.declaration =
                        Declaration { location: self.declared(unit, offset)?, address: start.map(Address) };
                    let discriminator =
                        entry.attr_value(gimli::DW_AT_GNU_discriminator).and_then(|value| value.udata_value());
                    call_discriminator = discriminator.unwrap_or(0) as u32;
                }
                frames.push(frame);
            }
            Ok(frames)
        })
    }

    pub fn scopes(&self, address: Address) -> Fallible<Vec<usize>> {
        self.search(address, |context| {
            let (mut scopes, mut chain) = (Vec::new(), context.find_frames(address.0).skip_all_loads()?);
            while let Some(frame) = chain.next()? {
                scopes.extend(frame.dw_die_offset.map(|offset| offset.0));
            }
            scopes.reverse();
            Ok(scopes)
        })
    }

    /// The file and line that an entry, or one that it refers to, declares.
    fn declared<'s>(&'s self, mut unit: &'s LazyUnit<'a>, mut offset: UnitOffset) -> Fallible<Option<Location>> {
        let (mut file, mut line) = (None, None);
        for _ in 0..MAX_REFERENCES {
            let entry = self.parsed(unit)?.entry(offset)?;
            line = line.or(entry.attr_value(gimli::DW_AT_decl_line).and_then(|value| value.udata_value()));
            if let (None, Some(AttributeValue::FileIndex(index))) = (&file, entry.attr_value(gimli::DW_AT_decl_file)) {
                file = self.lines(unit)?.location(index, 0);
            }
            match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(next)) => offset = next,
                Some(AttributeValue::DebugInfoRef(DebugInfoOffset(next))) if let Some(other) = self.unit_at(next) => {
                    (unit, offset) = (other, UnitOffset(next - other.header.offset().0));
                }
                _ => break,
            }
        }
        Ok(file.map(|location| Location { line: line.unwrap_or(0) as u32, ..location }))
    }

    /// Where the variable that starts at `address` is declared.
    pub fn variable(&self, address: Address) -> Fallible<Option<Location>> {
        let collect = || {
            let mut variables = HashMap::default();
            for lazy in &self.units {
                let unit = self.parsed(lazy)?;
                let mut entries = unit.entries();
                while let Some(entry) = entries.next_dfs()? {
                    let place =
                        entry.attr_value(gimli::DW_AT_location).filter(|_| entry.tag() == gimli::DW_TAG_variable);
                    let start = match place
                        .and_then(|value| value.exprloc_value())
                        .map(|place| place.operations(unit.encoding()).next())
                    {
                        Some(Ok(Some(gimli::Operation::Address { address }))) => address,
                        Some(Ok(Some(gimli::Operation::AddressIndex { index }))) => unit.address(index)?,
                        _ => continue,
                    };
                    variables.extend(self.declared(lazy, entry.offset())?.map(|location| (start, location)));
                }
            }
            Ok(variables)
        };
        Ok(self.variables.get_or_init(collect).as_ref().map_err(Clone::clone)?.get(&address.0).cloned())
    }

    pub fn rows(&self, range: Range<Address>) -> Fallible<Vec<Row>> {
        let mut rows = Vec::new();
        for unit in &self.units {
            rows.extend(self.lines(unit)?.rows(range.clone()));
        }
        rows.sort_by_key(|row| row.address);
        Ok(rows)
    }

    pub fn files(&self) -> Fallible<Vec<&File>> {
        let tables = self.units.iter().map(|unit| self.lines(unit)).collect::<Fallible<Vec<_>>>()?;
        Ok(tables.into_iter().flat_map(|table| table.files.iter().flatten()).collect())
    }

    pub fn units(&self) -> Fallible<Vec<Unit>> {
        let text = |value: Option<Reader>| value.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
        self.units
            .iter()
            .map(|lazy| self.parsed(lazy).map(|unit| Unit { name: text(unit.name), folder: text(unit.comp_dir) }))
            .collect()
    }
}
