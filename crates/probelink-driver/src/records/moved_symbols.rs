//! The symbols that a map lists elsewhere than their objects would have them.
//!
//! mold lists a function that is called through the PLT with the address of its entry there. And for some processors linkers
//! shorten instructions, which moves every function in its section.

use foldhash::{HashMap, HashSet};
use object::Architecture;
use probelink::Address;

use crate::inputs::labels::FileNumber;
use crate::sections::map::{InputSection, is_demangled};
use crate::sections::placement::Placement;

pub(super) fn shortens_code(processor: Architecture) -> bool {
    use Architecture::{Avr, LoongArch32, LoongArch64, Msp430, Riscv32, Riscv64, Xtensa};
    matches!(processor, Avr | LoongArch32 | LoongArch64 | Msp430 | Riscv32 | Riscv64 | Xtensa)
}

#[derive(Default)]
pub(super) struct MovedSymbols<'m> {
    names: HashSet<(FileNumber, &'m [u8])>,
    /// The files under which one of them is demangled.
    with_demangled: HashSet<FileNumber>,
    /// The sections of each file and name, by address. There are none unless code is shortened.
    sections: HashMap<(FileNumber, &'m [u8]), Vec<&'m InputSection<'m>>>,
}

impl<'m> MovedSymbols<'m> {
    pub fn new(placement: &Placement<'m, '_>, processor: Architecture) -> Self {
        let is_shortened = shortens_code(processor);
        let mut moved = Self::default();
        for section in &placement.map.sections {
            let file = placement.file_of(section);
            for symbol in placement.map.symbols_of(section) {
                if is_shortened || symbol.address < section.address {
                    moved.names.insert((file, symbol.name));
                    moved.with_demangled.extend(is_demangled(symbol.name).then_some(file));
                }
            }
            if is_shortened {
                moved.sections.entry((file, section.name)).or_default().push(section);
            }
        }
        for sections in moved.sections.values_mut() {
            sections.sort_by_key(|section| (section.address, section.size));
        }
        moved
    }

    pub fn has(&self, file: FileNumber, name: &[u8]) -> bool {
        self.names.contains(&(file, name))
    }

    pub fn has_demangled(&self, file: FileNumber) -> bool {
        self.with_demangled.contains(&file)
    }

    /// Whether a section of this file and name holds `address`, if code is shortened.
    pub fn is_in_section(&self, file: FileNumber, name: &'m [u8], address: Address) -> bool {
        let sections = self.sections.get(&(file, name)).map_or(&[][..], Vec::as_slice);
        let before = &sections[..sections.partition_point(|section| section.address <= address)];
        before.last().is_some_and(|section| address.0 - section.address.0 < section.size)
    }
}
