//! COFF objects, plain and bigobj, read as lld-link reads them.
//!
//! A COMDAT section's own symbol has an auxiliary record with the selection and, for an associative one, the parent.
//! The next symbol in the section is its *leader*, whose name is the key. Only an external leader competes.

use foldhash::HashMap;
use object::pe::{self, AnonObjectHeaderBigobj, ImageFileHeader};
use object::read::coff::{CoffHeader, SectionTable, Symbol as _, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};
use probelink_comdat::pseudo::ByteOrder;
use probelink_comdat::{Alignment, Group, Key, Membership, Piece, PieceIndex, Rules, Section, Selection};
use probelink_formats::{FileKind, FormatError};

use crate::object::{Binding, Object};
use crate::read::fault::{Budget, Fault, damaged};
use crate::read::section_names::{DESCRIPTORS, RECORDS};

const LINK_REMOVE: u32 = 0x800;
const LINK_COMDAT: u32 = 0x1000;
/// Contents and permissions, which split an output section.
const OUTPUT_FLAGS: u32 = 0xfe00_00e0;
const ASSOCIATIVE: u8 = 5;

/// Within an object, ordinary sections come first, then COMDATs by leader, then children.
const COMDAT_RANK: u64 = 1 << 32;
const CHILD_RANK: u64 = 2 << 32;

/// MinGW ties these to `.text$f` by their suffix.
const UNWIND_PREFIXES: [&[u8]; 3] = [b".xdata$", b".pdata$", b".eh_frame$"];

type Tables<'a, Header> = (&'a Header, SectionTable<'a>, SymbolTable<'a, &'a [u8], Header>);

fn tables<Header: CoffHeader>(bytes: &[u8]) -> Result<Tables<'_, Header>, FormatError> {
    let mut offset = 0;
    let header = Header::parse(bytes, &mut offset)?;
    Ok((header, header.sections(bytes, offset)?, header.symbols(bytes)?))
}

pub(super) fn has_probes(bytes: &[u8]) -> Result<bool, FormatError> {
    fn look<Header: CoffHeader>(bytes: &[u8]) -> Result<bool, FormatError> {
        let (_, sections, symbols) = tables::<Header>(bytes)?;
        Ok(sections
            .iter()
            .any(|header| header.name(symbols.strings()).is_ok_and(|name| name.starts_with(RECORDS.as_bytes()))))
    }
    if FileKind::of(bytes) == FileKind::CoffBig {
        look::<AnonObjectHeaderBigobj>(bytes)
    } else {
        look::<ImageFileHeader>(bytes)
    }
}

pub(super) fn read<'a>(name: &str, bytes: &'a [u8], rules: Rules) -> Result<Object<'a>, Fault> {
    match FileKind::of(bytes) {
        FileKind::CoffBig => read_as::<AnonObjectHeaderBigobj>(name, bytes, rules),
        _ => read_as::<ImageFileHeader>(name, bytes, rules),
    }
}

fn before_dollar(name: &[u8]) -> &[u8] {
    name.split(|&byte| byte == b'$').next().unwrap_or(name)
}

fn describe(name: &[u8], flags: u32, rules: Rules) -> Section<'_> {
    let stem = before_dollar(name);
    let mut section = Section::new(name);
    section.output.section =
        &stem[..stem.iter().skip(1).position(|&byte| byte == b'.').map_or(stem.len(), |dot| dot + 1)];
    section.output.flags = flags & OUTPUT_FLAGS;
    // GCC appends the function's name to these, with no wish for an order.
    let per_function = [&b".text"[..], b".data", b".rdata", b".pdata", b".xdata", b".eh_frame"].contains(&stem);
    section.sort_key = if rules == Rules::MinGw && flags & LINK_COMDAT != 0 && per_function { stem } else { name };
    section
}

fn selection(number: u8) -> Result<Selection, Fault> {
    Ok(match number {
        1 => Selection::NoDuplicates,
        2 => Selection::Any,
        3 => Selection::SameSize,
        4 => Selection::ExactMatch,
        6 => Selection::Largest,
        7 => Selection::Newest,
        _ => return Err(FormatError::new(format!("unknown COMDAT selection {number}")).into()),
    })
}

fn read_as<'a, Header: CoffHeader>(name: &str, bytes: &'a [u8], rules: Rules) -> Result<Object<'a>, Fault> {
    let (header, sections, symbols) = tables::<Header>(bytes)?;
    let (mut object, mut budget) = (Object::new(name, None), Budget(bytes.len()));
    object.target =
        Some(header.machine().0).filter(|&machine| machine != 0).map(|machine| format!("COFF machine {machine:#x}"));

    // A COMDAT is an orphan until its leader or its parent turns up.
    let mut pieces: Vec<Option<PieceIndex>> = vec![None; sections.len()];
    for (header, slot) in sections.iter().zip(&mut pieces) {
        let (name, flags) = (header.name(symbols.strings())?, header.characteristics.get(LE).0);
        if flags & LINK_REMOVE != 0 || name.starts_with(b".debug$") {
            continue;
        }
        let Ok(contents) = header.coff_data(bytes) else { return damaged("a section ends past the end of the file") };
        budget.spend(contents.len())?;
        let index = object.add_section(describe(name, flags, rules));
        if name == DESCRIPTORS.as_bytes() {
            object.add_descriptors(index, contents, ByteOrder::Little).map_err(Fault::Located)?;
            continue;
        }
        let mut piece = Piece::new(index, contents);
        piece.size = header.size_of_raw_data.get(LE).into();
        piece.alignment = Alignment::from_bytes(header.coff_alignment()).unwrap_or_default();
        piece.membership = if flags & LINK_COMDAT == 0 { Membership::Alone } else { Membership::Orphan };
        let piece = *slot.insert(object.add_piece(piece));
        if name == RECORDS.as_bytes() {
            object.mark_records(piece, ByteOrder::Little).map_err(Fault::Located)?;
        }
    }
    let mut comdats = Comdats { waiting: vec![None; object.pieces().len()], object, pieces };
    for (index, symbol) in symbols.iter() {
        let Some(section) = symbol.section() else { continue };
        let Some(piece) = comdats.piece_of(section.0)? else { continue };
        if symbol.has_aux_section() {
            comdats.take_section_symbol(piece, index, symbols.aux_section(index)?, Header::is_type_bigobj())?;
        } else {
            let is_external = symbol.storage_class() == pe::IMAGE_SYM_CLASS_EXTERNAL;
            comdats.take_definition(piece, index, symbol.name(symbols.strings())?, is_external)?;
        }
    }
    if rules == Rules::MinGw {
        comdats.adopt_unwind_data();
    }
    comdats.finish()
}

