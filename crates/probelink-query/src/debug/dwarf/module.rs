//! The DWARF of one file.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use addr2line::{LookupContinuation, LookupResult};
use bstr::ByteSlice;
use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, SectionId, UnitOffset};
use object::{BinaryFormat, Object, ObjectSection, SectionFlags};
use probelink::{Address, Offset};

use crate::debug::dwarf::lines::LineTable;
use crate::debug::dwarf::reader::{MAX_REFERENCES, Reader, UnitRef, endian_of};
use crate::debug::dwarf::relocate;
use crate::debug::dwarf::split::{SplitFiles, SplitPlaces, SplitUnit};
use crate::debug::source::{File, Source};
use crate::error::Fallible;
use crate::model::{Declaration, Frame, Local, Location, Row, Unit};
use crate::object_layout::{ObjectLayout, holds_code};
use crate::store::Store;
use crate::symbols::Symbols;

type Context<'a> = addr2line::Context<Reader<'a>>;

pub(super) struct LazyUnit<'a> {
    header: gimli::UnitHeader<Reader<'a>>,
    unit: OnceLock<Fallible<gimli::Unit<Reader<'a>>>>,
    lines: OnceLock<Fallible<LineTable>>,
    /// Set once the unit has turned out to be a skeleton.
    split: OnceLock<Fallible<SplitUnit<'a>>>,
}

pub(crate) struct Module<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    /// A context caches without locks, so each thread borrows one of its own.
    contexts: Mutex<Vec<Context<'a>>>,
    units: Vec<LazyUnit<'a>>,
    code: Vec<Range<u64>>,
    variables: OnceLock<Fallible<HashMap<u64, Location>>>,
    split_files: SplitFiles<'a>,
    skeletons: OnceLock<Fallible<HashMap<gimli::DwoId, usize>>>,
    /// The file that it is in, if that is not the image.
    separate_file: Option<object::File<'a>>,
    /// That of the [alternate file](crate::debug::dwarf::alternate).
    alternate: Option<Box<Self>>,
    /// Why there is none, though it needs one.
    lack_of_alternate: Vec<String>,
}

fn section_data<'a>(
    file: &object::File<'a>,
    layout: &ObjectLayout,
    id: SectionId,
    store: &'a Store,
) -> Fallible<&'a [u8]> {
    let name = if file.format() == BinaryFormat::Xcoff { id.xcoff_name() } else { Some(id.name()) };
    let Some(name) = name else { return Ok(&[]) };
    // In an object, each type unit has a section of this name too, in a group.
    let is_main = |section: &object::Section| match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => section.name() == Ok(name) && !sh_flags.contains(object::elf::SHF_GROUP),
        _ => false,
    };
    let Some(section) = file.sections().find(is_main).or_else(|| file.section_by_name(name)) else { return Ok(&[]) };
    Ok(store.keep(relocate::contents(file, layout, &section)?))
}

impl<'a> Module<'a> {
    /// The DWARF of `file`, if it has any.
    pub fn load(file: &object::File<'a>, store: &'a Store, places: SplitPlaces) -> Fallible<Option<Self>> {
        Ok(Some(Self::load_any(file, store, places)?).filter(|module| !module.units.is_empty()))
    }

