//! A parsed header and load commands. Symbols and relocations are decoded when asked for.

use goblin::container::{Container, Ctx};
use goblin::mach::constants::{S_ATTR_DEBUG, S_GB_ZEROFILL, S_THREAD_LOCAL_ZEROFILL, S_ZEROFILL, SECTION_TYPE};
use goblin::mach::header::{Header, MH_OBJECT, MH_SUBSECTIONS_VIA_SYMBOLS};
use goblin::mach::load_command::{self as lc, DysymtabCommand, SymtabCommand};
use goblin::mach::symbols::{N_EXT, N_SECT, N_STAB, N_TYPE, N_UNDF, N_WEAK_DEF};
use probelink_comdat::{Address, Alignment, Offset, SectionIndex};
use scroll::{LE, Pread};

use crate::bytes::{slice, until_nul};
use crate::error::{FormatError, Result, fail};
use crate::kind::FileKind;
use crate::macho::cpu::Cpu;

/// The flags of a section that holds only instructions.
pub const CODE_FLAGS: u32 = {
    use goblin::mach::constants::{S_ATTR_PURE_INSTRUCTIONS, S_ATTR_SOME_INSTRUCTIONS};
    S_ATTR_PURE_INSTRUCTIONS | S_ATTR_SOME_INSTRUCTIONS
};

const SCATTERED: u32 = 1 << 31;
const N_ALT_ENTRY: u16 = 0x200;
pub(crate) const RELOCATION_SIZE: usize = 8;

/// A position in the symbol table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolIndex(pub u32);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Command {
    pub kind: u32,
    pub at: usize,
    pub size: usize,
}

/// A segment command.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Segment<'a> {
    /// Its name; empty in an object.
    pub name: &'a [u8],
    /// Where it is mapped.
    pub address: Address,
    /// Where its bytes are in the file.
    pub offset: Offset,
    /// How many there are.
    pub file_size: u64,
    pub(crate) command: Command,
}

/// A section header.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Section<'a> {
    /// The name of its segment.
    pub segment: &'a [u8],
    /// Its own name.
    pub name: &'a [u8],
    /// Its address.
    pub address: Address,
    /// Its size.
    pub size: u64,
    /// Where its bytes are in the file.
    pub offset: Offset,
    /// Its alignment.
    pub alignment: Alignment,
    /// Its type and attributes.
    pub flags: u32,
    pub(crate) header: usize,
    relocations: (u32, u32),
}

impl Section<'_> {
    /// The type in its flags.
    pub fn kind(&self) -> u32 {
        self.flags & SECTION_TYPE
    }

    /// Whether it holds instructions.
    pub fn is_code(&self) -> bool {
        self.flags & CODE_FLAGS != 0
    }

    /// Whether it holds instructions, or could. ld64 gives a section with a name of the user's no mark of code.
    pub fn may_hold_code(&self) -> bool {
        self.is_code() || self.segment == b"__TEXT" && self.kind() == 0
    }

    /// Whether it holds stubs or pointers that lead to symbols defined elsewhere.
    pub fn is_indirect(&self) -> bool {
        /// Non-lazy and lazy pointers, stubs, and the pointers to lazy libraries and to thread-local variables.
        const KINDS: [u32; 5] = [6, 7, 8, 0x10, 0x14];
        KINDS.contains(&self.kind()) || self.name == b"__stub_helper"
    }

    /// Whether only tools read it, so that a reference from it is no use of a symbol.
    pub fn is_metadata(&self) -> bool {
        self.flags & S_ATTR_DEBUG != 0 || self.segment == b"__LLVM" || self.name == b"__llvm_addrsig"
    }

    /// The distance of `address` from the section's start, if it is inside.
    pub fn offset_of(&self, address: Address) -> Option<Offset> {
        address.0.checked_sub(self.address.0).filter(|&offset| offset < self.size).map(Offset)
    }

    /// `segment,name`, for messages.
    pub fn full_name(&self) -> String {
        format!("{},{}", self.segment.escape_ascii(), self.name.escape_ascii())
    }

    pub(crate) fn is_zero_filled(&self) -> bool {
        matches!(self.kind(), S_ZEROFILL | S_GB_ZEROFILL | S_THREAD_LOCAL_ZEROFILL)
    }
}

/// An entry of the symbol table.
#[derive(Debug, Clone, Copy)]
pub struct Symbol<'a> {
    /// Its position.
    pub index: SymbolIndex,
    /// Its address, if it has a section.
    pub address: Address,
    /// The string table from the name on. Finding the name's end is left to those who need it.
    strings: &'a [u8],
    kind: u8,
    section: u8,
    description: u16,
}

