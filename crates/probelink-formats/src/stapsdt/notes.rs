//! Reads and writes notes.

use std::ops::Range;

use object::{Endian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SymbolKind, elf};
use probelink_comdat::{Address, Offset, SectionIndex};

use crate::error::{Result, fail};

/// The section of notes.
pub const NOTES: &str = ".note.stapsdt";

/// What a note has in place of the address of a semaphore.
pub(super) const NO_SEMAPHORE: Address = Address(0);

const HEADER_SIZE: usize = 20;
const KIND: u32 = 3;

/// One probe site.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note<'a> {
    /// Its `nop`.
    pub site: Address,
    /// Where `.stapsdt.base` was when the image was linked.
    pub base: Address,
    /// The counter that a tracer raises, or zero.
    pub semaphore: Address,
    /// The provider.
    pub provider: &'a [u8],
    /// The probe, as its provider file spells it.
    pub probe: &'a [u8],
    /// Each is a size, negative if it is signed, an `@`, and an assembler operand.
    pub arguments: &'a [u8],
    whole: &'a [u8],
    start: usize,
}

/// A note of a relocatable object, which has a place and no address.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Unlinked<'a> {
    /// Its `site` is the offset in its section.
    pub note: Note<'a>,
    /// The function around it, or else its section.
    pub function: &'a [u8],
    /// The distance from there.
    pub offset: Offset,
    /// The section of its site, as the section table numbers it.
    pub section: SectionIndex,
    /// Whether the note's own section [is joined](are_joined).
    pub is_joined: bool,
}

fn address_size(file: &object::File) -> usize {
    if file.is_64() { 8 } else { 4 }
}

impl Note<'_> {
    /// Appends the note, with the addresses that it has now, to a section of `file`.
    pub(super) fn write(&self, file: &object::File, section: &mut Vec<u8>) {
        let width = address_size(file);
        section.extend_from_slice(&self.whole[..HEADER_SIZE]);
        for Address(address) in [self.site, self.base, self.semaphore] {
            match file.is_little_endian() {
                true => section.extend(&address.to_le_bytes()[..width]),
                false => section.extend(&address.to_be_bytes()[8 - width..]),
            }
        }
        section.extend_from_slice(&self.whole[HEADER_SIZE + 3 * width..]);
        section.resize(section.len().next_multiple_of(4), 0);
    }

    /// Where the note is in its section, with its padding.
    pub(super) fn extent(&self) -> Range<Offset> {
        Offset(self.start as u64)..Offset((self.start + self.whole.len().next_multiple_of(4)) as u64)
    }

    /// Where the note's `base` is in its section.
    pub(super) fn base_field(&self, file: &object::File) -> Offset {
        Offset((self.start + HEADER_SIZE + address_size(file)) as u64)
    }

    /// As tracers spell it: `provider:probe`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.provider.escape_ascii(), self.probe.escape_ascii())
    }

    /// The C type of each argument, as far as its size tells.
    pub fn argument_types(&self) -> Vec<String> {
        let text = String::from_utf8_lossy(self.arguments);
        // An operand may hold blanks, as in `[sp, 8]`.
        let sizes = text.split(' ').filter_map(|word| Some(word.split_once('@')?.0));
        let type_of = |size: &str| match (size, size.parse::<i8>()) {
            ("4f", _) => "float".to_owned(),
            ("8f", _) => "double".to_owned(),
            (_, Ok(bytes)) => format!("{}int{}_t", if bytes < 0 { "" } else { "u" }, 8 * i32::from(bytes).abs()),
            _ => size.to_owned(),
        };
        sizes.map(type_of).collect()
    }
}

