//! Mach-O objects.
//!
//! Mach-O has no COMDAT. A linker cuts each section at its symbols, and keeps or drops the parts one by one, so those
//! are the pieces here. The two pseudo-probe sections have no symbols, and are cut into their entries.

use memchr::memmem;
use probelink_comdat::pseudo::ByteOrder;
use probelink_comdat::{Alignment, Offset, Piece, PieceIndex, Section, SectionIndex};
use probelink_dtrace::{SYMBOL_PREFIX, SiteSymbol, Symbol};
use probelink_formats::FormatError;
use probelink_formats::macho::{self, Cpu, MachO, SymbolIndex};

use crate::arch::{self, ArchHandler, Relocation, SiteFault};
use crate::error::Error;
use crate::object::{Binding, Object};
use crate::read::fault::{Budget, Fault, damaged};
use crate::read::probes::Probes;
use crate::read::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};

/// On arm64, an entry of this type gives the next one an addend.
const ARM64_RELOC_ADDEND: u8 = 10;

fn is_stream(section: &macho::Section, name: &str) -> bool {
    section.name == name.as_bytes() && [MACHO_SEGMENT.as_bytes(), b"__LLVM"].contains(&section.segment)
}

pub(super) fn probes(file: &MachO) -> Probes {
    let named = || memmem::find(file.strings(), SYMBOL_PREFIX.as_bytes()).is_some();
    let streams = |section| is_stream(section, MACHO_RECORDS) || is_stream(section, MACHO_DESCRIPTORS);
    Probes {
        // Undefined symbols come last.
        dtrace: file.is_object() && named() && file.symbols().rev().any(|symbol| is_dtrace(&symbol)),
        pseudo: file.is_object() && file.sections().iter().any(streams),
    }
}

/// A DTrace symbol. Only that of a site may have relocations; of the others, the text serves the error.
type Target<'a> = Result<SiteSymbol<'a>, &'a str>;

/// The stretch of the symbol table from its first DTrace symbol to its last. Assemblers sort them side by side.
#[derive(Default)]
struct DtraceSymbols<'a> {
    first: u32,
    targets: Vec<Option<Target<'a>>>,
}

impl<'a> DtraceSymbols<'a> {
    /// They must come in the order of the table.
    fn push(&mut self, index: SymbolIndex, target: Target<'a>) {
        if self.targets.is_empty() {
            self.first = index.0;
        }
        self.targets.resize((index.0 - self.first) as usize, None);
        self.targets.push(Some(target));
    }

    fn get(&self, index: SymbolIndex) -> Option<&Target<'a>> {
        self.targets.get(index.0.wrapping_sub(self.first) as usize)?.as_ref()
    }
}

struct State<'f, 'a> {
    file: &'f MachO<'a>,
    object: Object<'a>,
    /// For each piece so far, the best of its names.
    names: Vec<&'a [u8]>,
    dtrace: DtraceSymbols<'a>,
    budget: Budget,
}

pub(super) fn read<'a>(name: &str, bytes: &'a [u8], handler: Option<&'a dyn ArchHandler>) -> Result<Object<'a>, Fault> {
    let file = MachO::parse(bytes)?;
    if !file.is_object() {
        return Err(FormatError::new("a linked image, not an object").into());
    }
    let mut object = Object::new(name, handler.or(arch::for_cpu_type(file.cpu().family)));
    object.target.get_or_insert_with(|| file.cpu().to_string());
    let mut state =
        State { file: &file, object, names: Vec::new(), dtrace: DtraceSymbols::default(), budget: Budget(bytes.len()) };

    let mut defined = vec![Vec::new(); file.sections().len()];
    for symbol in file.symbols() {
        if let Some(section) = symbol.section() {
            let Some(list) = defined.get_mut(section.0 as usize) else {
                return damaged("a symbol's section does not exist");
            };
            list.push(symbol);
        } else if is_dtrace(&symbol) {
            state.add_dtrace_symbol(&symbol).map_err(Fault::Located)?;
        }
    }
    let mut streams = Vec::new();
    for (header, symbols) in file.sections().iter().zip(defined) {
        let mut section = Section::new(header.name);
        section.output.segment = header.segment;
        let (index, contents) = (state.object.add_section(section), file.contents(header)?);
        state.budget.spend(contents.len())?;
        if is_stream(header, MACHO_RECORDS) || is_stream(header, MACHO_DESCRIPTORS) {
            if file.relocations(header)?.next().is_some() {
                return Err(
                    FormatError::new(format!("pseudo-probe section {} has relocations", header.full_name())).into()
                );
            }
            streams.push((index, contents, is_stream(header, MACHO_RECORDS)));
        } else if !header.is_metadata() {
            state.cut(index, header, contents, symbols)?;
            state.find_sites(index, header)?;
        }
    }
    if let Some(symbol) = file.indirect_symbols().find_map(|index| state.dtrace.get(index)) {
        let symbol = symbol.map_or_else(|text| text, |site| site.as_str());
        return Err(Fault::Located(state.object.site_error(
            symbol,
            b"indirect symbols",
            Offset(0),
            SiteFault::NotABranch,
        )));
    }
    let mut object = state.object;
    object.check_overlap().map_err(Fault::Located)?;
    for (index, contents, is_records) in streams {
        let add = if is_records { Object::add_records } else { Object::add_descriptors };
        add(&mut object, index, contents, ByteOrder::Little).map_err(Fault::Located)?;
    }
    object.is_checked = true;
    Ok(object)
}

