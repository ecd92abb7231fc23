//! Reads files of samples, which have one of two forms.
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

/// Code that ran straight through, or a branch that was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Edge {
    pub from: Address,
    pub to: Address,
    pub count: u64,
}

/// An instruction at which a profiler found the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Hit {
    pub address: Address,
    pub count: u64,
}

/// The lines of one file of addresses. perf prints bare hex and DTrace decimal, and digits alone could be either.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Readings {
    pub as_hex: Vec<Hit>,
    /// None if some address without `0x` has a letter.
    pub as_decimal: Option<Vec<Hit>>,
}

/// The samples of any number of runs of one image. Start from `Samples::default()`.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    pub(super) ranges: Vec<Edge>,
    pub(super) branches: Vec<Edge>,
    pub(super) hits: Vec<Readings>,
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

fn readings<'t>(lines: impl Iterator<Item = Line<'t>>) -> Result<Readings, SampleError> {
    let mut readings = Readings { as_hex: Vec::new(), as_decimal: Some(Vec::new()) };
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
        readings.as_hex.push(Hit { address, count });
        match (&mut readings.as_decimal, as_decimal) {
            (Some(hits), Some(address)) => hits.push(Hit { address, count }),
            (hits, _) => *hits = None,
        }
    }
    Ok(readings)
}

impl Samples {
    /// Adds those of one file: llvm-profgen's unsymbolized profile with addresses, or lines of `ADDRESS COUNT`. Blank
    /// lines and lines that start with `#` are passed over. After an error, nothing has been added.
    pub fn add(&mut self, text: &[u8]) -> Result<(), SampleError> {
        let numbered = text.split_str("\n").zip(1..);
        let lines = numbered.map(|(text, number)| Line { number, text: without_mark(text).trim_ascii() });
        let mut lines = lines.filter(|line| !line.text.is_empty() && !line.text.starts_with(b"#")).peekable();
        let Some(first) = lines.peek() else { return Ok(()) };
        if first.text.contains(&0) {
            return first.refuse("it has NUL bytes, so it is UTF-16 or not text; save it as UTF-8");
        }
        if first.text.contains(&b'\r') {
            return first.refuse("the lines end in CR alone; save the file with LF or CRLF");
        }
        if first.text.starts_with(b"[") {
            return first
                .refuse("context-sensitive samples are not supported; give llvm-profgen --ignore-stack-samples");
        }
        if number(first.text, 10).is_none() {
            self.hits.push(readings(lines)?);
            return Ok(());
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
        self.ranges.append(&mut ranges);
        self.branches.append(&mut branches);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Samples, String> {
        let mut samples = Samples::default();
        samples.add(text.as_bytes()).map(|()| samples).map_err(|error| error.to_string())
    }

    #[test]
    fn reads_ranges_and_branches_of_joined_files() {
        let samples = read("1\n10-1f:3\n1\n1f->40:2\n# é\n\n1\n0x40-0x40:5\n0\n").unwrap();
        let edge = |from, to, count| Edge { from: Address(from), to: Address(to), count };
        assert_eq!(samples.ranges, [edge(0x10, 0x1f, 3), edge(0x40, 0x40, 5)]);
        assert_eq!(samples.branches, [edge(0x1f, 0x40, 2)]);
    }

    #[test]
    fn digits_alone_have_two_readings() {
        let hits =
            |addresses: [u64; 2]| Vec::from(addresses.map(|address| Hit { address: Address(address), count: 1 }));
        let both = Readings { as_hex: hits([0x10, 0x20]), as_decimal: Some(hits([10, 0x20])) };
        assert_eq!(read("  10\t1\n0x20 1").unwrap().hits, [both]);
        assert_eq!(read("1f 1\n20 1").unwrap().hits, [Readings { as_hex: hits([0x1f, 0x20]), as_decimal: None }]);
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