fn parse_one<'a>(file: &object::File, section: &'a [u8], start: usize) -> Option<Note<'a>> {
    let endian = file.endianness();
    let rest = &section[start..];
    let word = |at: usize| Some(endian.read_u32(*rest.get(at..)?.first_chunk()?));
    if word(0)? != 8 || word(8)? != KIND || rest.get(12..HEADER_SIZE)? != b"stapsdt\0" {
        return None;
    }
    let whole = rest.get(..HEADER_SIZE.checked_add(word(4)? as usize)?)?;
    let width = address_size(file);
    let (addresses, strings) = whole[HEADER_SIZE..].split_at_checked(3 * width)?;
    let mut addresses = addresses.chunks(width).map(|bytes| {
        let push = |sum: u64, byte: &u8| sum << 8 | u64::from(*byte);
        Address(if endian.is_big_endian() { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) })
    });
    let mut strings = strings.split(|&byte| byte == 0);
    Some(Note {
        site: addresses.next()?,
        base: addresses.next()?,
        semaphore: addresses.next()?,
        provider: strings.next()?,
        probe: strings.next()?,
        arguments: strings.next()?,
        whole,
        start,
    })
}

/// The notes in the contents of one section of `file`, as they are stored.
pub fn of_section<'a>(file: &object::File, section: &'a [u8]) -> Result<Vec<Note<'a>>> {
    let mut notes = Vec::new();
    let mut start = 0;
    while start < section.len() {
        let Some(note) = parse_one(file, section, start) else {
            return fail(format!("section {NOTES}: what is at {start:#x} is no probe note of version 3"));
        };
        start += note.whole.len().next_multiple_of(4);
        notes.push(note);
    }
    Ok(notes)
}

fn note_sections<'a, 'f>(file: &'f object::File<'a>) -> impl Iterator<Item = object::Section<'a, 'f>> {
    file.sections().filter(|section| section.name() == Ok(NOTES))
}

/// The notes of a linked image, as they are stored.
pub fn of_image<'a>(file: &object::File<'a>) -> Result<Vec<Note<'a>>> {
    let mut notes = Vec::new();
    for section in note_sections(file) {
        notes.extend(of_section(file, section.data()?)?);
    }
    Ok(notes)
}

/// Whether a section of an object has link order and several notes, which is what GNU `ld -r` makes of those that have one each.
pub fn are_joined(file: &object::File, section: &object::Section) -> Result<bool> {
    let SectionFlags::Elf { sh_flags, .. } = section.flags() else { return Ok(false) };
    if !sh_flags.contains(elf::SHF_LINK_ORDER) {
        return Ok(false);
    }
    let contents = section.data()?;
    Ok(parse_one(file, contents, 0).is_some_and(|first| first.extent().end.0 < contents.len() as u64))
}

/// The notes of a relocatable object.
pub fn of_object<'a>(file: &object::File<'a>) -> Result<Vec<Unlinked<'a>>> {
    let mut found = Vec::new();
    if note_sections(file).next().is_none() {
        return Ok(found);
    }
    let mut functions: Vec<_> = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).collect();
    let place = |symbol: &object::Symbol| (symbol.section_index().map(|index| index.0), symbol.address());
    functions.sort_by_key(place);
    for section in note_sections(file) {
        let relocations: std::collections::HashMap<_, _> = section.relocations().collect();
        let is_joined = are_joined(file, &section)?;
        for mut note in of_section(file, section.data()?)? {
            let relocation = relocations.get(&((note.start + HEADER_SIZE) as u64));
            let Some((RelocationTarget::Symbol(target), addend)) = relocation.map(|own| (own.target(), own.addend()))
            else {
                return fail(format!("section {NOTES}: the note at {:#x} has no relocation", note.start));
            };
            let target = file.symbol_by_index(target)?;
            let Some(code) = target.section_index() else { return fail("a probe note's site is undefined") };
            // The addend is in the relocation or in the note, and the other is zero.
            note.site = note.site + Offset(target.address().wrapping_add_signed(addend));
            let before = &functions[..functions.partition_point(|own| place(own) <= (Some(code.0), note.site.0))];
            let (function, start) = match before.last().filter(|own| own.section_index() == Some(code)) {
                Some(function) => (function.name_bytes()?, function.address()),
                None => (file.section_by_index(code)?.name_bytes()?, 0),
            };
            let section = SectionIndex(code.0 as u32);
            found.push(Unlinked { offset: Offset(note.site.0 - start), note, function, section, is_joined });
        }
    }
    Ok(found)
}
