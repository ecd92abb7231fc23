//! A shader container, or the bitcode of any compiler. The `image` target asks the questions about shaders.

#![no_main]

use probelink_formats::bitcode::Module;
use probelink_formats::dxil::{Container, Program, SourceInfo};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bitcode = bytes;
    if let Ok(container) = Container::parse(bytes) {
        _ = container.source_info(|stored, _| Ok(stored.to_vec()));
        let Ok(Some(inner)) = container.bitcode() else { return };
        bitcode = inner;
    }
    _ = Module::read_all(bitcode).map(|modules| modules.iter().flat_map(Module::defined_functions).count());
    _ = probelink_formats::bitcode::undefined_names(bitcode);
    _ = Program::read(bitcode).map(|program| SourceInfo::of_module(&program.module));
});
