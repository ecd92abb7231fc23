//! The symbol table by address, with llvm-symbolizer's choices among aliases and its sizes.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashSet;
use object::read::{ExportTarget, NameOrOrdinal};
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, SymbolKind};
use probelink::Address;
use probelink_formats::pe::weak_default_of;

use crate::model::Symbol;
use crate::object_layout::{ObjectLayout, holds_code};

#[derive(Clone, Copy)]
struct Entry<'a> {
    address: u64,
    size: u64,
    name: &'a [u8],
    file: Option<&'a [u8]>,
    is_code: bool,
    /// In the symbol table.
    position: usize,
}

/// A function under the name by which pseudo probes know it.
#[derive(Clone, Copy)]
pub(crate) struct CodeSymbol<'a> {
    pub name: &'a [u8],
    pub address: Address,
    pub size: u64,
    /// In the symbol table.
    pub position: usize,
}

#[derive(Default)]
pub(crate) struct Symbols<'a> {
    /// By address, and at one address the preferred one last.
    entries: Vec<Entry<'a>>,
    has_underscores: bool,
}

/// For formats without sizes, in which each entry starts with all that is left of its section.
fn end_at_next_symbol(entries: &mut [Entry]) {
    for is_code in [true, false] {
        let mut next = u64::MAX;
        let mut last = u64::MAX;
        for entry in entries.iter_mut().rev().filter(|entry| entry.is_code == is_code) {
            if entry.address != last {
                next = std::mem::replace(&mut last, entry.address);
            }
            entry.size = entry.size.min(next - entry.address);
        }
    }
}

impl<'a> Symbols<'a> {
    pub fn new(file: &object::File<'a>) -> Self {
        let (format, mut entries, mut source) = (file.format(), Vec::new(), None);
        let layout = ObjectLayout::of(file);
        let has_sizes = matches!(format, BinaryFormat::Elf | BinaryFormat::Xcoff);
        let table = if file.symbols().next().is_some() { file.symbols() } else { file.dynamic_symbols() };
        for symbol in table {
            let Ok(name) = symbol.name_bytes() else { continue };
            if symbol.kind() == SymbolKind::File && format == BinaryFormat::Elf {
                source = Some(name).filter(|name| !name.is_empty());
            }
            let Some(section) = symbol.section_index().and_then(|index| file.section_by_index(index).ok()) else {
                continue;
            };
            let is_code = holds_code(&section);
            // Marks of code and data, and the assembler's own labels, which stay where the linker may shorten code.
            let is_mark = format == BinaryFormat::Elf && (name.starts_with(b"$") || is_code && name.starts_with(b".L"));
            let is_loaded = match section.flags() {
                SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_ALLOC),
                _ => !matches!(section.kind(), SectionKind::Other | SectionKind::OtherString | SectionKind::Debug),
            };
            if name.is_empty()
                || is_mark
                || !is_loaded
                || matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File | SymbolKind::Tls)
            {
                continue;
            }
            let thumb_bit = u64::from(is_code && file.architecture() == object::Architecture::Arm);
            let address = layout.symbol_address(&symbol) & !thumb_bit;
            let size = if has_sizes {
                symbol.size()
            } else {
                layout.section_address(&section).saturating_add(section.size()).saturating_sub(address)
            };
            let file = source.filter(|_| symbol.is_local());
            entries.push(Entry { address, size, name, file, is_code, position: symbol.index().0 });
        }
        entries.sort_by_key(|entry| (entry.address, entry.size));
        if !has_sizes {
            end_at_next_symbol(&mut entries);
        }
        Self { entries, has_underscores: format == BinaryFormat::MachO }
    }

    /// What a PE exports by name, for one that has no other symbols.
    pub fn of_exports(file: &object::File<'a>) -> object::Result<Self> {
        let mut entries = Vec::new();
        for export in file.exports()? {
            let export = export?;
            let ExportTarget::Address { address } = export.target() else { continue };
            let NameOrOrdinal::Name(Cow::Borrowed(name)) = export.into_name() else { continue };
            for section in file.sections().filter(|section| address.wrapping_sub(section.address()) < section.size()) {
                let size = section.size() - (address - section.address());
                entries.push(Entry { address, size, name, file: None, is_code: holds_code(&section), position: 0 });
            }
        }
        entries.sort_by_key(|entry| entry.address);
        end_at_next_symbol(&mut entries);
        Ok(Self { entries, has_underscores: false })
    }

    /// From debug information.
    pub fn of_functions(functions: Vec<(Range<Address>, &'a str)>) -> Self {
        let entry = |(range, name): (Range<Address>, &'a str)| Entry {
            address: range.start.0,
            size: range.end.0.wrapping_sub(range.start.0),
            name: name.as_bytes(),
            file: None,
            is_code: true,
            position: 0,
        };
        let mut entries: Vec<_> = functions.into_iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.address);
        Self { entries, has_underscores: false }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn named(&self, name: &str) -> Vec<Symbol> {
        let is_named = |entry: &&Entry| {
            entry.name == name.as_bytes()
                || self.has_underscores && entry.name.strip_prefix(b"_") == Some(name.as_bytes())
        };
        self.entries.iter().filter(is_named).map(|entry| self.publish(entry)).collect()
    }

    fn publish(&self, entry: &Entry) -> Symbol {
        let text = |bytes: &[u8]| bytes.to_str_lossy().into_owned();
        let name = entry.name.strip_prefix(b"_").filter(|_| self.has_underscores).unwrap_or(entry.name);
        Symbol { name: text(name), address: Address(entry.address), size: entry.size, file: entry.file.map(text) }
    }

    pub fn at(&self, address: Address) -> Option<Symbol> {
        let entry = self.entries[..self.entries.partition_point(|entry| entry.address <= address.0)].last()?;
        (entry.size == 0 || address.0 - entry.address < entry.size).then(|| self.publish(entry))
    }

    /// In an object, data has the addresses of code too.
    pub fn only_code(mut self) -> Self {
        self.entries.retain(|entry| entry.is_code);
        self
    }

    pub fn functions(&self) -> Vec<Symbol> {
        self.entries
            .iter()
            .filter(|entry| entry.is_code && !entry.name.starts_with(b"__mh_"))
            .map(|entry| self.publish(entry))
            .collect()
    }

    /// The symbols of code, by address.
    pub fn code(&self) -> impl Iterator<Item = CodeSymbol<'a>> {
        let code = || self.entries.iter().filter(|entry| entry.is_code);
        // In PE, a weak function that won may have only the symbol of its default, and one that lost keeps that.
        let has_defaults = code().any(|entry| weak_default_of(entry.name).is_some());
        let mut named: HashSet<&[u8]> = code().filter(|_| has_defaults).map(|entry| entry.name).collect();
        code().filter_map(move |entry| {
            let name = match weak_default_of(entry.name) {
                Some(name) => named.insert(name).then_some(name)?,
                None => entry.name,
            };
            Some(CodeSymbol { name, address: Address(entry.address), size: entry.size, position: entry.position })
        })
    }
}
