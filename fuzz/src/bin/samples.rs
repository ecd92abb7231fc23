//! Files of samples.

#![no_main]

use probelink_query::profile::Samples;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Samples::default().add(bytes);
});
