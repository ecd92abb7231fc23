//! Reads samples as text, which has one of two forms.
//!
//! ```text
//! 2                   llvm-profgen's unsymbolized profile: the number of ranges,
//! 1130-1142:7         each from its first instruction to its last, in hex,
//! 1150-1158:7
//! 1                   and the number of branches
//! 1142->1150:7
//!
//! 0x1130 7            or an address and a count on each line
//! ```

use bstr::ByteSlice;
use probelink::Address;
use probelink_files::without_mark;

use crate::profile::trace::{Edge, Hit, Trace};

/// How much of a bad line a message quotes.
const MAX_QUOTED: usize = 120;

/// A line that is no sample.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}: `{text}`")]
#[non_exhaustive]
pub struct SampleError {
    /// Its number, from 1.
    pub line: usize,
    /// Its start.
    pub text: String,
    /// What is wrong.
    pub reason: String,
}

/// The samples of one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Text {
    /// perf prints bare hex and DTrace decimal, and digits alone could be either.
    Addresses {
        as_hex: Vec<Hit>,
        /// None if some address without `0x` has a letter.
        as_decimal: Option<Vec<Hit>>,
    },
    /// Their numbers may be addresses, or offsets from the start of the code.
    RangesAndBranches(Trace),
}

#[derive(Clone, Copy)]
struct Line<'t> {
    number: usize,
    text: &'t [u8],
}

impl Line<'_> {
    fn refuse<T>(&self, reason: impl Into<String>) -> Result<T, SampleError> {
        let start = self.text[..self.text.len().min(MAX_QUOTED)].to_str_lossy();
        let text = start.replace('\t', " ").replace(char::is_control, "\u{fffd}");
        Err(SampleError { line: self.number, text, reason: reason.into() })
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let digits = digits.trim_ascii().to_str().ok().filter(|digits| !digits.starts_with('+'))?;
    u64::from_str_radix(digits, radix).ok()
}

fn without_prefix(word: &[u8]) -> Option<&[u8]> {
    word.strip_prefix(b"0x").or(word.strip_prefix(b"0X"))
}

fn hex_address(word: &[u8]) -> Option<Address> {
    let word = word.trim_ascii();
    number(without_prefix(word).unwrap_or(word), 16).map(Address)
}

fn edge(text: &[u8], separator: &str) -> Option<Edge> {
    let (ends, count) = text.split_once_str(":")?;
    let (from, to) = ends.split_once_str(separator)?;
    Some(Edge { from: hex_address(from)?, to: hex_address(to)?, count: number(count, 10)? })
}

/// Reads the lines that `heading` counts. `form` is one of them, as a message shows it.
fn edges<'t>(
    heading: Line,
    lines: &mut impl Iterator<Item = Line<'t>>,
    separator: &str,
    form: &str,
) -> Result<Vec<Edge>, SampleError> {
    let Some(announced) = number(heading.text, 10) else {
        return heading.refuse(format!("expected the number of {form} lines"));
    };
    let mut edges = Vec::new();
    for _ in 0..announced {
        let Some(line) = lines.next() else {
            return heading.refuse(format!("the file is cut: only {} of these {form} lines follow", edges.len()));
        };
        match edge(line.text, separator) {
            None => return line.refuse(format!("expected {form}, with addresses in hex")),
            Some(range) if separator == "-" && range.from > range.to => {
                return line.refuse("the range ends before it starts");
            }
            Some(edge) => edges.push(edge),
        }
    }
    Ok(edges)
}

fn addresses<'t>(lines: impl Iterator<Item = Line<'t>>) -> Result<Text, SampleError> {
    let mut hex_hits = Vec::new();
    let mut decimal_hits = Some(Vec::new());
    for line in lines {
        let mut words = line.text.fields_with(|letter| letter.is_ascii_whitespace());
        let (Some(word), Some(count), None) = (words.next(), words.next(), words.next()) else {
            return line.refuse("expected ADDRESS COUNT");
        };
        let Some(count) = number(count, 10) else { return line.refuse("the count is no decimal number of 64 bits") };
        let as_hex = hex_address(word);
        let as_decimal = if without_prefix(word).is_some() { as_hex } else { number(word, 10).map(Address) };
        // The kernel's addresses in decimal have too many digits for hex.
        let Some(address) = as_hex.or(as_decimal) else { return line.refuse("the address is no number of 64 bits") };
        hex_hits.push(Hit { address, count });
        match (&mut decimal_hits, as_decimal) {
            (Some(hits), Some(address)) => hits.push(Hit { address, count }),
            (hits, _) => *hits = None,
        }
    }
    Ok(Text::Addresses { as_hex: hex_hits, as_decimal: decimal_hits })
}

