//! Symbol names, one on each line.

#![no_main]

libfuzzer_sys::fuzz_target!(|names: &str| {
    for name in names.lines() {
        _ = probelink_query::demangle(name);
    }
});
