//! Addresses for the code of an ELF or COFF object, all of whose sections start at 0.

use foldhash::HashMap;
use object::{BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SectionIndex, SectionKind};

/// Also true of a section without its bytes, in a file of debug information, and of one that ld64 has left unmarked.
pub(crate) fn holds_code(section: &object::Section) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        _ => {
            section.kind() == SectionKind::Text
                || section.kind() == SectionKind::Unknown && section.segment_name() == Ok(Some("__TEXT"))
        }
    }
}

/// Lays the sections of code end to end, so that an address means one of them. It moves nothing in other files.
#[derive(Default)]
pub(crate) struct ObjectLayout {
    shifts: HashMap<SectionIndex, u64>,
}

impl ObjectLayout {
    pub fn of(file: &object::File) -> Self {
        let mut layout = Self::default();
        if file.kind() == ObjectKind::Relocatable && matches!(file.format(), BinaryFormat::Elf | BinaryFormat::Coff) {
            let mut end = 0u64;
            for section in file.sections().filter(holds_code) {
                layout.shifts.insert(section.index(), end);
                end = end.saturating_add(section.size());
            }
        }
        layout
    }

    fn shift(&self, section: Option<SectionIndex>) -> u64 {
        section.and_then(|index| self.shifts.get(&index)).copied().unwrap_or(0)
    }

    pub fn section_address(&self, section: &object::Section) -> u64 {
        section.address().wrapping_add(self.shift(Some(section.index())))
    }

    pub fn symbol_address(&self, symbol: &object::Symbol) -> u64 {
        symbol.address().wrapping_add(self.shift(symbol.section_index()))
    }
}
