//! Entry points for the fuzz targets, which must not panic on any bytes.

use crate::arguments::{Arguments, Quoting};
use crate::macho::{Linker, Lld, Zig, map::Map};
use crate::sections::{coff, gnu, script};

/// Parses a linker's map.
pub fn map(bytes: &[u8]) {
    if let Ok(map) = Map::parse(bytes) {
        map.collect(map.live_below(probelink::Address(u64::MAX)), |_| Some(()));
        map.collect(map.dead(), |_| Some(()));
        map.suspect_line(b"_main");
    }
}

/// Splits a response file, checks that its words survive being written again, and parses them for each linker.
pub fn arguments(bytes: &[u8]) {
    script::Script::parse(bytes);
    for quoting in [Quoting::Gnu, Quoting::Windows] {
        let mut words = quoting.split(bytes);
        assert_eq!(quoting.split(&quoting.join(&words)), words);
        words.retain(|word| word != "-filelist");
        gnu::Options::parse(&words, true);
        gnu::Options::parse(&words, false);
        coff::Options::parse(&words);
        let arguments = || Arguments { words: words.clone(), tidied: false, quoting };
        _ = Lld.parse(&mut arguments());
        _ = Zig.parse(&mut arguments());
    }
}
