//! Reads the procedures, lines and inlined calls of a PDB into tables.

use foldhash::HashMap;
use pdb2::{
    AddressMap, BinaryAnnotation, FallibleIterator, FileIndex, InlineSiteSymbol, LineInfo, LineProgram, ModuleInfo,
    PdbInternalSectionOffset, ProcedureSymbol, StringRef, StringTable, SymbolData, SymbolIndex,
};
use probelink::{Address, Offset};

use crate::debug::msf;
use crate::debug::pdb::names::InlineeNames;
use crate::debug::pdb::tables::{InlinedCall, Pdb, Procedure, Span};
use crate::error::{Cause, Fallible};
use crate::store::Store;

const PUBLIC: u16 = 0x110e;
/// Local and global, each with a type or an id.
const PROCEDURES: [u16; 4] = [0x110f, 0x1110, 0x1146, 0x1147];
const INLINED_CALLS: [u16; 2] = [0x114d, 0x115d];
/// Far above what compilers inline.
const MAX_DEPTH: usize = 1024;

struct Reader<'r, 'a> {
    tables: Pdb<'a>,
    store: &'a Store,
    base: Address,
    addresses: &'r AddressMap<'a>,
    /// A PDB without lines has none.
    strings: Option<StringTable<'a>>,
    names: InlineeNames<'r, 'a>,
    files: HashMap<StringRef, usize>,
}

/// What one object has put into the PDB.
struct Module<'m> {
    program: LineProgram<'m>,
    inlinees: HashMap<pdb2::IdIndex, pdb2::Inlinee<'m>>,
    /// All its lines, by address.
    lines: Vec<(Address, LineInfo)>,
}

/// How far the first line of an inlined call is from the declaration of its function, which the crate keeps to itself.
fn distance_to_first_line(call: &InlineSiteSymbol) -> Fallible<i32> {
    let mut distance: i32 = 0;
    let mut annotations = call.annotations.iter();
    while let Some(annotation) = annotations.next()? {
        if let BinaryAnnotation::ChangeLineOffset(lines) | BinaryAnnotation::ChangeCodeOffsetAndLineOffset(_, lines) =
            annotation
        {
            distance = distance.wrapping_add(lines);
        }
        if annotation.emits_line_info() {
            break;
        }
    }
    Ok(distance)
}

impl<'a> Pdb<'a> {
    /// Why this is not the PDB that `entry` asks for.
    pub fn mismatch(bytes: &[u8], entry: &object::CodeView) -> Fallible<Option<&'static str>> {
        let mut pdb = msf::open(bytes)?;
        let information = pdb.pdb_information()?;
        if information.guid.to_bytes_le() != entry.guid() {
            return Ok(Some("its GUID does not match the image's"));
        }
        // Tools that add to a PDB raise the age in its first stream, and leave this one.
        let age = pdb.debug_information()?.age().unwrap_or(information.age);
        Ok((age != entry.age()).then_some("its age does not match the image's"))
    }

    /// `base` is the address at which the image would be loaded.
    pub fn read(bytes: &'a [u8], base: u64, store: &'a Store) -> Fallible<Self> {
        let mut pdb = msf::open(bytes)?;
        let ids = pdb.id_information()?;
        let types = pdb.type_information()?;
        // The crate makes space for as many items as a header claims.
        if ids.len().max(types.len()) > bytes.len() {
            return Err(Cause::new("cut or damaged PDB: it claims more types than it has space for"));
        }
        let strings = match pdb.string_table() {
            Err(pdb2::Error::StreamNameNotFound) => None,
            table => Some(table?),
        };
        let mut reader = Reader {
            tables: Self {
                procedures: Vec::new(),
                publics: Vec::new(),
                calls: Vec::new(),
                files: Vec::new(),
                modules: Vec::new(),
            },
            store,
            base: Address(base),
            addresses: &pdb.address_map()?,
            strings,
            names: InlineeNames::new(&ids, &types, store)?,
            files: HashMap::default(),
        };
        reader.read_publics(&pdb.global_symbols()?, &pdb.sections()?.into_iter().flatten().collect::<Vec<_>>())?;
        let information = pdb.debug_information()?;
        let mut modules = information.modules()?;
        let mut left = bytes.len();
        while let Some(module) = modules.next()? {
            let Some(contents) = pdb.module_info(&module)? else { continue };
            let before = reader.tables.procedures.len();
            reader.read_module(&contents, &mut left)?;
            if reader.tables.procedures.len() > before {
                reader.tables.modules.push(module.module_name().into_owned());
            }
        }
        reader.tables.procedures.sort_by_key(|procedure| procedure.addresses.start);
        Ok(reader.tables)
    }
}

