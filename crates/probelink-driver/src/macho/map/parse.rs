//! The map that ld64 and lld write.
//!
//! ```text
//! # Object files:
//! [  2] libx.a(x.o)
//! # Symbols:
//! 0x100003EB4 <tab> 0x00000024 <tab> [  2] _name        by address
//! # Dead Stripped Symbols:
//! <<dead>>    <tab> 0x00000010 <tab> [  2] _other
//! ```
//!
//! A map can be as large as its image, so only the parts that a question needs are read.

use memchr::{memchr, memmem};
use probelink::Address;
use rayon::prelude::*;

use crate::error::Error;
use crate::inputs::labels::FileNumber;

const PART_SIZE: usize = 128 << 10;
const DEAD: &[u8] = b"<<dead>>";

pub(crate) struct Map<'m> {
    /// By their numbers. File 0 is the linker itself.
    pub labels: Vec<&'m [u8]>,
    symbols: &'m [u8],
}

/// Whole lines of symbols.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'m>(&'m [u8]);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry<'m> {
    /// None if the symbol was stripped.
    pub address: Option<Address>,
    /// Zero for an alias and for a function that was folded into another.
    pub size: u64,
    pub file: FileNumber,
    pub name: &'m [u8],
}

fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line = text.split_off(..memchr(b'\n', text)? + 1)?;
        Some(&line[..line.len() - 1])
    })
}

/// The value of each byte as a hexadecimal digit, or 255. Digits and letters alternate too randomly for a branch.
const DIGITS: [u8; 256] = {
    let mut digits = [u8::MAX; 256];
    let mut byte = 0;
    while byte < digits.len() {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            digits[byte] = value as u8;
        }
        byte += 1;
    }
    digits
};

/// A number that `end` follows, and the text after that.
#[inline(always)]
fn number(text: &[u8], radix: u8, end: u8) -> Option<(u64, &[u8])> {
    let mut value = 0u64;
    for (index, &byte) in text.iter().enumerate().take(17) {
        let digit = DIGITS[usize::from(byte)];
        if digit >= radix {
            return (byte == end && index > 0).then(|| (value, &text[index + 1..]));
        }
        value = value.wrapping_mul(radix.into()).wrapping_add(digit.into());
    }
    None
}

/// `[  2] rest`
#[inline]
fn numbered(text: &[u8]) -> Option<(FileNumber, &[u8])> {
    let (index, rest) = number(text.strip_prefix(b"[")?.trim_ascii_start(), 10, b']')?;
    Some((FileNumber(usize::try_from(index).ok()?), rest.strip_prefix(b" ")?))
}

impl<'m> Entry<'m> {
    #[inline]
    fn parse(line: &'m [u8]) -> Option<Self> {
        let (address, rest) = match line.strip_prefix(b"0x") {
            Some(digits) => number(digits, 16, b'\t').map(|(address, rest)| (Some(Address(address)), rest))?,
            None => (None, line.strip_prefix(DEAD)?.trim_ascii_start()),
        };
        let (size, rest) = number(rest.strip_prefix(b"0x")?, 16, b'\t')?;
        let (file, name) = numbered(rest)?;
        Some(Self { address, size, file, name })
    }
}

impl<'m> Lines<'m> {
    /// Runs that can be read in parallel.
    fn parts(self) -> impl Iterator<Item = Self> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let line_end = rest.get(PART_SIZE..).and_then(|after| memchr(b'\n', after));
            let part = rest.split_off(..line_end.map_or(rest.len(), |at| PART_SIZE + at + 1))?;
            (!part.is_empty()).then_some(Self(part))
        })
    }

    /// A line that is not understood is passed over. If it mattered, a piece stays open, and its error quotes the line.
    fn entries(self) -> impl Iterator<Item = Entry<'m>> {
        lines(self.0).filter_map(Entry::parse)
    }
}

pub(super) fn not_understood(line: &[u8], reason: impl Into<String>) -> Error {
    Error::MapLine { line: String::from_utf8_lossy(line).into_owned(), reason: reason.into() }
}