impl<'a> State<'_, 'a> {
    fn add_dtrace_symbol(&mut self, symbol: &macho::Symbol<'a>) -> Result<(), Error> {
        let parsed =
            Symbol::parse(symbol.name()).map_err(|cause| Error::Symbol { object: self.object.name().into(), cause })?;
        match parsed {
            Some(Symbol::Site(site)) => self.dtrace.push(symbol.index, Ok(site)),
            Some(Symbol::Type(facts)) => {
                self.object.add_type_symbol(facts);
                self.dtrace.push(symbol.index, Err(facts.as_str()));
            }
            None => {}
        }
        Ok(())
    }

    /// Makes a piece of each run between symbols.
    fn cut(
        &mut self,
        index: SectionIndex,
        header: &macho::Section,
        contents: &'a [u8],
        mut symbols: Vec<macho::Symbol<'a>>,
    ) -> Result<(), Fault> {
        // A label at the very end names no bytes.
        symbols.retain(|symbol| header.offset_of(symbol.address).is_some());
        symbols.sort_unstable_by_key(|symbol| (symbol.address, symbol.index));
        let start = |run: &[macho::Symbol]| run.first().map_or(0, |symbol| symbol.address.0 - header.address.0);
        let unnamed = (header.size > 0 && (symbols.is_empty() || start(&symbols) > 0)).then_some(&[][..]);
        let mut runs = unnamed.into_iter().chain(symbols.chunk_by(|a, b| a.address == b.address)).peekable();

        while let Some(run) = runs.next() {
            let (offset, end) = (start(run), runs.peek().map_or(header.size, |next| start(next)));
            let mut piece = Piece::new(index, contents.get(offset as usize..end as usize).unwrap_or_default());
            (piece.offset, piece.size) = (Offset(offset), end - offset);
            // A piece that continues the one before it must get no padding.
            let stands_alone = self.file.has_subsections() && !run.iter().all(macho::Symbol::is_alternate_entry);
            if offset == 0 || stands_alone {
                piece.alignment = Alignment::from_exponent(offset.trailing_zeros())
                    .map_or(header.alignment, |alignment| alignment.min(header.alignment));
            }
            let piece = self.object.add_piece(piece);
            let mut best = (0, &[][..]);
            for symbol in run {
                let name = symbol.name();
                self.budget.spend(name.len() / 64)?;
                let (rank, binding) = match (symbol.is_weak(), symbol.is_external()) {
                    (true, _) => (3, Binding::Weak),
                    (_, true) => (3, Binding::Global),
                    _ => (if matches!(name.first(), Some(b'l' | b'L')) { 1 } else { 2 }, Binding::Local),
                };
                self.object.define(name, piece, binding);
                if rank > best.0 {
                    best = (rank, name);
                }
            }
            self.names.push(best.1);
        }
        Ok(())
    }

    fn find_sites(&mut self, section: SectionIndex, header: &macho::Section) -> Result<(), Fault> {
        if self.dtrace.targets.is_empty() {
            return Ok(());
        }
        let is_site = |entry: &macho::Relocation| entry.symbol.is_some_and(|index| self.dtrace.get(index).is_some());
        self.object.sites.reserve(self.file.relocations(header)?.filter(is_site).count());
        let is_arm64 = matches!(self.file.cpu().family, Cpu::ARM64 | Cpu::ARM64_32);
        let mut after_addend = false;
        let mut hint = PieceIndex(self.names.len() as u32);
        for entry in self.file.relocations(header)? {
            self.budget.spend(1)?;
            let has_addend = std::mem::replace(&mut after_addend, is_arm64 && entry.kind == ARM64_RELOC_ADDEND);
            let Some(&symbol) = entry.symbol.and_then(|index| self.dtrace.get(index)) else { continue };
            let Some(piece) = self.piece_at(section, entry.offset, hint) else {
                return damaged("a relocation is outside its section");
            };
            hint = piece;
            let function = self.names[piece.0 as usize];
            let offset = Offset(entry.offset.0 - self.object[piece].offset.0);
            let fault = match symbol {
                Ok(_) if has_addend => SiteFault::Addend,
                // `ld -r` takes the mark of code off a section with a name of the user's, so the instruction decides.
                Ok(symbol) if !function.is_empty() => {
                    let relocation = Relocation {
                        offset,
                        kind: entry.kind.into(),
                        pc_relative: entry.pc_relative,
                        size: 1 << entry.length,
                    };
                    self.object.add_site(symbol, piece, function, relocation).map_err(Fault::Located)?;
                    continue;
                }
                Ok(_) if header.is_code() => SiteFault::NoFunction,
                _ => SiteFault::NotABranch,
            };
            let place = if function.is_empty() { header.full_name().into_bytes() } else { function.to_vec() };
            let symbol = symbol.map_or_else(|text| text, |site| site.as_str());
            return Err(Fault::Located(self.object.site_error(symbol, &place, offset, fault)));
        }
        Ok(())
    }

    /// The piece that holds `offset`. Compilers list relocations downwards, so it is mostly `hint` or the one before.
    fn piece_at(&self, section: SectionIndex, offset: Offset, hint: PieceIndex) -> Option<PieceIndex> {
        let mut likely = [hint, PieceIndex(hint.0.wrapping_sub(1))].into_iter();
        likely
            .find(|&piece| self.object.holds(piece, section, offset))
            .or_else(|| self.object.piece_at(section, offset))
    }
}

/// Whether a Mach-O symbol is one that the pass makes disappear.
pub(crate) fn is_dtrace(symbol: &probelink_formats::macho::Symbol) -> bool {
    symbol.is_undefined() && symbol.starts_with(SYMBOL_PREFIX.as_bytes()) && Symbol::is_dtrace(symbol.name())
}
