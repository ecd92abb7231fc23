//! Provider files.

#![no_main]

use probelink::dtrace::provider::Providers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Providers::parse("fuzz.d", &String::from_utf8_lossy(bytes)).map(|providers| providers.header("fuzz.h"));
});
