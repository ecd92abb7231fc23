//! Recordings of every kind, and files of samples.

#![no_main]

use std::io::Cursor;

use probelink_query::profile::Samples;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = probelink_recordings::read_file("recording", Cursor::new(bytes), &mut Samples::default());
});
