//! The maps of ELF and PE linkers: which section of which file is where, and the symbols in it.
//!
//! lld and mold write columns, in which depth tells an output section from an input section and a symbol:
//!
//! ```text
//!    VMA    LMA  Size Align Out     In      Symbol
//! 201260 201260     4    16         libb.a(b.o):(.text.hook)
//! 201260 201260     4     1                 hook
//! ```
//!
//! GNU ld and gold write this, with a line break after a long name. Their headings are translated, so none is relied on:
//!
//! ```text
//! .text           0x0000000000401000       0xc5
//!  .text.hook     0x00000000004010b0        0x4 libb.a(b.o)
//!                 0x00000000004010b0                hook
//! ```
//!
//! All of them demangle symbols. GNU ld and gold list only the global ones.

use std::ops::Range;

use indexmap::IndexSet;
use memchr::memmem;
use probelink::{Address, Offset};

use crate::inputs::labels::FileNumber;

const LAST_HEADINGS: &[u8] = b" Align Out     In      Symbol\n";
const INDENT: &[u8] = b"        ";

/// A section of an input that is in the image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct InputSection<'m> {
    pub file: FileNumber,
    pub name: &'m [u8],
    pub address: Address,
    pub size: u64,
    /// Positions in [`Map::symbols`].
    symbols: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Symbol<'m> {
    pub address: Address,
    pub name: &'m [u8],
}

/// How the columns of one linker's map differ from those of another.
#[derive(Clone, Copy)]
pub(crate) struct Columns {
    /// Under the heading `Address`, addresses start from the base of the image.
    pub first_heading: &'static str,
    pub has_load_address: bool,
    pub size_radix: u32,
}

#[derive(Default)]
pub(crate) struct Map<'m> {
    /// By file number.
    pub labels: IndexSet<&'m [u8], foldhash::fast::RandomState>,
    /// In the order of the image, within each output section.
    pub sections: Vec<InputSection<'m>>,
    pub symbols: Vec<Symbol<'m>>,
}

/// Whether a map is sure to spell a name so that it is read right.
pub(crate) fn is_plain(name: &[u8]) -> bool {
    name.iter().all(|byte| byte.is_ascii_graphic() && !b"()".contains(byte)) && !name.starts_with(b"0x")
}

/// Whether a map may spell this symbol otherwise.
pub(crate) fn is_mangled(symbol: &[u8]) -> bool {
    [&b"_Z"[..], b"__Z", b"_R", b"?"].iter().any(|prefix| symbol.starts_with(prefix))
}

/// Whether a name in a map may be such a spelling.
pub(crate) fn is_demangled(listed: &[u8]) -> bool {
    listed.iter().any(|byte| b"(:".contains(byte))
}

/// The first word of `text` as a number, and what follows it.
fn number(text: &[u8], radix: u32) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(memchr::memchr(b' ', text).unwrap_or(text.len()));
    let digits = str::from_utf8(word.strip_prefix(b"0x").unwrap_or(word)).ok()?;
    Some((u64::from_str_radix(digits, radix).ok()?, rest))
}

/// The same for a word that must start with `0x`.
fn marked_number(text: &[u8]) -> Option<(u64, &[u8])> {
    text.trim_ascii_start().starts_with(b"0x").then(|| number(text, 16))?
}

/// The address and the size of a section in a map of GNU ld's, and what follows them.
struct Extent<'m> {
    address: Address,
    size: u64,
    rest: &'m [u8],
}

impl<'m> Extent<'m> {
    fn of(text: &'m [u8]) -> Option<Self> {
        let (address, rest) = marked_number(text)?;
        let (size, rest) = marked_number(rest)?;
        Some(Self { address: Address(address), size, rest })
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end())
}

/// What comes before the line of headings of a map in columns.
pub(crate) fn before_columns(text: &[u8]) -> &[u8] {
    let Some(at) = memmem::find(text, LAST_HEADINGS) else { return text };
    &text[..memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)]
}

/// A map without the table that `--cref` adds to its end.
fn without_cross_references(text: &[u8]) -> &[u8] {
    &text[..memmem::rfind(text, b"\nCross Reference Table\n").map_or(text.len(), |at| at + 1)]
}

