//! A linker's map.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| probelink_driver::fuzzing::map(bytes));