impl<'a> Reader<'_, 'a> {
    /// None for code that the linker has dropped.
    fn address(&self, place: PdbInternalSectionOffset) -> Option<Address> {
        Some(self.base + Offset(place.to_rva(self.addresses)?.0.into()))
    }

    fn read_publics(&mut self, table: &pdb2::SymbolTable, sections: &[pdb2::ImageSectionHeader]) -> Fallible<()> {
        // A name of nothing ends each section, so that no symbol reaches past its own.
        for section in sections {
            let end = u64::from(section.virtual_address) + u64::from(section.virtual_size);
            self.tables.publics.push((self.base + Offset(end), ""));
        }
        let mut symbols = table.iter();
        while let Some(symbol) = symbols.next()? {
            if symbol.raw_kind() == PUBLIC
                && let SymbolData::Public(public) = symbol.parse()?
                && let Some(section) = sections.get(usize::from(public.offset.section).wrapping_sub(1))
                && section.characteristics.execute()
                && let Some(address) = self.address(public.offset)
            {
                self.tables.publics.push((address, self.store.keep_text(public.name.to_string().into_owned())));
            }
        }
        self.tables.publics.sort_unstable();
        Ok(())
    }

    fn file(&mut self, program: &LineProgram, index: FileIndex) -> Fallible<usize> {
        let name = program.get_file_info(index)?.name;
        if let Some(&known) = self.files.get(&name) {
            return Ok(known);
        }
        let strings = self.strings.as_ref().ok_or_else(|| Cause::new("cut or damaged PDB: it has no file names"))?;
        self.files.insert(name, self.tables.files.len());
        self.tables.files.push(name.to_string_lossy(strings)?.into());
        Ok(self.tables.files.len() - 1)
    }

    fn span(&mut self, module: &Module, line: &LineInfo, addresses: std::ops::Range<Address>) -> Fallible<Span> {
        let file = self.file(&module.program, line.file_index)?;
        Ok(Span { addresses, file, line: line.line_start, column: line.column_start.unwrap_or(0), call: None })
    }

    /// `left` is how many more symbols and lines the file could hold, if no two modules share a stream.
    fn read_module(&mut self, contents: &ModuleInfo, left: &mut usize) -> Fallible<()> {
        let mut spend = |count: usize| {
            *left = left.checked_sub(count).ok_or_else(|| Cause::new("cut or damaged PDB: its modules overlap"))?;
            Ok::<(), Cause>(())
        };
        // First, since this checks a size that the next takes on trust.
        let mut symbols = contents.symbols()?;
        let program = contents.line_program()?;
        let mut lines: Vec<_> =
            program.lines().filter_map(|line| Ok(self.address(line.offset).zip(Some(line)))).collect()?;
        lines.sort_by_key(|(address, _)| *address);
        spend(lines.len())?;
        let inlinees = contents.inlinees()?.map(|inlinee| Ok((inlinee.index(), inlinee))).collect()?;
        let module = Module { program, inlinees, lines };

        // The procedure being read, and where it and each open call in it end.
        let mut start = None;
        let mut ends: Vec<SymbolIndex> = Vec::new();
        let first = self.tables.procedures.len();
        while let Some(symbol) = symbols.next()? {
            spend(1)?;
            while ends.pop_if(|end| *end <= symbol.index()).is_some() {}
            if !PROCEDURES.contains(&symbol.raw_kind()) && !INLINED_CALLS.contains(&symbol.raw_kind()) {
                continue;
            }
            match symbol.parse()? {
                SymbolData::Procedure(procedure) => {
                    ends = vec![procedure.end];
                    start = self.add_procedure(&module, &procedure)?.then_some(procedure.offset);
                }
                SymbolData::InlineSite(call) if let Some(start) = start.filter(|_| !ends.is_empty()) => {
                    self.add_call(&module, &call, start, ends.len())?;
                    ends.push(call.end);
                }
                _ => {}
            }
        }
        for spans in self.tables.procedures[first..].iter_mut().flat_map(|procedure| &mut procedure.depths) {
            spans.sort_by_key(|span| span.addresses.start);
        }
        Ok(())
    }

    /// Returns whether it is in the image.
    fn add_procedure(&mut self, module: &Module, procedure: &ProcedureSymbol) -> Fallible<bool> {
        let Some(start) = self.address(procedure.offset) else { return Ok(false) };
        let end = start + Offset(procedure.len.into());
        let from = |edge: Address| module.lines.partition_point(|(address, _)| *address < edge);
        let lines = &module.lines[from(start)..from(end.max(start))];
        let mut spans = Vec::new();
        let mut runs = lines.chunk_by(|a, b| a.0 == b.0).peekable();
        while let Some(run) = runs.next() {
            let mut address = run[0].0;
            let next = runs.peek().map_or(end, |next| next[0].0);
            // Where several lines start at once, llvm-symbolizer gives the first of them one byte.
            if run.len() > 1 {
                spans.push(self.span(module, &run[0].1, address..address + Offset(1))?);
                address = address + Offset(1);
            }
            if address < next {
                spans.push(self.span(module, &run[run.len() - 1].1, address..next)?);
            }
        }
        let publics = &self.tables.publics;
        let mut here = publics[publics.partition_point(|(address, _)| *address < start)..].iter();
        let name = match here.find(|(_, name)| !name.is_empty()) {
            Some(&(address, name)) if address == start => name,
            _ => self.store.keep_text(procedure.name.to_string().into_owned()),
        };
        self.tables.procedures.push(Procedure { addresses: start..end, name, depths: vec![spans] });
        Ok(true)
    }

    fn add_call(
        &mut self,
        module: &Module,
        call: &InlineSiteSymbol,
        start: PdbInternalSectionOffset,
        depth: usize,
    ) -> Fallible<()> {
        let inlinee = module.inlinees.get(&call.inlinee);
        let inlinee = inlinee.ok_or_else(|| Cause::new("cut or damaged PDB: an inlined function has no lines"))?;
        if depth > MAX_DEPTH {
            return Err(Cause(format!("calls are inlined more than {MAX_DEPTH} deep")));
        }
        let mut spans = Vec::new();
        let mut lines = inlinee.lines(start, call);
        while let Some(line) = lines.next()? {
            if let (Some(address), Some(length @ 1..)) = (self.address(line.offset), line.length) {
                let span = self.span(module, &line, address..address + Offset(length.into()))?;
                spans.push(Span { call: Some(self.tables.calls.len()), ..span });
            }
        }
        let first_line = inlinee.lines(start, call).next()?.map_or(0, |line| line.line_start);
        let declared_at = first_line.wrapping_add_signed(distance_to_first_line(call)?.wrapping_neg());
        self.tables.calls.push(InlinedCall { function: self.names.get(call.inlinee)?, declared_at });
        if let Some(Procedure { depths, .. }) = self.tables.procedures.last_mut() {
            depths.resize_with(depths.len().max(depth + 1), Vec::new);
            depths[depth].append(&mut spans);
        }
        Ok(())
    }
}