impl<'a> Symbol<'a> {
    #[inline(always)]
    fn decode(index: SymbolIndex, entry: &[u8], strings: &'a [u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes([entry[at], entry[at + 1], entry[at + 2], entry[at + 3]]);
        let high = if entry.len() > 12 { word(12) } else { 0 };
        Self {
            index,
            address: Address(u64::from(high) << 32 | u64::from(word(8))),
            strings: strings.get(word(0) as usize..).filter(|_| word(0) != 0).unwrap_or_default(),
            kind: entry[4],
            section: entry[5],
            description: u16::from_le_bytes([entry[6], entry[7]]),
        }
    }

    /// Its name.
    pub fn name(&self) -> &'a [u8] {
        until_nul(self.strings)
    }

    /// Whether its name starts with `prefix`.
    pub fn starts_with(&self, prefix: &[u8]) -> bool {
        self.strings.starts_with(prefix)
    }

    /// The section that defines it. Debugger entries have none.
    pub fn section(&self) -> Option<SectionIndex> {
        (self.kind & (N_STAB | N_TYPE) == N_SECT).then(|| self.section.checked_sub(1))?.map(|n| SectionIndex(n.into()))
    }

    /// Its type, if it is a debugger entry.
    pub fn stab(&self) -> Option<u8> {
        (self.kind & N_STAB != 0).then_some(self.kind)
    }

    /// Whether another file must define it.
    pub fn is_undefined(&self) -> bool {
        self.kind & (N_STAB | N_TYPE) == N_UNDF
    }

    /// Whether other objects see it.
    pub fn is_external(&self) -> bool {
        self.kind & (N_STAB | N_EXT) == N_EXT
    }

    /// Whether it is a second entry to the code before it, from which it must not be parted.
    pub fn is_alternate_entry(&self) -> bool {
        self.description & N_ALT_ENTRY != 0
    }

    /// Whether it is a definition that another may replace.
    pub fn is_weak(&self) -> bool {
        self.is_external() && !self.is_undefined() && self.description & N_WEAK_DEF != 0
    }
}

/// An entry of a section's relocations.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Relocation {
    /// The place in the section.
    pub offset: Offset,
    /// The symbol that it names. Section-relative and scattered entries name none.
    pub symbol: Option<SymbolIndex>,
    /// Its type, which each architecture numbers for itself.
    pub kind: u8,
    /// Whether the value is relative to the place.
    pub pc_relative: bool,
    /// The base-2 logarithm of the field's size.
    pub length: u8,
}

impl Relocation {
    /// goblin takes a scattered entry for a plain one, so the two words are decoded here.
    #[inline]
    pub(crate) fn decode(entry: &[u8; RELOCATION_SIZE]) -> Self {
        let both = u64::from_le_bytes(*entry);
        let (first, second) = (both as u32, (both >> 32) as u32);
        let bits = |word: u32, shift: u32, count: u32| (word >> shift & ((1 << count) - 1)) as u8;
        if first & SCATTERED != 0 {
            let (kind, length, pc_relative) = (bits(first, 24, 4), bits(first, 28, 2), bits(first, 30, 1) == 1);
            return Self { offset: Offset((first & 0x00ff_ffff).into()), symbol: None, kind, pc_relative, length };
        }
        let symbol = (bits(second, 27, 1) == 1).then_some(SymbolIndex(second & 0x00ff_ffff));
        let (kind, length, pc_relative) = (bits(second, 28, 4), bits(second, 25, 2), bits(second, 24, 1) == 1);
        Self { offset: Offset(first.into()), symbol, kind, pc_relative, length }
    }
}

/// A thin Mach-O file.
#[derive(Debug, Clone)]
pub struct MachO<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) header: Header,
    pub(crate) wide: bool,
    pub(crate) commands: Vec<Command>,
    segments: Vec<Segment<'a>>,
    sections: Vec<Section<'a>>,
    pub(crate) symbol_table: &'a [u8],
    strings: &'a [u8],
    pub(crate) indirect_table: &'a [u8],
}

