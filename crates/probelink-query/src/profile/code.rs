//! An image's machine code, function by function.

use std::ops::Range;
use std::sync::OnceLock;

use object::read::macho::{LoadCommandVariant, MachHeader, MachOFile};
use object::{BinaryFormat, Object, ObjectSection, ObjectSegment};
use probelink::Address;

use crate::debug_file::is_debug_file;
use crate::error::Fallible;
use crate::load::Loaded;
use crate::object_layout::holds_code;
use crate::profile::instructions::{Flow, Instruction, InstructionSet};

/// A function, or the code between two.
pub(super) struct Piece<'a> {
    pub addresses: Range<Address>,
    /// None for padding, and for code that has lost its symbol.
    pub symbol: Option<&'a [u8]>,
    /// Whether the linker has made it, to call other images.
    pub is_stub: bool,
    /// None in a debug file.
    bytes: Option<&'a [u8]>,
    instructions: OnceLock<Vec<Instruction>>,
}

pub(super) struct Code<'a> {
    pub instruction_set: Option<InstructionSet>,
    /// By address. They cover each section of code.
    pub pieces: Vec<Piece<'a>>,
    /// All that the image has in memory.
    segments: Vec<Range<Address>>,
}

fn starts_in_macho<'a>(file: &MachOFile<'a, impl MachHeader>, base: Address) -> Fallible<Vec<Address>> {
    let mut starts = Vec::new();
    let mut commands = file.macho_load_commands()?;
    while let Some(command) = commands.next()? {
        if let LoadCommandVariant::LinkeditData(data) = command.variant()?
            && command.cmd() == object::macho::LC_FUNCTION_STARTS
        {
            for start in data.function_starts(file.endian(), file.data(), base.0)? {
                starts.push(Address(start?));
            }
        }
    }
    Ok(starts)
}

/// Where a piece starts.
#[derive(Clone, Copy)]
struct Boundary<'a> {
    address: Address,
    symbol: Option<&'a [u8]>,
}

impl Boundary<'_> {
    fn unnamed(address: Address) -> Self {
        Self { address, symbol: None }
    }
}

/// In the order of their addresses.
fn boundaries<'a>(image: &Loaded<'a>, file: &object::File<'a>) -> Fallible<Vec<Boundary<'a>>> {
    let mut boundaries = Vec::new();
    let mut end_of_last = Address(0);
    // Of several symbols for one address, the largest is the last.
    let symbols = Vec::from_iter(image.symbols().code());
    for symbol in symbols.chunk_by(|one, next| one.address == next.address).filter_map(<[_]>::last) {
        // A label inside a function starts nothing.
        if symbol.address >= end_of_last {
            boundaries.push(Boundary { address: symbol.address, symbol: Some(symbol.name) });
            end_of_last = Address(symbol.address.0.saturating_add(symbol.size));
            boundaries.push(Boundary::unnamed(end_of_last));
        }
    }
    // Mach-O has no sizes, but lists the functions whose symbols are gone.
    let unnamed = match file {
        _ if is_debug_file(image.bytes) => Vec::new(),
        object::File::MachO32(file) => starts_in_macho(file, image.base())?,
        object::File::MachO64(file) => starts_in_macho(file, image.base())?,
        _ => Vec::new(),
    };
    boundaries.extend(unnamed.into_iter().map(Boundary::unnamed));
    boundaries.sort_by_key(|boundary| (boundary.address, boundary.symbol.is_none()));
    boundaries.dedup_by_key(|boundary| boundary.address);
    Ok(boundaries)
}