/// A COMDAT whose leader has not come yet.
#[derive(Clone, Copy)]
struct Waiting {
    selection: u8,
    declared_size: u32,
    section_symbol: SymbolIndex,
}

/// An object whose symbols are being read.
struct Comdats<'a> {
    object: Object<'a>,
    /// For each section, unless it was left out.
    pieces: Vec<Option<PieceIndex>>,
    /// For each piece.
    waiting: Vec<Option<Waiting>>,
}

impl<'a> Comdats<'a> {
    /// Sections are numbered from 1.
    fn piece_of(&self, number: usize) -> Result<Option<PieceIndex>, Fault> {
        let Some(index) = number.checked_sub(1) else { return Ok(None) };
        match self.pieces.get(index) {
            Some(&piece) => Ok(piece),
            None => damaged("a section number is out of range"),
        }
    }

    fn set_rank(&mut self, piece: PieceIndex, class: u64, symbol: SymbolIndex) {
        let section = self.object[piece].section;
        self.object[section].rank = class + symbol.0 as u64;
    }

    fn make_child(&mut self, piece: PieceIndex, parent: PieceIndex, symbol: SymbolIndex) {
        self.object[piece].parent = Some(parent);
        self.object[piece].membership = Membership::Alone;
        self.set_rank(piece, CHILD_RANK, symbol);
    }

    fn take_section_symbol(
        &mut self,
        piece: PieceIndex,
        symbol: SymbolIndex,
        aux: &pe::ImageAuxSymbolSection,
        is_big: bool,
    ) -> Result<(), Fault> {
        if self.object[piece].membership != Membership::Orphan {
            return Ok(());
        }
        if aux.selection.0 != ASSOCIATIVE {
            let waiting =
                Waiting { selection: aux.selection.0, declared_size: aux.length.get(LE), section_symbol: symbol };
            self.waiting[piece.0 as usize] = Some(waiting);
            return Ok(());
        }
        let high = if is_big { usize::from(aux.high_number.get(LE)) << 16 } else { 0 };
        if let Some(parent) = self.piece_of(high | usize::from(aux.number.get(LE)))? {
            self.make_child(piece, parent, symbol);
        }
        Ok(())
    }

    fn take_definition(
        &mut self,
        piece: PieceIndex,
        symbol: SymbolIndex,
        name: &'a [u8],
        is_external: bool,
    ) -> Result<(), Fault> {
        self.object.define(name, piece, if is_external { Binding::Global } else { Binding::Local });
        let is_outside_comdats =
            self.object[piece].membership == Membership::Alone && self.object[piece].parent.is_none();
        if let Some(waiting) = self.waiting[piece.0 as usize].take() {
            let key = if is_external { Key::Name(name) } else { Key::Private(name) };
            let mut group = Group::new(key, selection(waiting.selection)?, piece);
            group.declared_size = Some(waiting.declared_size.into());
            self.object.add_group(group);
            self.set_rank(piece, COMDAT_RANK, symbol);
        } else if is_external && is_outside_comdats {
            let mut group = Group::new(Key::Name(name), Selection::NoDuplicates, piece);
            group.ordinary = true;
            self.object.add_group(group);
        }
        Ok(())
    }

    fn section_name(&self, piece: PieceIndex) -> &'a [u8] {
        self.object[self.object[piece].section].name
    }

    /// Makes each leaderless `.xdata$f` and the like a child of the COMDAT `.text$f`.
    fn adopt_unwind_data(&mut self) {
        let mut functions = HashMap::default();
        for group in self.object.groups().iter().filter(|group| !group.ordinary) {
            if let Some(function) = self.section_name(group.leader).strip_prefix(b".text$") {
                functions.insert(function, group.leader);
            }
        }
        for piece in (0..self.waiting.len() as u32).map(PieceIndex) {
            let function = UNWIND_PREFIXES.iter().find_map(|prefix| self.section_name(piece).strip_prefix(*prefix));
            if let Some(waiting) = self.waiting[piece.0 as usize]
                && let Some(&parent) = function.and_then(|function| functions.get(function))
            {
                self.make_child(piece, parent, waiting.section_symbol);
            }
        }
    }

    fn finish(self) -> Result<Object<'a>, Fault> {
        let Self { object, waiting, .. } = self;
        // Nothing says whether such a parent stays, so nothing says whether its child does.
        let undecided = |parent: PieceIndex| {
            waiting[parent.0 as usize].is_some() && object[parent].membership == Membership::Orphan
        };
        if let Some(child) = object.pieces().iter().find(|piece| piece.parent.is_some_and(undecided)) {
            let name = String::from_utf8_lossy(object[child.section].name);
            let cause = format!("the parent of associative section {name} is a COMDAT with no leader");
            return Err(FormatError::new(cause).into());
        }
        Ok(object)
    }
}
