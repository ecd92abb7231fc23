//! The symbol table by address, with llvm-symbolizer's choices among aliases and its sizes.

use bstr::ByteSlice;
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use probelink::Address;

use crate::Symbol;

#[derive(Clone, Copy)]
struct Entry<'a> {
    address: u64,
    size: u64,
    name: &'a [u8],
    file: Option<&'a [u8]>,
    is_code: bool,
}

pub(crate) struct Symbols<'a> {
    /// By address, and at one address the preferred one last.
    entries: Vec<Entry<'a>>,
    has_underscores: bool,
}

impl<'a> Symbols<'a> {
    pub fn new(file: &object::File<'a>) -> Self {
        let (format, mut entries, mut source) = (file.format(), Vec::new(), None);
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
            let is_mapping_symbol = format == BinaryFormat::Elf && name.starts_with(b"$");
            let is_loaded =
                !matches!(section.kind(), SectionKind::Other | SectionKind::OtherString | SectionKind::Debug);
            if name.is_empty()
                || is_mapping_symbol
                || !is_loaded
                || matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File | SymbolKind::Tls)
            {
                continue;
            }
            let is_code = section.kind() == SectionKind::Text;
            let thumb_bit = u64::from(is_code && file.architecture() == object::Architecture::Arm);
            let address = symbol.address() & !thumb_bit;
            let size = if has_sizes {
                symbol.size()
            } else {
                section.address().saturating_add(section.size()).saturating_sub(address)
            };
            entries.push(Entry { address, size, name, file: source.filter(|_| symbol.is_local()), is_code });
        }
        entries.sort_by_key(|entry| (entry.address, entry.size));
        if !has_sizes {
            let mut next = u64::MAX;
            for aliases in entries.chunk_by_mut(|a, b| a.address == b.address).rev() {
                aliases.iter_mut().for_each(|entry| entry.size = entry.size.min(next - entry.address));
                next = aliases[0].address;
            }
        }
        Self { entries, has_underscores: format == BinaryFormat::MachO }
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

    pub fn functions(&self) -> Vec<Symbol> {
        self.entries
            .iter()
            .filter(|entry| entry.is_code && !entry.name.starts_with(b"__mh_"))
            .map(|entry| self.publish(entry))
            .collect()
    }

    /// Code symbols as the table spells them.
    pub fn raw_code(&self) -> impl Iterator<Item = (&'a [u8], Address)> {
        self.entries.iter().filter(|entry| entry.is_code).map(|entry| (entry.name, Address(entry.address)))
    }
}