impl<'a> Code<'a> {
    pub fn of(image: &Loaded<'a>, file: &object::File<'a>) -> Fallible<Self> {
        let boundaries = boundaries(image, file)?;
        let has_bytes = !is_debug_file(image.bytes);
        let mut pieces = Vec::new();
        for section in file.sections().filter(|section| holds_code(section) && section.size() > 0) {
            let (start, end) = (Address(section.address()), Address(section.address().saturating_add(section.size())));
            let data = if has_bytes { section.data()? } else { &[] };
            let name = section.name()?;
            let is_stub = name.contains("plt") || file.format() == BinaryFormat::MachO && name.contains("stub");
            let position_of = |limit| boundaries.partition_point(|boundary| boundary.address < limit);
            let mut inside = boundaries[position_of(start)..position_of(end)].to_vec();
            if inside.first().is_none_or(|first| first.address != start) {
                inside.insert(0, Boundary::unnamed(start));
            }
            let ends = inside.iter().skip(1).map(|boundary| boundary.address).chain([end]);
            for (&Boundary { address: first, symbol }, last) in inside.iter().zip(ends) {
                let bytes = data.get((first.0 - start.0) as usize..(last.0 - start.0) as usize);
                pieces.push(Piece { addresses: first..last, symbol, is_stub, bytes, instructions: OnceLock::new() });
            }
        }
        pieces.sort_by_key(|piece| piece.addresses.start);
        // A Mach-O program reserves the lowest addresses, with a segment that holds nothing.
        let segments = file.segments().filter(|segment| segment.name() != Ok(Some("__PAGEZERO")));
        Ok(Self {
            instruction_set: InstructionSet::of(file.architecture()),
            pieces,
            segments: segments
                .map(|it| Address(it.address())..Address(it.address().saturating_add(it.size())))
                .collect(),
        })
    }

    /// Whether `address` is in the image, be it code or data.
    pub fn is_loaded(&self, address: Address) -> bool {
        self.segments.iter().any(|segment| segment.contains(&address))
    }

    pub fn position_at(&self, address: Address) -> Option<usize> {
        let position = self.pieces.partition_point(|piece| piece.addresses.start <= address).checked_sub(1)?;
        Some(position).filter(|&position| address < self.pieces[position].addresses.end)
    }

    pub fn piece_at(&self, address: Address) -> Option<&Piece<'a>> {
        self.position_at(address).map(|position| &self.pieces[position])
    }

    /// None if the code is not there, or is for another processor.
    pub fn instructions<'p>(&self, piece: &'p Piece) -> Option<&'p [Instruction]> {
        let (set, bytes) = self.instruction_set.zip(piece.bytes)?;
        Some(piece.instructions.get_or_init(|| set.decode(piece.addresses.start, bytes)))
    }

    /// The instructions of `piece` from `address` on. None if they are not known.
    pub fn instructions_from<'p>(&self, piece: &'p Piece, address: Address) -> Option<&'p [Instruction]> {
        let all = self.instructions(piece)?;
        Some(&all[all.partition_point(|instruction| instruction.address < address)..])
    }

    /// Whether the code can run from `first` to `last` with no branch taken.
    pub fn can_fall_through(&self, first: Address, last: Address) -> bool {
        let Some((start, end)) = self.position_at(first).zip(self.position_at(last)).filter(|_| first <= last) else {
            return false;
        };
        let pieces = &self.pieces[start..=end];
        let instructions = pieces.iter().filter_map(|piece| self.instructions_from(piece, first)).flatten();
        let mut before_last = instructions.take_while(|instruction| instruction.address < last);
        !before_last.any(|instruction| matches!(instruction.flow, Flow::Call | Flow::Jump(_) | Flow::Return))
    }

    /// Where each basic block of `piece` starts, in order. A call ends none.
    ///
    /// `marks` are addresses at which other blocks may start. They stand for the targets that are not known.
    pub fn block_starts(&self, piece: &Piece, marks: impl Iterator<Item = Address>) -> Vec<Address> {
        let instructions = self.instructions(piece);
        let mut starts = vec![piece.addresses.start];
        for instruction in instructions.into_iter().flatten() {
            match instruction.flow {
                Flow::Jump(target) | Flow::Conditional(target) => starts.extend([instruction.end(), target]),
                Flow::Computed | Flow::Return | Flow::Trap => starts.push(instruction.end()),
                Flow::Next | Flow::Call | Flow::Interruptible => {}
            }
        }
        if instructions.is_none_or(|all| all.iter().any(|instruction| instruction.flow == Flow::Computed)) {
            starts.extend(marks);
        }
        starts.retain(|start| piece.addresses.contains(start));
        starts.sort_unstable();
        starts.dedup();
        starts
    }
}

/// The address that the linker gave to the image's first byte.
pub(super) fn linked_address(image: &Loaded, file: &object::File) -> Address {
    match file.segments().next() {
        Some(first) if file.format() == BinaryFormat::Elf => {
            Address(first.address().wrapping_sub(first.file_range().0))
        }
        _ => image.base(),
    }
}