    /// Also that of a file with only strings.
    pub fn load_any(file: &object::File<'a>, store: &'a Store, places: SplitPlaces) -> Fallible<Self> {
        let layout = ObjectLayout::of(file);
        let mut dwarf = gimli::Dwarf::load(|id| {
            section_data(file, &layout, id, store).map(|bytes| EndianSlice::new(bytes, endian_of(file)))
        })?;
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let mut units = Vec::new();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            units.push(LazyUnit { header, unit: OnceLock::new(), lines: OnceLock::new(), split: OnceLock::new() });
        }
        let extent = |section: object::Section| {
            let start = layout.section_address(&section);
            start..start.saturating_add(section.size())
        };
        Ok(Self {
            dwarf: Arc::new(dwarf),
            contexts: Mutex::default(),
            units,
            code: file.sections().filter(holds_code).map(extent).collect(),
            variables: OnceLock::new(),
            split_files: SplitFiles::new(store, places),
            skeletons: OnceLock::new(),
            separate_file: None,
            alternate: None,
            lack_of_alternate: Vec::new(),
        })
    }

    /// It must come before any query. `warnings` say why there is no `alternate`.
    pub fn with_alternate(mut self, alternate: Option<Self>, warnings: Vec<String>) -> Self {
        if let Some(dwarf) = Arc::get_mut(&mut self.dwarf) {
            dwarf.sup = alternate.as_ref().map(|alternate| Arc::clone(&alternate.dwarf));
        }
        Self { alternate: alternate.map(Box::new), lack_of_alternate: warnings, ..self }
    }

    pub fn with_symbols_of(self, file: object::File<'a>) -> Self {
        Self { separate_file: Some(file), ..self }
    }

    /// Runs `query` with the unit that covers `address`, and the frames there.
    fn search<T>(
        &self,
        address: Address,
        query: impl FnOnce(&LazyUnit<'a>, addr2line::FrameIter<Reader<'a>>) -> Fallible<Vec<T>>,
    ) -> Fallible<Vec<T>> {
        // No range holds the last address, and addr2line overflows when it looks for one.
        if address == Address(u64::MAX) {
            return Ok(Vec::new());
        }
        let pool = || self.contexts.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = pool().pop();
        let context: Context = spare.map_or_else(|| Context::from_arc_dwarf(self.dwarf.clone()), Ok)?;
        let lazy = match self.with_split_units(context.find_dwarf_and_unit(address.0))? {
            Some(unit) if let Some(id) = unit.dwo_id => self.skeleton(id)?,
            Some(unit) => self.unit_at(unit.header.offset().0),
            None => None,
        };
        let answer = match lazy {
            // Without the entries, the line could be that of any function that was inlined.
            Some(lazy) if !matches!(lazy.split.get(), Some(Err(_))) => {
                query(lazy, self.with_split_units(context.find_frames(address.0))??)
            }
            _ => Ok(Vec::new()),
        };
        pool().push(context);
        answer
    }

    /// Finishes a lookup of addr2line's, which stops to ask for each split unit that it needs.
    fn with_split_units<L: LookupContinuation<Buf = Reader<'a>>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> Fallible<L::Output> {
        loop {
            match lookup {
                LookupResult::Output(output) => return Ok(output),
                LookupResult::Load { load, continuation } => {
                    let split = self.skeleton(load.dwo_id)?.map(|lazy| self.split(lazy)).transpose()?.flatten();
                    lookup = continuation.resume(split.map(|split| split.dwarf.clone()));
                }
            }
        }
    }

    fn skeleton(&self, id: gimli::DwoId) -> Fallible<Option<&LazyUnit<'a>>> {
        let collect = || {
            let mut skeletons = HashMap::default();
            for (index, lazy) in self.units.iter().enumerate() {
                skeletons.extend(self.parsed(lazy)?.dwo_id.map(|id| (id, index)));
            }
            Ok(skeletons)
        };
        let skeletons = self.skeletons.get_or_init(collect).as_ref().map_err(Clone::clone)?;
        Ok(skeletons.get(&id).map(|&index| &self.units[index]))
    }

    /// None if the unit is whole, or if its other half cannot be had, which [`Source::warnings`] then says.
    fn split<'s>(&'s self, lazy: &'s LazyUnit<'a>) -> Fallible<Option<&'s SplitUnit<'a>>> {
        let skeleton = self.parsed(lazy)?;
        let Some(id) = skeleton.dwo_id else { return Ok(None) };
        Ok(lazy.split.get_or_init(|| self.split_files.load(skeleton, id)).as_ref().ok())
    }

    /// The unit that holds `offset` of the section of entries.
    pub(super) fn unit_at(&self, offset: usize) -> Option<&LazyUnit<'a>> {
        self.units[..self.units.partition_point(|unit| unit.header.offset().0 <= offset)].last()
    }

    pub(super) fn parsed<'s>(&'s self, lazy: &'s LazyUnit<'a>) -> Fallible<UnitRef<'s, 'a>> {
        let unit = lazy.unit.get_or_init(|| Ok(self.dwarf.unit(lazy.header)?));
        unit.as_ref().map(|unit| unit.unit_ref(&self.dwarf)).map_err(Clone::clone)
    }

    /// The unit with the entries of functions and variables.
    pub(super) fn entries<'s>(&'s self, lazy: &'s LazyUnit<'a>) -> Fallible<UnitRef<'s, 'a>> {
        self.split(lazy)?.map_or_else(|| self.parsed(lazy), |split| Ok(split.unit.unit_ref(&split.dwarf)))
    }

    pub(super) fn lines<'s>(&'s self, lazy: &'s LazyUnit<'a>) -> Fallible<&'s LineTable> {
        let build =
            || LineTable::new(self.parsed(lazy)?, |address| self.code.iter().any(|range| range.contains(&address)));
        lazy.lines.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    /// The name, file and line that an entry, or one that it refers to, declares.
    pub(super) fn declared<'s>(&'s self, mut lazy: &'s LazyUnit<'a>, mut offset: UnitOffset) -> Fallible<Declaration> {
        let mut declared = Declaration::default();
        let mut line = None;
        let mut module = self;
        for _ in 0..MAX_REFERENCES {
            let unit = module.entries(lazy)?;
            let entry = unit.entry(offset)?;
            line = line.or(entry.attr_value(gimli::DW_AT_decl_line).and_then(|value| value.udata_value()));
            if declared.location.is_none()
                && let Some(AttributeValue::FileIndex(index)) = entry.attr_value(gimli::DW_AT_decl_file)
            {
                declared.location = module.lines(lazy)?.location(index, 0);
            }
            if declared.name.is_none()
                && let Some(name) = entry.attr_value(gimli::DW_AT_name)
            {
                declared.name = Some(unit.attr_string(name)?.to_string_lossy().into_owned());
            }
            match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(next)) => offset = next,
                Some(AttributeValue::DebugInfoRef(DebugInfoOffset(next)))
                    if let Some(other) = module.unit_at(next).filter(|_| unit.dwo_id.is_none()) =>
                {
                    lazy = other;
                    offset = UnitOffset(next - other.header.offset().0);
                }
                Some(AttributeValue::DebugInfoRefSup(DebugInfoOffset(next)))
                    if let Some(alternate) = &module.alternate
                        && let Some(other) = alternate.unit_at(next) =>
                {
                    module = alternate;
                    lazy = other;
                    offset = UnitOffset(next - other.header.offset().0);
                }
                _ => break,
            }
        }
        if let (Some(location), Some(line)) = (&mut declared.location, line) {
            location.line = line as u32;
        }
        Ok(declared)
    }

    /// Fills in the declaration of the frame whose entry is at `offset`, and returns the discriminator of its call.
    fn add_details(&self, lazy: &LazyUnit<'a>, offset: UnitOffset, frame: &mut Frame) -> Fallible<u32> {
        let unit = self.entries(lazy)?;
        let entry = unit.entry(offset)?;
        let start = entry.attr_value(gimli::DW_AT_low_pc).map(|value| unit.attr_address(value)).transpose()?.flatten();
        frame.declaration = Declaration { address: start.map(Address), ..self.declared(lazy, offset)? };
        let discriminator = entry.attr_value(gimli::DW_AT_GNU_discriminator).and_then(|value| value.udata_value());
        Ok(discriminator.unwrap_or(0) as u32)
    }

    fn all_variables(&self) -> Fallible<HashMap<u64, Location>> {
        let mut variables = HashMap::default();
        for lazy in &self.units {
            let unit = self.entries(lazy)?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                let place = entry.attr_value(gimli::DW_AT_location).filter(|_| entry.tag() == gimli::DW_TAG_variable);
                let expression = place.and_then(|value| value.exprloc_value());
                let start = match expression.map(|place| place.operations(unit.encoding()).next()) {
                    Some(Ok(Some(gimli::Operation::Address { address }))) => address,
                    Some(Ok(Some(gimli::Operation::AddressIndex { index }))) => unit.address(index)?,
                    _ => continue,
                };
                variables.extend(self.declared(lazy, entry.offset())?.location.map(|location| (start, location)));
            }
        }
        Ok(variables)
    }
}

