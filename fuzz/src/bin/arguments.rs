//! Response files and each linker's arguments.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| probelink_driver::fuzzing::arguments(bytes));
