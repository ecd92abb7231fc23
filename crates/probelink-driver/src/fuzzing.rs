//! Entry points for the fuzz targets, which must not panic on any bytes.

use probelink::Address;

use crate::arguments::{Arguments, Quoting};
use crate::elf_pe::script::Script;
use crate::elf_pe::{self, gnu, lld_link};
use crate::macho::command_line::{CommandLine, MachOLinker};
use crate::macho::map::Map;

/// Parses a linker's map.
pub fn map(bytes: &[u8]) {
    if let Ok(map) = Map::parse(bytes) {
        map.collect(map.live_below(Address(u64::MAX)), |_| Some(()));
        map.collect(map.dead(), |_| Some(()));
        map.suspect_line(b"_main");
    }
    if let Some(map) = elf_pe::map::Map::parse(bytes, Address(0)) {
        for section in &map.sections {
            map.symbols_at(section, section.address);
        }
    }
}

/// Splits a response file, checks that its words survive being written again, and parses them for each linker.
pub fn arguments(bytes: &[u8]) {
    Script::parse(bytes);
    for quoting in [Quoting::Gnu, Quoting::Windows] {
        let mut words = quoting.split(bytes);
        assert_eq!(quoting.split(&quoting.join(&words)), words);
        // These would read files.
        words.retain(|word| word != "-filelist" && !word.as_encoded_bytes().starts_with(b"@"));
        let arguments = || Arguments::expand(&words, quoting, false).expect("there is no response file");
        gnu::parse(&arguments(), true, None);
        gnu::parse(&arguments(), false, None);
        gnu::parse_zig(&arguments());
        lld_link::parse(&arguments(), |_| None);
        _ = CommandLine::parse(MachOLinker::Lld, arguments());
        _ = CommandLine::parse(MachOLinker::Zig, arguments());
    }
}
