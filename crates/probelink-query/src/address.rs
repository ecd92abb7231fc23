//! Addresses as people write them.

use std::str::FromStr;

use object::{Object, ObjectSection, SectionFlags};
use probelink::{Address, Offset};

use crate::object_layout::ObjectLayout;

const XCOFF_TYPES: [(&str, u32); 2] = [("TEXT", 0x20), ("DATA", 0x40)];

/// An address that may need an image to resolve it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressSpec {
    /// A virtual address: `0x1000`, `4096`.
    Virtual(Address),
    /// A distance from the image's base.
    ImageRelative(Offset),
    /// A distance from a section: `(TEXT)(+0x10)` and `(DATA)(+8)` by XCOFF type, `(.text)(+16)` and
    /// `(__TEXT,__text)(+16)` by name.
    SectionRelative(String, Offset),
}

/// Why an address cannot be read or resolved.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// It is not a number in hex, octal, binary or decimal.
    #[error("`{0}` is not a number")]
    MalformedNumber(String),
    /// It starts with a parenthesis and is not two parenthesised parts.
    #[error("`{0}` is not of the form (SECTION)(+OFFSET)")]
    MalformedSection(String),
    /// The first part is no accepted type, nor shaped like a section's name.
    #[error("section type `{0}` is not accepted; use TEXT, DATA, or a name such as .text or __TEXT,__text")]
    UnknownType(String),
    /// The offset does not start with `+`.
    #[error("the offset `{0}` must start with `+`")]
    MissingPlus(String),
    /// The image has no such section.
    #[error("the image has no {0} section")]
    NoSection(String),
    /// The image has more than one.
    #[error("the image has several {0} sections")]
    SeveralSections(String),
    /// A type is given, and only XCOFF has types.
    #[error("({0}) needs an XCOFF file; give a section's name instead")]
    NotXcoff(String),
}

fn number(text: &str) -> Result<u64, AddressError> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', b'o', ..] => (&text[2..], 8),
        [b'0', _, ..] => (&text[1..], 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))
        .ok_or_else(|| AddressError::MalformedNumber(text.to_owned()))
}

impl FromStr for AddressSpec {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let Some(inner) = text.strip_prefix('(') else {
            return number(text).map(|value| Self::Virtual(Address(value)));
        };
        let parts = inner.strip_suffix(')').and_then(|inner| inner.split_once(")("));
        let (section, offset) = parts.ok_or_else(|| AddressError::MalformedSection(text.to_owned()))?;
        let is_name = section.contains(|c: char| c.is_ascii_lowercase() || ".,_".contains(c));
        if !is_name && !XCOFF_TYPES.iter().any(|entry| entry.0 == section) {
            return Err(AddressError::UnknownType(section.to_owned()));
        }
        let digits = offset.strip_prefix('+').ok_or_else(|| AddressError::MissingPlus(offset.to_owned()))?;
        Ok(Self::SectionRelative(section.to_owned(), Offset(number(digits)?)))
    }
}

/// The offset is not held to the section's size, since AIX addresses its zero-filled data from DATA.
pub(crate) fn resolve(
    file: Option<&object::File>,
    base: impl Fn() -> Address,
    spec: &AddressSpec,
) -> Result<Address, AddressError> {
    let (wanted, offset) = match spec {
        AddressSpec::Virtual(address) => return Ok(*address),
        AddressSpec::ImageRelative(offset) => return Ok(base() + *offset),
        AddressSpec::SectionRelative(section, offset) => (section, *offset),
    };
    let file = file.ok_or_else(|| AddressError::NoSection(wanted.clone()))?;
    let kind = XCOFF_TYPES.iter().find(|entry| entry.0 == wanted).map(|entry| entry.1);
    if kind.is_some() && file.format() != object::BinaryFormat::Xcoff {
        return Err(AddressError::NotXcoff(wanted.clone()));
    }
    let mut found = file.sections().filter(|section| match (kind, section.flags(), wanted.split_once(',')) {
        (Some(kind), SectionFlags::Xcoff { s_flags }, _) => s_flags.0 & 0xffff == kind,
        (_, _, Some((segment, name))) => section.segment_name() == Ok(Some(segment)) && section.name() == Ok(name),
        _ => section.name() == Ok(wanted),
    });
    match (found.next(), found.next()) {
        (Some(section), None) => Ok(Address(ObjectLayout::of(file).section_address(&section)) + offset),
        (None, _) => Err(AddressError::NoSection(wanted.clone())),
        _ => Err(AddressError::SeveralSections(wanted.clone())),
    }
}
