//! The functions in an ELF or COFF symbol table.

use std::ops::Range;

use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionIndex, SectionKind, SymbolKind};
use probelink::Binding;
use probelink_formats::{FormatError, pe};

/// A symbol in code.
#[derive(Clone)]
pub(crate) struct Function<'a> {
    pub name: &'a [u8],
    pub binding: Binding,
    /// Whether it is COFF's default for the weak symbol `name`.
    pub is_weak_default: bool,
    pub section: SectionIndex,
    /// In an object, from the start of its section. Without a size in the format, it runs up to the next symbol.
    pub extent: Range<u64>,
}

impl Function<'_> {
    pub fn size(&self) -> u64 {
        self.extent.end - self.extent.start
    }

    /// Whether another definition of its name can prevail, in a link that may allow duplicates.
    pub fn can_be_overridden(&self, allows_duplicates: bool) -> bool {
        self.binding == Binding::Weak || self.binding == Binding::Global && allows_duplicates
    }

    /// Stands for code whose symbol is not known.
    pub fn whole_section(section: SectionIndex) -> Self {
        Self { name: b"", binding: Binding::Local, is_weak_default: false, section, extent: 0..0 }
    }
}

/// Whether the lowest bit of a function's address tells its instruction set.
pub(crate) fn has_mode_bit(file: &object::File) -> bool {
    use Architecture::{Arm, Mips, Mips64, Mips64_N32};
    matches!(file.architecture(), Arm | Mips | Mips64 | Mips64_N32)
}

/// The functions of an object or image, by section and address.
pub(crate) fn functions_of<'a>(file: &object::File<'a>) -> Result<Vec<Function<'a>>, FormatError> {
    let is_elf = file.format() == object::BinaryFormat::Elf;
    let mode_bit = u64::from(has_mode_bit(file));
    let mut functions = Vec::new();
    for symbol in file.symbols().filter(|symbol| !matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File)) {
        let Some(index) = symbol.section_index() else { continue };
        let section = file.section_by_index(index)?;
        let spelled = symbol.name_bytes()?;
        let weak_name = pe::weak_default_of(spelled).filter(|_| !is_elf);
        // Assemblers also name sections and labels, with a leading dot.
        let is_label =
            if is_elf { symbol.kind() != SymbolKind::Text } else { weak_name.is_none() && spelled.starts_with(b".") };
        if section.kind() != SectionKind::Text || is_label {
            continue;
        }
        let binding = match symbol.is_local() {
            _ if weak_name.is_some() || symbol.is_weak() => Binding::Weak,
            true => Binding::Local,
            false => Binding::Global,
        };
        let start = symbol.address() & !mode_bit;
        let end =
            if is_elf { start.saturating_add(symbol.size()) } else { section.address().saturating_add(section.size()) };
        let name = weak_name.unwrap_or(spelled);
        functions.push(Function {
            name,
            binding,
            is_weak_default: weak_name.is_some(),
            section: index,
            extent: start..end,
        });
    }
    functions.sort_by_key(|function| (function.section.0, function.extent.start));
    if !is_elf {
        let mut next: Option<Function> = None;
        for aliases in functions.chunk_by_mut(|a, b| (a.section, a.extent.start) == (b.section, b.extent.start)).rev() {
            for function in aliases.iter_mut() {
                if let Some(next) = next.as_ref().filter(|next| next.section == function.section) {
                    function.extent.end = next.extent.start;
                }
            }
            next = aliases.first().cloned();
        }
    }
    Ok(functions)
}