impl Text {
    pub fn parse(text: &[u8]) -> Result<Self, SampleError> {
        let numbered = text.split_str("\n").zip(1..);
        let lines = numbered.map(|(text, number)| Line { number, text: without_mark(text).trim_ascii() });
        let mut lines = lines.filter(|line| !line.text.is_empty() && !line.text.starts_with(b"#")).peekable();
        let Some(first) = lines.peek() else { return addresses(lines) };
        if first.text.contains(&0) {
            return first
                .refuse("it has NUL bytes, so it is neither text in UTF-8 nor a recording of perf, samply or xctrace");
        }
        if first.text.contains(&b'\r') {
            return first.refuse("the lines end in CR alone; save the file with LF or CRLF");
        }
        if first.text.starts_with(b"[") {
            return first
                .refuse("context-sensitive samples are not supported; give llvm-profgen --ignore-stack-samples");
        }
        if number(first.text, 10).is_none() {
            return addresses(lines);
        }
        let mut ranges = Vec::new();
        let mut branches = Vec::new();
        while let Some(heading) = lines.next() {
            ranges.extend(edges(heading, &mut lines, "-", "FIRST-LAST:COUNT")?);
            let Some(heading) = lines.next() else {
                return heading.refuse("the file is cut: no number of branches follows these ranges");
            };
            branches.extend(edges(heading, &mut lines, "->", "FROM->TO:COUNT")?);
        }
        Ok(Self::RangesAndBranches(Trace { hits: Vec::new(), ranges, branches }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Text, String> {
        Text::parse(text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn reads_ranges_and_branches_of_joined_files() {
        let samples = read("1\n10-1f:3\n1\n1f->40:2\n# é\n\n1\n0x40-0x40:5\n0\n").unwrap();
        let edge = |from, to, count| Edge { from: Address(from), to: Address(to), count };
        let (ranges, branches) = (vec![edge(0x10, 0x1f, 3), edge(0x40, 0x40, 5)], vec![edge(0x1f, 0x40, 2)]);
        assert_eq!(samples, Text::RangesAndBranches(Trace { hits: Vec::new(), ranges, branches }));
    }

    #[test]
    fn digits_alone_have_two_readings() {
        let hits =
            |addresses: [u64; 2]| Vec::from(addresses.map(|address| Hit { address: Address(address), count: 1 }));
        let both = Text::Addresses { as_hex: hits([0x10, 0x20]), as_decimal: Some(hits([10, 0x20])) };
        assert_eq!(read("  10\t1\n0x20 1").unwrap(), both);
        assert_eq!(read("1f 1\n20 1").unwrap(), Text::Addresses { as_hex: hits([0x1f, 0x20]), as_decimal: None });
    }

    #[test]
    fn quotes_a_bad_line() {
        for (text, message) in [
            ("10 1\n\n10 1 1", "line 3: expected ADDRESS COUNT: `10 1 1`"),
            ("main 1", "line 1: the address is no number of 64 bits: `main 1`"),
            ("10 -1", "line 1: the count is no decimal number of 64 bits: `10 -1`"),
            ("1\n20-10:1\n0", "line 2: the range ends before it starts: `20-10:1`"),
            ("1\n10->20:1\n0", "line 2: expected FIRST-LAST:COUNT, with addresses in hex: `10->20:1`"),
            ("1\n1-2:1\n3-4:1\n0", "line 3: expected the number of FROM->TO:COUNT lines: `3-4:1`"),
            ("9\n1-2:1", "line 1: the file is cut: only 1 of these FIRST-LAST:COUNT lines follow: `9`"),
            ("1\n1-2:1", "line 1: the file is cut: no number of branches follows these ranges: `1`"),
        ] {
            assert_eq!(read(text).unwrap_err(), message);
        }
    }
}