impl<'m> Map<'m> {
    pub fn parse(text: &'m [u8]) -> Result<Self, Error> {
        let after = |text: &'m [u8], heading: &str| match memmem::find(text, format!("\n{heading}\n").as_bytes()) {
            Some(at) => Ok((&text[..=at], &text[at + heading.len() + 2..])),
            None => Err(Error::Mismatch(format!("the linker's map has no line `{heading}`"))),
        };
        let (_, rest) = after(text, "# Object files:")?;
        let (list, rest) = after(rest, "# Sections:")?;
        let (_, symbols) = after(rest, "# Symbols:")?;
        if symbols.starts_with(b"# Address\t    File") {
            let reason =
                "this lld's map does not give the sizes of symbols; lld 16 is the oldest that works with probes";
            return Err(Error::Unsupported(reason.into()));
        }

        // A path may hold a line break, so a label runs up to the line with the next number.
        let mut labels: Vec<&[u8]> = Vec::new();
        let mut label_start = 0;
        let mut line_start = 0;
        for line in lines(list) {
            let line_end = line_start + line.len();
            if let Some((_, label)) = numbered(line).filter(|(number, _)| number.0 == labels.len()) {
                label_start = line_end - label.len();
                labels.push(label);
            }
            let last = labels.last_mut().ok_or_else(|| not_understood(line, "which should name its first file"))?;
            *last = &list[label_start..line_end];
            line_start = line_end + 1;
        }
        Ok(Self { labels, symbols })
    }

    /// Lines that hold all live symbols below `end`, and perhaps more.
    pub fn live_below(&self, end: Address) -> Lines<'m> {
        let is_needed =
            |part: &Lines| part.entries().next().is_none_or(|first| first.address.is_some_and(|at| at < end));
        let size: usize = Lines(self.symbols).parts().take_while(is_needed).map(|part| part.0.len()).sum();
        Lines(&self.symbols[..size])
    }

    pub fn dead(&self) -> Lines<'m> {
        let start = memmem::find(self.symbols, &[b"\n", DEAD].concat());
        Lines(start.map_or(&[], |at| &self.symbols[at + 1..]))
    }

    pub fn all(&self) -> Lines<'m> {
        Lines(self.symbols)
    }

    /// What `keep` makes of each entry, in order.
    pub fn collect<T: Send>(&self, lines: Lines<'m>, keep: impl Fn(Entry<'m>) -> Option<T> + Sync) -> Vec<T> {
        let parts = self.read_parts(lines, |entries| entries.filter_map(&keep).collect::<Vec<T>>());
        parts.into_iter().flatten().collect()
    }

    /// What `read` makes of each run of entries, in order.
    pub fn read_parts<T: Send>(
        &self,
        lines: Lines<'m>,
        read: impl Fn(&mut dyn Iterator<Item = Entry<'m>>) -> T + Sync,
    ) -> Vec<T> {
        let parts: Vec<Lines> = lines.parts().collect();
        parts.into_par_iter().map(|part| read(&mut part.entries())).collect()
    }

    /// The line that is not understood and is likeliest to be about `name`.
    pub fn suspect_line(&self, name: &[u8]) -> Option<&'m [u8]> {
        let is_garbled = |line: &&[u8]| !line.is_empty() && !line.starts_with(b"#") && Entry::parse(line).is_none();
        let mut garbled = lines(self.symbols).filter(is_garbled).peekable();
        let first = garbled.peek().copied();
        garbled.find(|line| line.ends_with(name)).or(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_awkward_paths_and_both_forms_of_dead_line() {
        let text = b"# Path: o\n# Object files:\n[  0] linker synthesized\n[  1] a [7] (b)\nc.o\n[  2] l.a(m.o)\n\
            # Sections:\n# Address\n# Symbols:\n# Address\tSize\n0x1000003C0\t0x00000024\t[  2] -[A b:]\n0x12 what\n\
            # Dead Stripped Symbols:\n<<dead>>\t0x1\t[  1] _lld\n<<dead>> \t0x2\t[  1] _ld64\n";
        let map = Map::parse(text).unwrap();
        assert_eq!(map.labels, [&b"linker synthesized"[..], b"a [7] (b)\nc.o", b"l.a(m.o)"]);
        let live = Entry { address: Some(Address(0x1_0000_03c0)), size: 0x24, file: FileNumber(2), name: b"-[A b:]" };
        assert_eq!(map.collect(map.all(), |entry| entry.address.map(|_| entry)), [live]);
        assert_eq!(map.collect(map.dead(), |entry| Some(entry.name)), [&b"_lld"[..], b"_ld64"]);
        assert_eq!(map.suspect_line(b"_f"), Some(&b"0x12 what"[..]));
    }
}
