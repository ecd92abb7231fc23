//! Entry points for the fuzz targets, which must not panic on any bytes.

use probelink::Address;

use crate::command::arguments::{Arguments, Quoting, ResponseFiles};
use crate::inputs::lists::InputList;
use crate::inputs::store::InputStore;
use crate::linkers::identify::all_linkers;
use crate::linkers::interface::{AnyLinker, MapSource, Surroundings};
use crate::macho::map::Map;

/// Parses a linker's map, and its list of inputs.
pub fn map(bytes: &[u8]) {
    if let Ok(map) = Map::parse(bytes) {
        map.collect(map.live_below(Address(u64::MAX)), |_| Some(()));
        map.collect(map.dead(), |_| Some(()));
        map.suspect_line(b"_main");
    }
    InputList::of_dependency_info(bytes);
    let store = InputStore::new(None);
    for linker in all_linkers() {
        let AnyLinker::ElfOrPe(linker) = linker else { continue };
        linker.read_input_list(bytes, &Default::default());
        if let Ok(Some(map)) = linker.read_map(MapSource { bytes, image_base: Address(0), store: &store }) {
            for section in &map.sections {
                map.symbols_at(section, section.address);
            }
        }
    }
}

/// Splits a response file, checks that its words survive being written again, and parses them for each linker.
pub fn arguments(bytes: &[u8]) {
    for quoting in [Quoting::Gnu, Quoting::Windows] {
        let mut words = quoting.split(bytes);
        assert_eq!(quoting.split(&quoting.join(&words)), words);
        // These would read files.
        words.retain(|word| word != "-filelist" && !word.as_encoded_bytes().starts_with(b"@"));
        for linker in all_linkers() {
            let style = ResponseFiles { quoting, ..linker.common().response_files(&words) };
            let arguments = Arguments::expand(&words, style).expect("there is no response file");
            match linker {
                AnyLinker::ElfOrPe(it) => {
                    _ = it.parse(&arguments, Surroundings { program: "", variable: &mut |_| None })
                }
                AnyLinker::MachO(it) => _ = it.parse(arguments),
            }
        }
    }
}