impl<'a> Source<'a> for Module<'a> {
    fn frames(&self, address: Address, detailed: bool) -> Fallible<Vec<Frame>> {
        self.search(address, |lazy, mut chain| {
            let mut frames = Vec::new();
            let mut discriminator = 0;
            while let Some(found) = chain.next()? {
                let location = match found.location {
                    _ if frames.is_empty() => {
                        self.lines(lazy)?.rows(address..address + Offset(1)).next().map(|row| row.location)
                    }
                    Some(addr2line::Location { file: Some(file), line, column }) => Some(Location {
                        file: file.into(),
                        line: line.unwrap_or(0),
                        column: column.unwrap_or(0),
                        discriminator,
                    }),
                    _ => None,
                };
                let function = found.function.map(|function| function.name.slice().to_str_lossy().into_owned());
                let mut frame = Frame { function, location, declaration: Declaration::default() };
                if let Some(offset) = found.dw_die_offset.filter(|_| detailed) {
                    discriminator = self.add_details(lazy, offset, &mut frame)?;
                }
                frames.push(frame);
            }
            Ok(frames)
        })
    }

    fn scopes(&self, address: Address) -> Fallible<Vec<usize>> {
        self.search(address, |_, mut chain| {
            let mut scopes = Vec::new();
            while let Some(frame) = chain.next()? {
                scopes.extend(frame.dw_die_offset.map(|offset| offset.0));
            }
            scopes.reverse();
            Ok(scopes)
        })
    }

    fn rows(&self, range: Range<Address>) -> Fallible<Vec<Row>> {
        let mut rows = Vec::new();
        for unit in &self.units {
            rows.extend(self.lines(unit)?.rows(range.clone()));
        }
        rows.sort_by_key(|row| row.address);
        Ok(rows)
    }

    fn variable(&self, address: Address) -> Fallible<Option<Location>> {
        let variables = self.variables.get_or_init(|| self.all_variables());
        Ok(variables.as_ref().map_err(Clone::clone)?.get(&address.0).cloned())
    }

    fn locals(&self, address: Address) -> Fallible<Vec<Local>> {
        self.search(address, |lazy, mut chain| {
            let innermost = chain.next()?.and_then(|frame| frame.dw_die_offset);
            innermost.map_or(Ok(Vec::new()), |offset| self.locals_of(lazy, offset))
        })
    }

    fn files(&self) -> Fallible<Vec<File>> {
        let mut files = Vec::new();
        for unit in &self.units {
            files.extend(self.lines(unit)?.files.iter().flatten().cloned());
        }
        Ok(files)
    }

    fn units(&self) -> Fallible<Vec<Unit>> {
        let text = |value: Option<Reader>| value.map_or(String::new(), |text| text.to_string_lossy().into_owned());
        let describe =
            |lazy| Ok(Unit { name: text(self.entries(lazy)?.name), folder: text(self.parsed(lazy)?.comp_dir) });
        self.units.iter().map(describe).collect()
    }

    fn symbols(&self) -> Option<Symbols<'a>> {
        self.separate_file.as_ref().map(Symbols::new)
    }

    fn separate_file(&self) -> Option<&object::File<'a>> {
        self.separate_file.as_ref()
    }

    fn warnings(&self) -> Vec<String> {
        let causes = self.units.iter().filter_map(|lazy| lazy.split.get()?.as_ref().err());
        let of_units =
            causes.map(|cause| format!("a unit's split DWARF is not used, so its code has no lines: {}", cause.0));
        self.lack_of_alternate.iter().cloned().chain(of_units).collect()
    }
}