impl<'a> MachO<'a> {
    /// Parses the header and the load commands.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if FileKind::of(bytes) != FileKind::MachO {
            return fail("not a little-endian Mach-O file");
        }
        let wide = bytes[0] == 0xcf;
        let mut at = if wide { 32 } else { 28 };
        let context = Ctx::new(if wide { Container::Big } else { Container::Little }, LE);
        // goblin wants 32 bytes for either width.
        let header: Header = slice(bytes, 0, 32, "the header")?.pread_with(0, context)?;
        let front = slice(bytes, 0, at as u64 + u64::from(header.sizeofcmds), "the list of load commands")?;
        let (commands, segments, sections) = Default::default();
        let mut file = Self {
            bytes,
            header,
            wide,
            commands,
            segments,
            sections,
            symbol_table: &[],
            strings: &[],
            indirect_table: &[],
        };
        for _ in 0..header.ncmds {
            let command =
                Command { kind: front.pread_with(at, LE)?, at, size: front.pread_with::<u32>(at + 4, LE)? as usize };
            let Some(body) = front[at..].get(..command.size).filter(|body| body.len() >= 8) else {
                return fail(format!("cut or damaged file: the load command at {at:#x} has an impossible size"));
            };
            match command.kind {
                lc::LC_SEGMENT | lc::LC_SEGMENT_64 => file.read_segment(command, body)?,
                lc::LC_SYMTAB => {
                    let table: SymtabCommand = body.pread_with(0, LE)?;
                    let size = u64::from(table.nsyms) * file.symbol_size() as u64;
                    file.symbol_table = slice(bytes, table.symoff.into(), size, "the symbol table")?;
                    file.strings = slice(bytes, table.stroff.into(), table.strsize.into(), "the string table")?;
                }
                lc::LC_DYSYMTAB => {
                    let table: DysymtabCommand = body.pread_with(0, LE)?;
                    let size = u64::from(table.nindirectsyms) * 4;
                    file.indirect_table = slice(bytes, table.indirectsymoff.into(), size, "the indirect symbol table")?;
                }
                _ => {}
            }
            file.commands.push(command);
            at += command.size;
        }
        Ok(file)
    }

    fn read_segment(&mut self, command: Command, body: &'a [u8]) -> Result<()> {
        if self.wide != (command.kind == lc::LC_SEGMENT_64) {
            return fail("cut or damaged file: a segment's width is not the header's");
        }
        let (address, offset, file_size, count, first) = if self.wide {
            let raw: lc::SegmentCommand64 = body.pread_with(0, LE)?;
            (raw.vmaddr, raw.fileoff, raw.filesize, raw.nsects, lc::SIZEOF_SEGMENT_COMMAND_64)
        } else {
            let raw: lc::SegmentCommand32 = body.pread_with(0, LE)?;
            (raw.vmaddr.into(), raw.fileoff.into(), raw.filesize.into(), raw.nsects, lc::SIZEOF_SEGMENT_COMMAND_32)
        };
        let name = until_nul(&body[8..24]);
        self.segments.push(Segment { name, address: Address(address), offset: Offset(offset), file_size, command });
        for at in (first..).step_by(self.section_header_size()).take(count as usize) {
            let raw: goblin::mach::segment::Section = if self.wide {
                body.pread_with::<lc::Section64>(at, LE)?.into()
            } else {
                body.pread_with::<lc::Section32>(at, LE)?.into()
            };
            let alignment = Alignment::from_exponent(raw.align);
            self.sections.push(Section {
                name: until_nul(&body[at..at + 16]),
                segment: until_nul(&body[at + 16..at + 32]),
                address: Address(raw.addr),
                size: raw.size,
                offset: Offset(raw.offset.into()),
                alignment: alignment
                    .ok_or_else(|| FormatError::new("cut or damaged file: a section's alignment is impossible"))?,
                flags: raw.flags,
                header: command.at + at,
                relocations: (raw.reloff, raw.nreloc),
            });
        }
        Ok(())
    }

    pub(crate) fn symbol_size(&self) -> usize {
        if self.wide { 16 } else { 12 }
    }

    pub(crate) fn section_header_size(&self) -> usize {
        if self.wide { lc::SIZEOF_SECTION_64 } else { lc::SIZEOF_SECTION_32 }
    }

    pub(crate) fn commands_end(&self) -> usize {
        self.header.sizeofcmds as usize + if self.wide { 32 } else { 28 }
    }

    pub(crate) fn command(&self, kind: u32) -> Option<Command> {
        self.commands.iter().find(|command| command.kind == kind).copied()
    }

    pub(crate) fn body(&self, command: Command) -> &'a [u8] {
        &self.bytes[command.at..][..command.size]
    }

    /// The size of the file.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Its processor.
    pub fn cpu(&self) -> Cpu {
        Cpu::new(self.header.cputype, self.header.cpusubtype)
    }

    /// Whether it is the file of debug information in a dSYM.
    pub fn is_dsym(&self) -> bool {
        self.header.filetype == goblin::mach::header::MH_DSYM
    }

    /// Whether it has a code signature.
    pub fn is_signed(&self) -> bool {
        self.command(lc::LC_CODE_SIGNATURE).is_some()
    }

    /// Whether it is a relocatable object.
    pub fn is_object(&self) -> bool {
        self.header.filetype == MH_OBJECT
    }

    /// Whether a linker may move or drop the bytes between one symbol and the next.
    pub fn has_subsections(&self) -> bool {
        self.header.flags & MH_SUBSECTIONS_VIA_SYMBOLS != 0
    }

    /// Its segments.
    pub fn segments(&self) -> &[Segment<'a>] {
        &self.segments
    }

    /// The segment of an image that starts with the Mach-O header, which is mostly `__TEXT`.
    pub fn header_segment(&self) -> Option<&Segment<'a>> {
        self.segments.iter().find(|segment| segment.offset.0 == 0 && segment.file_size > 0)
    }

    /// Its sections, in the order that symbols count them.
    pub fn sections(&self) -> &[Section<'a>] {
        &self.sections
    }

    /// Its string table.
    pub fn strings(&self) -> &'a [u8] {
        self.strings
    }

    /// The bytes of a section; none for a zero-filled one.
    pub fn contents(&self, section: &Section) -> Result<&'a [u8]> {
        let size = if section.is_zero_filled() { 0 } else { section.size };
        slice(self.bytes, section.offset.0, size, "a section")
    }

    /// The code from `address` to the end of its section, and where that is in the file.
    pub fn code_at(&self, address: Address) -> Option<(Offset, &'a [u8])> {
        let (section, offset) =
            self.sections.iter().find_map(|section| Some((section, section.offset_of(address)?)))?;
        let code = self.contents(section).ok()?.get(offset.0 as usize..)?;
        Some((Offset(section.offset.0 + offset.0), code))
    }

    /// Its symbols, debugger entries included.
    pub fn symbols(&self) -> impl ExactSizeIterator<Item = Symbol<'a>> + DoubleEndedIterator + use<'a> {
        let strings = self.strings;
        let entries = self.symbol_table.chunks_exact(self.symbol_size()).enumerate();
        entries.map(move |(index, entry)| Symbol::decode(SymbolIndex(index as u32), entry, strings))
    }

    /// The symbol at `index`.
    pub fn symbol(&self, index: SymbolIndex) -> Option<Symbol<'a>> {
        let entry = self.symbol_table.chunks_exact(self.symbol_size()).nth(index.0 as usize)?;
        Some(Symbol::decode(index, entry, self.strings))
    }

    /// The symbols that stubs and pointer sections name.
    pub fn indirect_symbols(&self) -> impl Iterator<Item = SymbolIndex> + use<'a> {
        self.indirect_table.as_chunks().0.iter().map(|entry| SymbolIndex(u32::from_le_bytes(*entry)))
    }

    pub(crate) fn relocation_entries(&self, section: &Section) -> Result<&'a [[u8; RELOCATION_SIZE]]> {
        let (offset, count) = section.relocations;
        Ok(slice(self.bytes, offset.into(), u64::from(count) * RELOCATION_SIZE as u64, "a relocation table")?
            .as_chunks()
            .0)
    }

    /// The relocations of a section, in table order.
    pub fn relocations(&self, section: &Section) -> Result<impl Iterator<Item = Relocation> + use<'a>> {
        Ok(self.relocation_entries(section)?.iter().map(Relocation::decode))
    }

    /// The address of each function, if the image lists them. The table has the distances between them, as ULEB128.
    pub fn function_starts(&self) -> impl Iterator<Item = Address> + use<'a> {
        let table = self.command(lc::LC_FUNCTION_STARTS).and_then(|command| {
            let table: lc::LinkeditDataCommand = self.body(command).pread_with(0, LE).ok()?;
            self.bytes.get(table.dataoff as usize..)?.get(..table.datasize as usize)
        });
        let mut address = self.header_segment().map_or(Address(0), |segment| segment.address);
        let mut at = 0;
        std::iter::from_fn(move || {
            address = address + Offset(scroll::Uleb128::read(table?, &mut at).ok().filter(|&distance| distance > 0)?);
            Some(address)
        })
    }

    /// The words of its `LC_LINKER_OPTION` commands.
    pub fn linker_options(&self) -> impl Iterator<Item = &'a [u8]> {
        let commands = self.commands.iter().filter(|command| command.kind == lc::LC_LINKER_OPTION);
        let words =
            commands.flat_map(|&command| self.body(command).get(12..).unwrap_or_default().split(|&byte| byte == 0));
        words.filter(|word| !word.is_empty())
    }

    /// The load command that names its platform, whole.
    pub fn platform_command(&self) -> Option<&'a [u8]> {
        let kinds = [
            lc::LC_BUILD_VERSION,
            lc::LC_VERSION_MIN_MACOSX,
            lc::LC_VERSION_MIN_IPHONEOS,
            lc::LC_VERSION_MIN_TVOS,
            lc::LC_VERSION_MIN_WATCHOS,
        ];
        kinds.iter().find_map(|&kind| self.command(kind)).map(|command| self.body(command))
    }
}