impl<'m> Map<'m> {
    /// None if it is not understood, or its columns are others.
    pub fn of_columns(text: &'m [u8], columns: Columns, image_base: Address) -> Option<Self> {
        let text = without_cross_references(text);
        let mut map = Self::default();
        map.read_columns(&text[before_columns(text).len()..], columns, image_base)?;
        map.finish()
    }

    /// None if it is not understood.
    pub fn of_indented_lines(text: &'m [u8]) -> Option<Self> {
        let mut map = Self::default();
        if before_columns(text).len() == text.len() {
            map.read_indented(without_cross_references(text));
        }
        map.finish()
    }

    /// To be called after the last section and symbol have been added. None if there is no section.
    pub fn finish(mut self) -> Option<Self> {
        for section in &self.sections {
            self.symbols[section.symbols.clone()].sort_by_key(|symbol| symbol.address);
        }
        (!self.sections.is_empty()).then_some(self)
    }

    /// The symbols that are listed under a section, by address.
    pub fn symbols_of(&self, section: &InputSection) -> &[Symbol<'m>] {
        &self.symbols[section.symbols.clone()]
    }

    /// The symbols at one address of a section.
    pub fn symbols_at(&self, section: &InputSection, address: Address) -> &[Symbol<'m>] {
        let symbols = self.symbols_of(section);
        let rest = &symbols[symbols.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.partition_point(|symbol| symbol.address == address)]
    }

    /// Whether a symbol is listed inside a section. Those that a script sets come after its end.
    pub fn has_symbols_in(&self, section: &InputSection) -> bool {
        let inside = section.address..section.address + Offset(section.size);
        self.symbols_of(section).iter().any(|symbol| inside.contains(&symbol.address))
    }

    pub fn add_section(&mut self, label: &'m [u8], name: &'m [u8], address: Address, size: u64) {
        let file = FileNumber(self.labels.insert_full(label).0);
        self.sections.push(InputSection { file, name, address, size, symbols: self.symbols.len()..self.symbols.len() });
    }

    /// Adds a symbol to the last section.
    pub fn add_symbol(&mut self, address: Address, name: &'m [u8]) {
        if let Some(section) = self.sections.last_mut() {
            self.symbols.push(Symbol { address, name });
            section.symbols.end += 1;
        }
    }

    fn read_columns(&mut self, text: &'m [u8], columns: Columns, image_base: Address) -> Option<()> {
        let mut lines = lines(text);
        let headings = lines.next()?.trim_ascii_start();
        let has_load_address = memmem::find(headings, b"LMA").is_some();
        if !headings.starts_with(columns.first_heading.as_bytes()) || has_load_address != columns.has_load_address {
            return None;
        }
        let base = if columns.first_heading == "Address" { image_base } else { Address(0) };
        for line in lines.filter(|line| !line.is_empty()) {
            let (address, rest) = number(line, 16)?;
            let rest = if has_load_address { number(rest, 16)?.1 } else { rest };
            let (size, rest) = number(rest, columns.size_radix)?;
            let (_alignment, rest) = number(rest, 10)?;
            let address = base + Offset(address);
            // What is not indented is an output section or a command of a script.
            let Some(input) = rest.get(1..).and_then(|text| text.strip_prefix(INDENT)) else { continue };
            if let Some(name) = input.strip_prefix(INDENT) {
                self.add_symbol(address, name);
            } else if let Some(inner) = input.strip_suffix(b")")
                // Both the file and the section may have these bytes, but mostly only a section starts with a dot.
                && let Some(at) = memmem::rfind(inner, b":(.").or_else(|| memmem::rfind(inner, b":("))
            {
                self.add_section(&input[..at], &inner[at + 2..], address, size);
            }
        }
        Some(())
    }

