//! The map that ld64 and lld write.
//!
//! ```text
//! # Object files:
//! [  2] libx.a(x.o)
//! # Symbols:
//! 0x100003EB4 <tab> 0x00000024 <tab> [  2] _name        by address
//! # Dead Stripped Symbols:
//! ```

use memchr::{memchr, memmem};
use probelink::Address;

const PART_SIZE: usize = 128 << 10;

pub(crate) struct Map<'m> {
    /// By their numbers.
    pub files: Vec<&'m [u8]>,
    symbols: &'m [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry<'m> {
    pub address: Address,
    /// Zero for an alias and for a function that was folded into another.
    pub size: u64,
    pub file: usize,
    pub name: &'m [u8],
}

fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line = text.split_off(..memchr(b'\n', text)? + 1)?;
        Some(&line[..line.len() - 1])
    })
}

fn after<'m>(text: &'m [u8], heading: &str) -> Option<&'m [u8]> {
    Some(&text[memmem::find(text, heading.as_bytes())? + heading.len()..])
}

/// A number that `end` follows, and the text after that.
fn number(text: &[u8], radix: u32, end: u8) -> Option<(u64, &[u8])> {
    let mut value = 0u64;
    for (index, &byte) in text.iter().enumerate().take(17) {
        match char::from(byte).to_digit(radix) {
            Some(digit) => value = value.wrapping_mul(radix.into()).wrapping_add(digit.into()),
            None => return (byte == end && index > 0).then(|| (value, &text[index + 1..])),
        }
    }
    None
}

/// `[  2] rest`
fn numbered(text: &[u8]) -> Option<(usize, &[u8])> {
    let (index, rest) = number(text.strip_prefix(b"[")?.trim_ascii_start(), 10, b']')?;
    Some((usize::try_from(index).ok()?, rest.strip_prefix(b" ")?))
}

impl<'m> Map<'m> {
    pub fn parse(text: &'m [u8]) -> Option<Self> {
        let list = after(text, "# Object files:\n")?;
        let list = &list[..memmem::find(list, b"\n# Sections:\n")? + 1];
        // A path may hold a line break, so an entry runs up to the line with the next number.
        let (mut files, mut start, mut at) = (Vec::new(), 0, 0);
        for line in lines(list) {
            if let Some((_, path)) = numbered(line).filter(|entry| entry.0 == files.len()) {
                start = at + line.len() - path.len();
                files.push(path);
            }
            *files.last_mut()? = &list[start..at + line.len()];
            at += line.len() + 1;
        }
        Some(Self { files, symbols: after(text, "\n# Symbols:\n")? })
    }

    /// The live symbols below `end`, by address, in parts that can be read in parallel.
    pub fn parts(&self, end: Address) -> Vec<impl Iterator<Item = Entry<'m>> + Send + use<'m>> {
        let (mut parts, mut rest) = (Vec::new(), self.symbols);
        while entries(rest).next().is_some_and(|first| first.address < end) {
            let line_end = rest.get(PART_SIZE..).and_then(|after| memchr(b'\n', after));
            let part;
            (part, rest) = rest.split_at(line_end.map_or(rest.len(), |at| PART_SIZE + at + 1));
            parts.push(entries(part).take_while(move |entry| entry.address < end));
        }
        parts
    }
}

/// Both linkers write `<<dead>>` for the address of a symbol that they stripped.
fn entries(text: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    lines(text).take_while(|line| !line.starts_with(b"<<dead>>")).filter_map(|line| {
        let (address, rest) = number(line.strip_prefix(b"0x")?, 16, b'\t')?;
        let (size, rest) = number(rest.strip_prefix(b"0x")?, 16, b'\t')?;
        let (file, name) = numbered(rest)?;
        Some(Entry { address: Address(address), size, file, name })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_awkward_paths_and_stops_at_the_dead() {
        let text = b"# Path: o\n# Object files:\n[  0] linker synthesized\n[  1] a [7] (b)\nc.o\n[  2] l.a(m.o)\n\
            # Sections:\n# Symbols:\n# Address\tSize\n0x1000003C0\t0x00000024\t[  2] -[A b:]\n\
            # Dead Stripped Symbols:\n<<dead>>\t0x1\t[  1] _dead\n";
        let map = Map::parse(text).unwrap();
        assert_eq!(map.files, [&b"linker synthesized"[..], b"a [7] (b)\nc.o", b"l.a(m.o)"]);
        let only = Entry { address: Address(0x1_0000_03c0), size: 0x24, file: 2, name: b"-[A b:]" };
        assert_eq!(map.parts(Address(u64::MAX)).into_iter().flatten().collect::<Vec<_>>(), [only]);
    }
}
