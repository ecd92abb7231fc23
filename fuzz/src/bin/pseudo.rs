//! Both pseudo-probe streams: the entries of one that reads must add up to the whole.

#![no_main]

use probelink::comdat::pseudo::{ByteOrder, Reader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [mut records, mut descriptors] = [ByteOrder::Little, ByteOrder::Big].map(|order| Reader::new(bytes, order));
    let records = std::iter::from_fn(|| records.record(drop).transpose()).map(|entry| entry.map(|own| own.bytes));
    let descriptors =
        std::iter::from_fn(|| descriptors.descriptor().transpose()).map(|entry| entry.map(|own| own.bytes));
    for entries in [records.collect::<Result<Vec<_>, _>>(), descriptors.collect()].into_iter().flatten() {
        assert_eq!(entries.concat(), bytes);
    }
});
