//! Argument types.

#![no_main]

use probelink::dtrace::CType;

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = CType::parse(text).map(|parsed| parsed.to_string());
});