    fn read_indented(&mut self, text: &'m [u8]) {
        // Sections that were discarded are listed alike, but before the first output section.
        let mut has_output_section = false;
        let mut lines = lines(text).filter(|line| !line.is_empty()).peekable();
        while let Some(line) = lines.next() {
            if line.starts_with(b"  ") {
                let symbol =
                    marked_number(line).filter(|(_, name)| has_output_section && marked_number(name).is_none());
                if let Some((address, name)) = symbol {
                    self.add_symbol(Address(address), name.trim_ascii_start());
                }
                continue;
            }
            // A name may have blanks.
            let on_this_line =
                memmem::find_iter(line, b" 0x").find_map(|at| Some((&line[..at], Extent::of(&line[at..])?)));
            let on_next_line = || {
                let next = lines.next_if(|next| next.starts_with(b"  ") && Extent::of(next).is_some())?;
                Some((line, Extent::of(next)?))
            };
            let Some((name, Extent { address, size, rest })) = on_this_line.or_else(on_next_line) else { continue };
            match (name, rest) {
                ([b' ', b'*', ..], _) => {}
                ([b' ', ..], [b' ', label @ ..]) if has_output_section => {
                    self.add_section(label, name.trim_ascii(), address, size);
                }
                ([b' ', ..], _) => {}
                _ => has_output_section = true,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each section as `label name address size symbols`.
    fn describe(map: Option<Map>) -> Vec<String> {
        let map = map.unwrap();
        let describe = |section: &InputSection| {
            let names: Vec<_> = map.symbols_at(section, section.address).iter().map(|symbol| symbol.name).collect();
            let (label, name) = (map.labels[section.file.0].escape_ascii(), section.name.escape_ascii());
            format!("{label} {name} {} {} {}", section.address, section.size, names.join(&b',').escape_ascii())
        };
        map.sections.iter().map(describe).collect()
    }

    #[test]
    fn reads_the_columns_of_lld_and_mold() {
        let read = |text, first_heading, has_load_address, size_radix| {
            Map::of_columns(text, Columns { first_heading, has_load_address, size_radix }, Address(0x5000))
        };
        let wanted = ["l b.a(b.o) .text.f 0x5010 18 f(int),g"];
        let lld = "said before\n VMA  LMA Size Align Out     In      Symbol\n5010 5010   12    16 .text\n\
            5010 5010    0     1         . = ALIGN(16)\n5010 5010   12    16         l b.a(b.o):(.text.f)\n\
            5010 5010   12     1                 f(int)\n5014 5014   12     1                 later\n\
            5010 5010   12     1                 g\nCross Reference Table\n\nSymbol File\n";
        assert_eq!(describe(read(lld.as_bytes(), "VMA", true, 16)), wanted);
        assert!(read(lld.as_bytes(), "VMA", false, 10).is_none() && Map::of_indented_lines(lld.as_bytes()).is_none());
        assert_eq!(before_columns(lld.as_bytes()), b"said before\n");
        let mold = "  VMA Size Align Out     In      Symbol\n0x5010 18 16         l b.a(b.o):(.text.f)\n\
            0x5010 0 0                 f(int)\n0x5010 0 0                 g\n";
        assert_eq!(describe(read(mold.as_bytes(), "VMA", false, 10)), wanted);
        let lld_link = "Address  Size     Align Out     In      Symbol\n00000010 00000012    16         l b.a(b.o):(.text.f)\n\
            00000010 00000000     0                 f(int)\n00000010 00000000     0                 g\n";
        assert_eq!(describe(read(lld_link.as_bytes(), "Address", false, 16)), wanted);
        let garbled = lld.replace("5014 5014", "50\n14");
        assert!(read(garbled.as_bytes(), "VMA", true, 16).is_none());
    }

    #[test]
    fn leaves_out_what_gnu_ld_has_discarded() {
        let gold = "./l.a(b.o)   a.o (f)\n\nSections d'entr\u{e9}e ignor\u{e9}es\n\n .text.dead  0x0  0x4 a.o\n\n\
            .text  0x10  0x40\n *(.text .text.*)\n .text.f  0x10  0x4 l b.a(b.o)\n         0x10      f(int)\n \
            *fill*  0x14  0xc \n .text.with_a_long_name\n        0x20  0x9 a.o\n        0xc8 (size before relaxing)\n\
            .a_long_output_section\n     0x0  0x3\n .in 0x0 0x3 a.o\n";
        let wanted = ["l b.a(b.o) .text.f 0x10 4 f(int)", "a.o .text.with_a_long_name 0x20 9 ", "a.o .in 0x0 3 "];
        assert_eq!(describe(Map::of_indented_lines(gold.as_bytes())), wanted);
    }
}
